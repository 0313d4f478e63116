"""Finds the rig's processes and adds up their CPU time."""

import os
import re
import time
from contextlib import suppress
from pathlib import Path

from rig.census import own_seconds


def running():
    return {int(name) for name in os.listdir("/proc") if name.isdigit()}


def with_command(argv):
    wanted = "".join(f"{word}\0" for word in argv).encode()
    return {pid for pid in running() if _read(pid, "cmdline") == wanted}


def cpu_seconds(pids):
    """User and system time of all threads of pids, and of the children that they have reaped."""
    time.sleep(0.05)  # lets closing connections and log writes finish
    return sum(map(seconds_with_children, pids))


def seconds_with_children(pid):
    return own_seconds(pid) + _reaped_seconds(pid)


def largest_peak(pids):
    """The most bytes that any one of them has had resident."""
    found = (re.search(rb"^VmHWM:\s*(\d+)", _read(pid, "status"), re.M) for pid in pids)
    return max(int(match[1]) * 1024 for match in found if match)


def resident_bytes(pids):
    """Anonymous memory and page tables of each, and the largest set of file pages once."""
    statuses = [_read(pid, "status").decode() for pid in pids]

    def each(field):
        found = (re.search(rf"^{field}:\s*(\d+)", status, re.M) for status in statuses)
        return [int(match[1]) * 1024 for match in found if match]

    return sum(each("RssAnon")) + sum(each("VmPTE")) + max(each("RssFile"))


def _reaped_seconds(pid):
    fields = _read(pid, "stat").rpartition(b")")[2].split()
    user, system = fields[13:15] or (0, 0)
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def _read(pid, name):
    with suppress(FileNotFoundError, ProcessLookupError):
        return Path(f"/proc/{pid}/{name}").read_bytes()
    return b""
