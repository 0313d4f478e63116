"""Runs measures inside the rig and reports them: harness.py JSON_FD ROUNDS TIMEOUT MEASURE...

A measure is a module in measures/ with a TITLE, a UNIT in which less is better, and
contenders(bench), which returns {name: function giving one sample}, "ultari" first. One whose
sample is slow and steady may cap ROUNDS. For the other kind of measure, see growth.py.
"""

import importlib
import json
import os
import platform
import re
import signal
import statistics
import sys
import time
import traceback
from contextlib import closing
from pathlib import Path

import growth
from bench import Bench


def take(measure, bench, rounds):
    """Contenders take turns, so that a change in the machine's load falls on all of them."""
    contenders = measure.contenders(bench)
    samples = {name: [] for name in contenders}
    for _ in range(min(rounds, getattr(measure, "ROUNDS", rounds))):
        for name, sample in contenders.items():
            samples[name].append(sample())
    ours = statistics.median(samples["ultari"])
    results = {name: summarise(values, ours) for name, values in samples.items()}
    return {"title": measure.TITLE, "unit": measure.UNIT, "results": results}


def summarise(samples, ours):
    median = statistics.median(samples)
    spread = {"min": min(samples), "max": max(samples), "samples": samples}
    return {"median": median, "ultari_ratio": ours / median if median else None} | spread


def figure(number):
    return f"{number:.3g}" if number < 999 else f"{number:,.0f}"


def show(outcome):
    print(f"\n{outcome['title']} ({outcome['unit']})")
    for name, result in outcome["results"].items():
        spread = f"({figure(result['min'])} to {figure(result['max'])})"
        compared = name != "ultari" and result["ultari_ratio"] is not None
        ratio = f"ultari takes {result['ultari_ratio']:.2f}x" if compared else ""
        print(f"  {name:10}{figure(result['median']):>9}  {spread:23}{ratio}".rstrip(), flush=True)


def describe_machine():
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    processor = model[1] if model else platform.machine()
    return f"{os.cpu_count()} cores of {processor}, Linux {platform.release()}"


def give_up(*_):
    raise RuntimeError("the measure is taking too long; see --timeout")


def attempt(name, bench, rounds, timeout):
    """Takes and shows a measure. If it fails, its outcome has only an "error"."""
    start = time.monotonic()
    signal.alarm(timeout)
    try:
        measure = importlib.import_module(f"measures.{name}")
        if hasattr(measure, "jobs"):
            outcome = growth.take(measure, bench)
            growth.show(outcome)
        else:
            with closing(bench):
                outcome = take(measure, bench, rounds)
                show(outcome)
    except Exception:
        outcome = {"error": traceback.format_exc()}
        print(f"\n{name} failed:\n{outcome['error']}", flush=True)
    signal.alarm(0)
    return outcome | {"seconds": round(time.monotonic() - start, 1)}


def save(report, json_fd):
    os.ftruncate(json_fd, 0)
    os.pwrite(json_fd, f"{json.dumps(report, indent=2)}\n".encode(), 0)


def main(json_fd, rounds, timeout, *names):
    report = {"machine": describe_machine(), "rounds": int(rounds), "measures": {}}
    print(f"{report['machine']}; median (least to most) of {rounds} samples", flush=True)
    signal.signal(signal.SIGALRM, give_up)
    bench = Bench()
    for name in names:
        report["measures"][name] = attempt(name, bench, int(rounds), int(timeout))
        save(report, int(json_fd))
    failed = [name for name, outcome in report["measures"].items() if "error" in outcome]
    return f"\nFailed: {', '.join(failed)}" if failed else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
