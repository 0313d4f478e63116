"""What differs for the executable of `./build.sh test sanitize`."""

import functools
import math
import signal

from rig import layout


@functools.cache
def is_in_use():
    """It alone is linked dynamically."""
    with layout.ULTARI.open("rb") as executable:
        return b"/ld-linux" in executable.read(4096)


def memory_bound(size):
    """None holds under the sanitizers, which pad each block and keep those that are freed."""
    return math.inf if is_in_use() else size


def memory_cap(size):
    """The same as a resource limit, for prlimit."""
    return -1 if is_in_use() else size


def caught_signals():
    """Their numbers. ASan takes these for a crash, whoever sent them."""
    return [*map(int, (signal.SIGBUS, signal.SIGFPE, signal.SIGSEGV))] if is_in_use() else []


def is_shadow(size):
    """Is a mapping of this size ASan's record of which bytes may be used?"""
    return is_in_use() and size > 200 << 20
