"""What has come to run on the rig since a test began, and what it uses."""

import os
import time
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from rig.gateway import is_alive
from rig.product import wait_until

GONE = (FileNotFoundError, ProcessLookupError)
_CPUCLOCK_SCHED = 2


@dataclass
class Process:
    pid: int
    parent: int
    words: list
    running: bool
    ticks: int
    born: int

    def runs(self, name):
        return bool(self.words) and Path(self.words[0]).name == name

    @property
    def descriptors(self):
        return os.stat(f"/proc/{self.pid}/fd").st_size  # which takes no right to read them

    @property
    def memory(self):
        status = Path(f"/proc/{self.pid}/status").read_text()
        return int(status.partition("RssAnon:")[2].split()[0]) << 10


def _pids():
    return {int(name) for name in os.listdir("/proc") if name.isdigit()}


def _read(pid):
    stat = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    words = Path(f"/proc/{pid}/cmdline").read_text(errors="replace").split("\0")[:-1]
    ticks = int(stat[11]) + int(stat[12])
    return Process(pid, int(stat[1]), words, stat[0] == "R", ticks, int(stat[19]))


def living(pids):
    found = {}
    for pid in sorted(pids):
        with suppress(*GONE):
            if is_alive(pid):
                found[pid] = _read(pid)
    return found


def descendants(pid):
    """Each before its own. Any of them may end while they are listed."""
    children = []
    with suppress(*GONE):
        for task in Path(f"/proc/{pid}/task").iterdir():
            with suppress(*GONE):
                children += map(int, (task / "children").read_text().split())
    return [each for child in children for each in (child, *descendants(child))]


def usage(pids):
    """What these use together. Memory is the anonymous part, and CPU is in seconds."""
    used = Counter(dict.fromkeys(["processes", "threads", "descriptors", "KiB", "cpu"], 0))
    for pid in pids:
        with suppress(*GONE, IndexError):
            process, tasks = _read(pid), [*Path(f"/proc/{pid}/task").iterdir()]
            used.update(descriptors=process.descriptors, KiB=process.memory >> 10)
            used.update(processes=1, threads=len(tasks), cpu=own_seconds(pid))
    return used


def program_of(pid):
    with suppress(*GONE):
        return Path(f"/proc/{pid}/exe").readlink().name


def own_seconds(pid):
    with suppress(OSError):  # it has ended, and its time is now its parent's
        return time.clock_gettime(~pid << 3 | _CPUCLOCK_SCHED)  # as clock_getcpuclockid(3) has it
    return 0


def _children(processes, parent):
    """The eldest first."""
    children = [each for each in processes.values() if each.parent == parent.pid]
    return sorted(children, key=lambda each: each.born)


def _lineage(processes, process, *roles):
    """Gives the roles to that process, its eldest child, and so on."""
    found = {roles[0]: process}
    if roles[1:] and (children := _children(processes, process)):
        found |= _lineage(processes, children[0], *roles[1:])
    return found


def _bwrap(processes, supervisor):
    return _lineage(processes, supervisor, "supervisor", "keeper", "bwrap", "warden", "monitor")


def _machine(processes, supervisor):
    found = _lineage(processes, supervisor, "supervisor", "keeper", "bwrap", "bridge")
    for child in _children(processes, found["bridge"]) if "bridge" in found else ():
        found["QEMU" if child.runs("qemu-system-x86_64") else "file server"] = child
    return found


def _container(processes, supervisor):
    """The attendant and the warden are not its descendants, so it must be the oldest sandbox."""
    found = _lineage(processes, supervisor, "supervisor", "keeper")
    others = [each for each in processes.values() if each not in found.values()]
    for process in sorted(others, key=lambda each: each.born):
        if process.words[1:] == ["warden"] and "warden" not in found:
            found |= _lineage(processes, process, "warden", "monitor")
        elif process.words == supervisor.words and process.born >= supervisor.born:
            found.setdefault("attendant", process)
    return found


def _liaison(processes, supervisor):
    """Also that of a run, which is still placing its pod for most of its life."""
    found = _lineage(processes, supervisor, "supervisor", "liaison", "outer bridge")
    for process in processes.values():
        if process.words[1:2] == ["run"] and process.parent == os.getpid():
            found |= _lineage(processes, process, "run", "run's supervisor", "run's liaison")
    return found


def roles_in_pod(processes):
    firsts = {"pod-bridge": ("pod bridge", "keeper"), "warden": ("warden", "monitor")}
    firsts["pod-attach"] = ("pod-attach",)
    found = {}
    for process in processes.values():
        roles = firsts.get("".join(process.words[1:2]))
        if roles and process.parent not in processes:
            found |= _lineage(processes, process, *roles)
    return found


FENCES = {"bwrap": _bwrap, "vm": _machine, "docker": _container, "podman": _container}
FENCES["kubernetes"] = _liaison


class Census:
    def __init__(self, driver="bwrap"):
        self._before, self._driver = _pids(), driver

    def processes(self):
        found = living(_pids() - self._before)
        # Rootless Podman keeps one process for good, and its service never quite sleeps.
        return {pid: each for pid, each in found.items() if not each.runs("podman")}

    def roles(self, supervisor):
        """Ultari's lasting processes by role, with the fence of that supervisor only."""
        processes, found = self.processes(), {}
        helpers = {
            "gateway serve": ("gateway's keeper", "gateway"),
            "script-host": ("Lua host", "Lua worker"),
        }
        for process in processes.values():
            if roles := helpers.get(" ".join(process.words[1:])):
                parent = processes.get(process.parent)
                found[roles[bool(parent and parent.words == process.words)]] = process
        if supervisor in processes:
            found |= FENCES[self._driver](processes, processes[supervisor])
        return found

    def await_rest(self):
        await_rest(self.processes)


def await_rest(processes):
    """Returns once all that processes() gives have slept for a while, as none that spins does."""

    def rested():
        before = processes()
        time.sleep(0.15)
        return processes() == before and not any(p.running for p in before.values())

    wait_until(rested, "every process to sleep")
