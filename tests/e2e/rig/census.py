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


class Census:
    def __init__(self):
        self._before = _pids()

    def processes(self):
        found = {}
        for pid in sorted(_pids() - self._before):
            with suppress(*GONE):
                if is_alive(pid):
                    found[pid] = _read(pid)
        return found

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
        process = processes.get(supervisor)
        for role in ("supervisor", "keeper", "bwrap", "warden", "monitor"):
            if process:
                found[role] = process
                children = [each for each in processes.values() if each.parent == process.pid]
                process = min(children, key=lambda each: each.born, default=None)
        return found

    def await_rest(self):
        """Returns once all have slept for a while, which one that spins never does."""

        def rested():
            before = self.processes()
            time.sleep(0.15)
            return self.processes() == before and not any(p.running for p in before.values())

        wait_until(rested, "every process to sleep")
