"""What the measures of Docker and Podman share."""

import functools
import statistics

from measures.startup import milliseconds
from rig import drivers, engines, images

RUNS_PER_SAMPLE = 5


def start_samplers(bench, driver):
    ultari = bench.ultari()
    drivers.use(ultari, driver)
    image = ultari.engine.load(images.Image(images.system("true"), packing=None))
    own = [engines.BIN / driver, "run", "--rm", "--network=none", image, "true"]
    commands = {"ultari": [ultari.path, "run", "--from", image, "--", "true"], driver: own}
    for argv in commands.values():
        milliseconds(ultari, argv)
    return {name: functools.partial(_sample, ultari, argv) for name, argv in commands.items()}


def _sample(machine, argv):
    return statistics.median(milliseconds(machine, argv) for _ in range(RUNS_PER_SAMPLE))
