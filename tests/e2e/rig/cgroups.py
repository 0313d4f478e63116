"""Keeps the control groups that engines make beneath one of the rig's, on a host of version 1."""

import os
import time
from contextlib import suppress
from pathlib import Path

from rig import linux

TOP = Path("/sys/fs/cgroup")


def create():
    """Returns {a hierarchy's mount point: the new group in it}."""
    groups = {}
    for line in Path("/proc/self/cgroup").read_text().splitlines():
        _, controllers, path = line.split(":", 2)
        mount = TOP / (controllers.removeprefix("name=") or "unified")
        if not mount.is_dir():
            continue
        groups[mount] = group = mount / path[1:] / f"ultari-rig-{os.urandom(4).hex()}"
        group.mkdir()
        for name in ("cpuset.cpus", "cpuset.mems") if "cpuset" in controllers else ():
            (group / name).write_text((group.parent / name).read_text())
    return groups


def enter(groups):
    """Call it in the rig's mount namespace."""
    for mount, group in groups.items():
        (group / "cgroup.procs").write_text("0")
        linux.mount(group, mount, flags=linux.MS_BIND)
    if groups:
        linux.unshare(linux.CLONE_NEWCGROUP)


def remove(groups):
    """The processes of a rig that was killed take a moment to leave."""
    deadline = time.monotonic() + 30
    for group in groups.values():
        while group.exists() and time.monotonic() < deadline:
            for folder, _, _ in os.walk(group, topdown=False):
                with suppress(OSError):
                    os.rmdir(folder)
            time.sleep(0.05 if group.exists() else 0)
