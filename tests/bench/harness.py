"""Runs measures inside the rig and reports them: harness.py JSON_FD ROUNDS MEASURE...

A measure is a module in measures/ with a TITLE, a UNIT in which less is better, and
contenders(bench), which returns {name: function giving one sample}, "ultari" first. One whose
sample is slow and steady may set ROUNDS. For the other kind of measure, see growth.py.
"""

import importlib
import json
import os
import platform
import re
import statistics
import sys
from contextlib import closing
from pathlib import Path

import growth
from bench import Bench


def take(measure, bench, rounds):
    """Contenders take turns, so that a change in the machine's load falls on all of them."""
    contenders = measure.contenders(bench)
    samples = {name: [] for name in contenders}
    for _ in range(getattr(measure, "ROUNDS", rounds)):
        for name, sample in contenders.items():
            samples[name].append(sample())
    ours = statistics.median(samples["ultari"])
    results = {name: summarise(values, ours) for name, values in samples.items()}
    return {"title": measure.TITLE, "unit": measure.UNIT, "results": results}


def summarise(samples, ours):
    median = statistics.median(samples)
    spread = {"min": min(samples), "max": max(samples), "samples": samples}
    return {"median": median, "ultari_ratio": ours / median if median else None} | spread


def show(outcome):
    print(f"\n{outcome['title']} ({outcome['unit']})")
    for name, result in outcome["results"].items():
        spread = f"({result['min']:.3g} to {result['max']:.3g})"
        compared = name != "ultari" and result["ultari_ratio"] is not None
        ratio = f"ultari takes {result['ultari_ratio']:.2f}x" if compared else ""
        print(f"  {name:10}{result['median']:8.3g}  {spread:22}{ratio}".rstrip(), flush=True)


def describe_machine():
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    processor = model[1] if model else platform.machine()
    return f"{os.cpu_count()} cores of {processor}, Linux {platform.release()}"


def main(json_fd, rounds, *names):
    report = {"machine": describe_machine(), "rounds": int(rounds), "measures": {}}
    print(f"{report['machine']}; median (least to most) of {rounds} samples", flush=True)
    bench = Bench()
    for name in names:
        measure = importlib.import_module(f"measures.{name}")
        if hasattr(measure, "jobs"):
            report["measures"][name] = growth.take(measure, bench)
            growth.show(report["measures"][name])
            continue
        with closing(bench):
            report["measures"][name] = take(measure, bench, int(rounds))
        show(report["measures"][name])
    with open(int(json_fd), "w") as results:
        print(json.dumps(report, indent=2), file=results)


if __name__ == "__main__":
    main(*sys.argv[1:])
