"""A start as srt, in a writable project, beside `ultari run` and Anthropic's srt."""

import functools
import statistics

from measures.startup import milliseconds
from rig.srt import Srt

TITLE = "Start and end a sandbox that runs `true`, as srt"
UNIT = "ms"


def contenders(bench):
    ultari = bench.ultari()
    ours = Srt(ultari)
    ours.configure({"allowedDomains": ["example.com"]}, {"allowWrite": ["."]})
    commands = {
        "ultari": (ours.argv, 30),
        "ultari run": ([ultari.path, "run", "--"], 30),
        "srt": (Srt(ultari, real=True).argv, 3),
    }
    return {name: functools.partial(sample, ultari, *how) for name, how in commands.items()}


def sample(machine, argv, runs):
    return statistics.median(milliseconds(machine, [*argv, "true"]) for _ in range(runs))
