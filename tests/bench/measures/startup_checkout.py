"""The start-up measure in a large checkout. A run that writes also waits for the search for new
repositories."""

import functools
import time

from measures import startup

TITLE = "Start and end a sandbox in a checkout of 300,000 files"
UNIT = "ms"

FOLDERS, FILES_EACH = 20_000, 15
RUNS_PER_SAMPLE = 9
PAUSE = 0.3  # seconds, for the search that follows a run which wrote nothing

COMMIT = "git init -q && git add . && git -c user.name=A -c user.email=a@example.com commit -qm all"


def contenders(bench):
    ultari = bench.ultari()
    for number in range(FOLDERS):
        folder = ultari.work / str(number // 200) / str(number % 200)
        folder.mkdir(parents=True)
        for name in range(FILES_EACH):
            (folder / str(name)).touch()
    ultari.host("sh", "-c", COMMIT).ok()
    commands = {
        "ultari": [ultari.path, "run", "--", "true"],
        "ultari, writing": [ultari.path, "run", "--", "sh", "-c", "seq 100 > numbers"],
        "bwrap": [*startup.BWRAP, "--bind", ultari.work, ultari.work, "true"],
    }
    return {name: functools.partial(sample, ultari, argv) for name, argv in commands.items()}


def sample(machine, argv):
    times = []
    for _ in range(RUNS_PER_SAMPLE):
        times.append(startup.milliseconds(machine, argv))
        time.sleep(PAUSE)
    return sorted(times)[RUNS_PER_SAMPLE // 2]
