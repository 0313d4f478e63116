"""From starting the command to its exit, beside bwrap with the usual mounts and no more."""

import functools
import statistics
import time

TITLE = "Start and end a sandbox that runs `true`"
UNIT = "ms"

RUNS_PER_SAMPLE = 30

BWRAP = """bwrap --unshare-all --die-with-parent --ro-bind /usr /usr --ro-bind /etc /etc
    --ro-bind /bin /bin --ro-bind /lib /lib --ro-bind-try /lib64 /lib64
    --proc /proc --dev /dev --tmpfs /tmp""".split()


def contenders(bench):
    ultari = bench.ultari()
    commands = {"ultari": [ultari.path, "run", "--", "true"], "bwrap": bare(ultari)}
    return {name: functools.partial(sample, ultari, argv) for name, argv in commands.items()}


def bare(machine):
    return [*BWRAP, "--bind", machine.work, machine.work, "true"]


def sample(machine, argv, runs=RUNS_PER_SAMPLE):
    return statistics.median(milliseconds(machine, argv) for _ in range(runs))


def milliseconds(machine, argv, stdout=None, stderr=None):
    start = time.perf_counter()
    status = machine.spawn(*argv, stdout=stdout, stderr=stderr).wait()
    elapsed = time.perf_counter() - start
    if status != 0:
        raise RuntimeError(f"{argv[0]} exited with {status}")
    return elapsed * 1000
