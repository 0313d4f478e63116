"""An import with its digests, beside tar, which verifies none."""

import functools
import shutil

from measures.startup import milliseconds

TITLE = "Import a gzip archive: the host's Python library and C headers"
UNIT = "ms"
ROUNDS = 3


def contenders(bench):
    ultari = bench.ultari()
    ultari.host("sh", "-c", "tar -czf root.tgz /usr/lib/python3.* /usr/include").ok()
    return {"ultari": functools.partial(ours, ultari), "tar": functools.partial(theirs, ultari)}


def ours(ultari):
    elapsed = milliseconds(ultari, ["sh", "-c", f"{ultari.path} image import root.tgz >/dev/null"])
    shutil.rmtree(ultari.state / "images")
    return elapsed


def theirs(machine):
    elapsed = milliseconds(machine, ["sh", "-c", "tar -xzf root.tgz"])
    shutil.rmtree(machine.work / "usr")
    return elapsed
