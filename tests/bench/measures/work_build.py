"""Many short processes that each open many files: make and cc on a part of our own sources."""

import shutil

import work
from rig import layout

TITLE = "A C build"
UNIT = "ms"

NAMES = "buf err file loop map mem pathwalk signals str text times unix_socket".split()
MAKE = "make -s CPPFLAGS='-I. -D_GNU_SOURCE' " + " ".join(f"base/{name}.o" for name in NAMES)


def contenders(bench):
    ultari = bench.ultari()
    shutil.copytree(layout.CHECKOUT / "base", ultari.work / "base")
    return work.contenders(ultari, MAKE, before="rm -f base/*.o")
