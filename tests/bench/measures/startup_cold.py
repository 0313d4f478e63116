"""The start-up measure when the run has to start the gateway too."""

import functools
import statistics

from measures import startup

TITLE = "Start and end a sandbox with no gateway yet"
UNIT = "ms"

RUNS_PER_SAMPLE = 10


def contenders(bench):
    ultari = bench.ultari()
    ultari.run("true").ok()
    return {
        "ultari": lambda: statistics.median(cold(ultari) for _ in range(RUNS_PER_SAMPLE)),
        "bwrap": functools.partial(startup.sample, ultari, startup.bare(ultari)),
    }


def cold(ultari):
    ultari.call("gateway", "stop").ok()
    return startup.milliseconds(ultari, [ultari.path, "run", "--", "true"])
