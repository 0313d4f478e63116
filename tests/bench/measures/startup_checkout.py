"""The start-up measure with all that a developer's machine brings in. A run that writes also waits
for the search for new repositories."""

import functools
import statistics
import time

import laptop
from measures import startup
from rig.srt import Srt

TITLE = "Start and end a sandbox in a checkout of 300,000 files, with a full home"
UNIT = "ms"
ROUNDS = 3

RUNS_PER_SAMPLE = 5
PAUSE = 0.2  # seconds, for the search that follows a run which wrote nothing


def contenders(bench):
    ultari = bench.ultari()
    laptop.furnish(ultari)
    laptop.check_out(ultari)
    srt = Srt(ultari)
    srt.configure({"allowedDomains": ["example.com"]}, {"allowWrite": ["."]})
    commands = {
        "ultari": [ultari.path, "run", "--", "true"],
        "as srt": [*srt.argv, "true"],
        "writing": [ultari.path, "run", "--", "sh", "-c", "echo > $(mktemp -p .)"],
        "bwrap": startup.bare(ultari),
    }
    return {name: functools.partial(sample, ultari, argv) for name, argv in commands.items()}


def sample(machine, argv):
    times = []
    for _ in range(RUNS_PER_SAMPLE):
        times.append(startup.milliseconds(machine, argv))
        time.sleep(PAUSE)
    return statistics.median(times)
