"""Sets the wall clock of some running processes, and of nothing else.

A time namespace cannot move that clock. So a process's own copy of the vDSO gets a clock_gettime
that adds an offset, and its timers on the wall clock are brought forward as the kernel would.
Takes root, and x86-64.
"""

import ctypes
import errno
import os
import re
import struct
import time
from pathlib import Path

_SYS_TIMERFD_SETTIME, _SYS_PIDFD_GETFD = 286, 438
_libc = ctypes.CDLL(None, use_errno=True)


def _code(seconds):
    return (
        bytes.fromhex("b8e4000000 0f05")  # the system call clock_gettime
        + bytes.fromhex("85ff 7507")  # unless the clock is CLOCK_REALTIME, skip:
        + bytes.fromhex("488106")  # add to tv_sec
        + struct.pack("<i", seconds)
        + bytes.fromhex("c3")
    )


def _vdso(pid):
    found = re.search(r"^(\w+)-(\w+) .*\[vdso\]$", Path(f"/proc/{pid}/maps").read_text(), re.M)
    return int(found[1], 16), int(found[2], 16)


def _entry():
    """Where the function lies in any process's vDSO."""
    function = ctypes.CDLL("linux-vdso.so.1")["__vdso_clock_gettime"]
    return ctypes.cast(function, ctypes.c_void_p).value - _vdso("self")[0]


def _advance_timers(pid, seconds):
    process = os.pidfd_open(pid)
    for info in Path(f"/proc/{pid}/fdinfo").iterdir():
        try:
            left = re.search(r"clockid: 0\n.*it_value: \(([1-9]\d*),", info.read_text(), re.S)
        except FileNotFoundError:  # a timer that was brought forward has set the process to work
            continue
        if left:
            timer = _libc.syscall(_SYS_PIDFD_GETFD, process, int(info.name), 0)
            if timer < 0 and ctypes.get_errno() == errno.EBADF:
                continue
            due = struct.pack("4q", 0, 0, int(time.time()) + 1 + int(left[1]) - seconds, 0)
            assert _libc.syscall(_SYS_TIMERFD_SETTIME, timer, 1, due, None) == 0
            os.close(timer)
    os.close(process)


class Clock:
    """Of those processes, which must be asleep whenever it is moved."""

    def __init__(self, pids):
        self._pids, self._ahead = pids, 0

    def move(self, seconds):
        self._ahead += seconds
        for pid in self._pids:
            start, end = _vdso(pid)
            entry, padding = start + _entry(), end - 32
            with open(f"/proc/{pid}/mem", "r+b", buffering=0) as memory:
                os.pwrite(memory.fileno(), _code(self._ahead), padding)
                os.pwrite(memory.fileno(), b"\xe9" + struct.pack("<i", padding - entry - 5), entry)
        for pid in self._pids:
            _advance_timers(pid, seconds)
