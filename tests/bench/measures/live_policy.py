"""From starting `policy update --wait` to its exit, by when the rule is in force."""

import statistics
import subprocess

import servers
from measures.startup import milliseconds
from rig.policies import CURL

TITLE = "Add a rule to a running sandbox and wait until it is in force"
UNIT = "ms"

RUNS_PER_SAMPLE = 30

ADD = ["--add-endpoint", f"{servers.HOST}:443:read-only", "--binary", CURL]
REMOVE = ["--remove-endpoint", f"{servers.HOST}:443"]


def contenders(bench):
    ultari = bench.ultari()
    ultari.create(name="live")
    return {"ultari": lambda: statistics.median(add_rule(ultari) for _ in range(RUNS_PER_SAMPLE))}


def add_rule(ultari):
    update = [ultari.path, "policy", "update", "live", "--wait"]
    elapsed = milliseconds(ultari, [*update, *ADD], stderr=subprocess.DEVNULL)
    ultari.host(*update, *REMOVE).ok()
    return elapsed
