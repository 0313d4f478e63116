"""The two gates alone, as decide.c times them."""

import functools
import json

from measures import many_rules
from rig import layout

TITLE = "A decision under 10,000 rules"
UNIT = "CPU microseconds"

PROGRAM = layout.CHECKOUT / "build/decide"
# The rules there are, and how many are asked about. All in turn do not fit the processor's cache.
CASES = {"ultari": (10000, 10), "10 rules": (10, 10), "all asked": (10000, 10000)}


def contenders(bench):
    machine, samplers = bench.ultari(), {}
    for name, (rules, asked) in CASES.items():
        file = machine.work / f"{rules}.json"
        file.write_text(json.dumps(many_rules.policy(rules)))
        samplers[name] = functools.partial(_sample, machine, file, asked)
    return samplers


def _sample(machine, file, asked):
    return float(machine.host(PROGRAM, file, many_rules.BINARY, asked // 2).ok())
