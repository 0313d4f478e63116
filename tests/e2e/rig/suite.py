"""Starts pytest on rigs, and adds up what it reports."""

import re
import sys
from collections import Counter
from pathlib import Path

from rig import layout

TESTS = Path(__file__).resolve().parents[1]


def relocate(argument):
    """Makes a test's path relative to tests/e2e, which the rig mounts elsewhere."""
    file, separator, test = argument.partition("::")
    path = Path(file).resolve()
    if "/" in file and path.is_relative_to(TESTS) and path.exists():
        return f"{path.relative_to(TESTS)}{separator}{test}"
    return argument


def pytest_command(arguments, users):
    command = [sys.executable, "-m", "pytest", *map(relocate, arguments)]
    return command + [f"--basetemp={layout.SCRATCH}/pytest", f"--rig-users={','.join(users)}"]


def report(user, running):
    """Copies one run's output and returns its counts. A run that broke counts as a failure."""
    print(f"== as {user}", flush=True)
    summary = running.show_output().rstrip().rpartition("\n")[2]
    counts = Counter()
    for number, outcome in re.findall(r"(\d+) (passed|failed|skipped|xfailed|error)", summary):
        counts[{"error": "failed", "xfailed": "skipped"}.get(outcome, outcome)] += int(number)
    no_tests_selected = 5
    if running.wait() not in (0, no_tests_selected):
        counts["failed"] = max(counts["failed"], 1)
    return counts


def conclude(counts):
    """Prints the totals, and returns the exit status."""
    total = sum(counts, Counter())
    print(f"{total['passed']} passed, {total['failed']} failed, {total['skipped']} skipped")
    return 1 if total["failed"] or not total else 0
