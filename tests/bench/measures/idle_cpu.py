"""What sandboxes and their gateway use while nothing happens."""

import time

import processes

TITLE = "200 idle sandboxes and their gateway"
UNIT = "CPU ms per s"
ROUNDS = 3

SECONDS = 2


def contenders(bench):
    gateway, sandboxes = bench.idle_sandboxes(200)
    return {"ultari": lambda: sample(gateway | sandboxes)}


def sample(pids):
    before = processes.cpu_seconds(pids)
    time.sleep(SECONDS)
    return (processes.cpu_seconds(pids) - before) * 1000 / SECONDS
