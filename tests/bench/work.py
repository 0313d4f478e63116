"""Times everyday commands in a running sandbox, and outside any."""

import functools
import subprocess
import time

import servers
from rig import policies

# Runs each line of its input, and answers with the exit status.
SHELL = ["/bin/sh", "-c", 'while read -r line; do sh -c "$line" </dev/null >&2; echo $?; done']
PIPES = {"stdin": subprocess.PIPE, "stderr": None}


def contenders(machine, line, before=":", check=":", outside=None):
    """Of the three lines of shell, only `line` is timed. `outside` has more variables."""
    policy = policies.allow(servers.HOST, binary=policies.ANY_BINARY, **policies.READ_ONLY)
    shells = {
        "ultari": machine.start(*SHELL, policy=policy, **PIPES),
        "no sandbox": machine.spawn(*SHELL, env=machine.environment | (outside or {}), **PIPES),
    }
    samplers = {
        name: functools.partial(_sample, shell, line, before=before, check=check)
        for name, shell in shells.items()
    }
    for warm_up in samplers.values():
        warm_up()
    return samplers


def _sample(shell, line, before, check):
    _milliseconds(shell, before)
    elapsed = _milliseconds(shell, line)
    _milliseconds(shell, check)
    return elapsed


def _milliseconds(shell, line):
    start = time.perf_counter()
    print(line, file=shell.stdin, flush=True)
    if shell.stdout.readline() != "0\n":
        raise RuntimeError(f"this failed: {line}")
    return (time.perf_counter() - start) * 1000
