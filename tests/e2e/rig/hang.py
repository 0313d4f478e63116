"""What the rig was doing when a test gave up waiting, for failures too rare to reproduce."""

import os
import subprocess
from contextlib import suppress
from pathlib import Path

LINES = 20  # of each log


class Hung(AssertionError):
    """What was waited for never came."""


SIGNS = (Hung, subprocess.TimeoutExpired, TimeoutError)


def explain(folder):
    """Returns (title, text) pairs. folder holds the test's own state, or is None."""
    processes = sorted(Path("/proc").glob("[0-9]*"), key=lambda path: int(path.name))
    theirs = [path for path in processes if int(path.name) not in (1, os.getpid())]
    sections = [
        ("processes", "\n".join(map(_process, theirs))),
        ("TCP sockets", "\n".join(_sockets(processes))),
    ]
    logs = sorted(folder.glob("state/sandboxes/*/*.log")) if folder else []
    ends = [(str(log.relative_to(folder)), _read(log).splitlines()[-LINES:]) for log in logs]
    return sections + [(name, "\n".join(lines)) for name, lines in ends if lines]


def _read(path):
    """Processes end meanwhile, and some are closed to an unprivileged user."""
    try:
        return path.read_text(errors="replace").strip()
    except OSError:
        return ""


def _stat(folder):
    return _read(folder / "stat").rpartition(")")[2].split() or ["?"] * 13


def _process(folder):
    stat = _stat(folder)
    command = " ".join(_read(folder / "cmdline").replace("\0", " ").split())[:160]
    lines = [f"{folder.name} (parent {stat[1]}, {stat[11]}+{stat[12]} ticks) {command}"]
    with suppress(OSError):
        lines += sorted({_thread(task) for task in (folder / "task").iterdir()})
    return "\n".join(lines)


def _thread(folder):
    call = " ".join(_read(folder / "syscall").split()[:2]) or "?"
    return f"    {_stat(folder)[0]} in {_read(folder / 'wchan')}, system call {call}"


def _sockets(processes):
    """Those of every network namespace in the rig, but for listeners and the closed."""
    states = {"01": "open", "02": "connecting", "04": "shut", "05": "shut", "08": "shut by peer"}
    tables = {_read(folder / "net" / name) for folder in processes for name in ("tcp", "tcp6")}
    lines = set()
    for row in (row for table in tables for row in table.splitlines()[1:]):
        _, here, there, state, queues = row.split()[:5]
        unsent, unread = (int(count, 16) for count in queues.split(":"))
        ports = " -> ".join(str(int(end.partition(":")[2], 16)) for end in (here, there))
        if state in states:
            lines.add(f"port {ports}: {states[state]}, {unsent} bytes unsent, {unread} unread")
    return sorted(lines)[: 2 * LINES]
