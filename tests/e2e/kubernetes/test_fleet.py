"""Many sandboxes at once, with the API server restarted under them.

It also prints what they cost, which `run --measure` shows; no figure is asserted.
"""

import functools
import os
import re
import statistics
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from rig import census
from rig.gateway import Gateway
from rig.policies import READ_ONLY, allow

HOST = "files.example.com"
FILE_SIZE = 10_000_000


class Fleet:
    def __init__(self, ultari, cluster, size):
        self.ultari, self.cluster = ultari, cluster
        self.names = [f"box-{number}" for number in range(size)]
        self._policy = ultari.policy_file(allow(HOST, **READ_ONLY))
        self._gateway = Gateway(ultari).pid()
        self._census = census.Census()

    def each(self, act):
        """Acts on all at once, and returns how many seconds each took."""
        with ThreadPoolExecutor(len(self.names)) as pool:
            return list(pool.map(functools.partial(seconds, act), self.names))

    def create(self, name):
        self.ultari.create("sleep", "9999", name=name, policy=self._policy).ok()

    def exec(self, name, *command):
        return self.ultari.call("sandbox", "exec", name, "--", *command).ok()

    def download(self, name, times):
        fetch = ["curl", "-fsS", "-o", "/dev/null", "-w", "%{size_download} "]
        sizes = self.exec(name, *fetch, f"https://{HOST}/[1-{times}]")
        assert sizes.split() == [str(FILE_SIZE)] * times

    def usage(self):
        """{part: its census.usage()}; on the node, "pods" is Ultari's processes in them."""
        here = {"gateway": census.usage([self._gateway])}
        here["host"] = census.usage(self._census.processes())
        return here | self.cluster.usage()

    def cpu(self, work):
        """Returns what work() returns, and the CPU seconds of each part meanwhile."""
        before, result, after = self.usage(), work(), self.usage()
        return result, {part: after[part]["cpu"] - before[part]["cpu"] for part in after}

    def api_server(self):
        """With its live memory, as its resident size depends on when it last collected."""
        for _ in range(2):  # Go keeps pooled buffers through one collection
            self.cluster.admin.request("GET", "/debug/pprof/heap?gc=1")
        metrics = self.cluster.admin.request("GET", "/metrics")
        value = {name: float(n) for name, n in re.findall(r"^(\w+) (\S+)$", metrics, re.M)}
        memory = value["go_memstats_heap_alloc_bytes"] + value["go_memstats_stack_inuse_bytes"]
        counts = {"goroutines": value["go_goroutines"], "descriptors": value["process_open_fds"]}
        return counts | {"KiB": memory / 1024}


def seconds(act, *arguments):
    start = time.monotonic()
    act(*arguments)
    return time.monotonic() - start


def show(title, figures, per=1):
    """`figures` is a list of samples, or a dict of named figures."""
    if isinstance(figures, list):
        figures = {way.__name__: way(figures) for way in (statistics.median, min, max)}
    print(f"{title}:", ", ".join(f"{name} {value / per:,.4g}" for name, value in figures.items()))


def measure_one(fleet):
    starts = []
    for _ in range(5):
        starts.append(seconds(fleet.create, "one"))
        if len(starts) < 5:
            fleet.ultari.call("sandbox", "delete", "one").ok()
            fleet.cluster.await_none("pods")
    show("Start of one, s", starts)
    show("exec -- true, ms", [1000 * seconds(fleet.exec, "one", "true") for _ in range(30)])
    times = 20
    gigabytes = times * FILE_SIZE / 1e9
    took, cpu = fleet.cpu(lambda: [seconds(fleet.download, "one", times) for _ in range(5)])
    show("Download by one, MB/s", [1000 * gigabytes / each for each in took])
    show("  CPU s per GB", cpu, 5 * gigabytes)
    fleet.ultari.call("sandbox", "delete", "one").ok()
    fleet.cluster.await_none("pods")


def start_and_weigh(fleet, idle_seconds):
    size, idle = len(fleet.names), functools.partial(time.sleep, idle_seconds)
    _, idle_without = fleet.cpu(idle)
    before, server_before = fleet.usage(), fleet.api_server()
    took, cpu = fleet.cpu(lambda: fleet.each(fleet.create))
    show(f"Start of {size} at once, s", took)
    show("  CPU s for each", cpu, size)
    time.sleep(idle_seconds / 4)  # lets kubelet send its last reports
    calls, (_, idle_with) = len(fleet.cluster.audit()), fleet.cpu(idle)
    more = subtract(idle_with, idle_without)
    show("Idle CPU for each, ms per minute", more, size * idle_seconds / 60 / 1000)
    show(f"Calls of the API in those {idle_seconds} s", {"all": len(fleet.cluster.audit()) - calls})
    after = fleet.usage()
    for part in ("gateway", "host", "pods"):
        del after[part]["cpu"]
        show(f"For each, in {part}", subtract(after[part], before[part]), size)
    show("For each, in the API server", subtract(fleet.api_server(), server_before), size)


def subtract(after, before):
    return {name: after[name] - before[name] for name in after}


def restart_under(fleet):
    """A command that was running goes on, and loses nothing that was sent to it meanwhile."""
    sessions = {
        name: fleet.ultari.popen("sandbox", "exec", name, "--", "cat", stdin=subprocess.PIPE)
        for name in fleet.names
    }

    def say(word):
        for name, session in sessions.items():
            print(word, name, file=session.stdin, flush=True)

    def hear(word, name):
        assert sessions[name].stdout.readline() == f"{word} {name}\n"

    say("before")
    fleet.each(functools.partial(hear, "before"))
    pods = fleet.cluster.admin.names("pods")
    fleet.cluster.stop_api_server()
    say("meanwhile")
    outage = seconds(fleet.cluster.start_api_server)
    show("The API server was away, s", {"for": outage})
    show("Resumed after it was ready, s", fleet.each(functools.partial(hear, "meanwhile")))
    for session in sessions.values():
        assert session.communicate()[0] == "" and session.returncode == 0
    assert fleet.cluster.admin.names("pods") == pods


@pytest.mark.alone
@pytest.mark.drivers
def test_all_start_at_once_and_outlast_the_api_server(ultari, cluster, origin, pytestconfig):
    measuring = pytestconfig.getoption("--sandboxes")
    fleet = Fleet(ultari, cluster, measuring or 4)
    size = len(fleet.names)
    origin.serve("/", os.urandom(FILE_SIZE))
    if measuring:
        measure_one(fleet)
    start_and_weigh(fleet, 60 if measuring else 0.1)
    restart_under(fleet)

    times = 3 if measuring else 1
    took = max(fleet.each(lambda name: fleet.download(name, times)))
    show(f"Download by {size} at once, MB/s", {"together": size * times * FILE_SIZE / 1e6 / took})
    assert {ultari.sandbox(name)["phase"] for name in fleet.names} == {"Ready"}
    took = seconds(lambda: ultari.call("sandbox", "delete", "--all").ok())
    show("Deleting all, s", {"together": took})
    cluster.await_none("pods", "networkpolicies", "persistentvolumeclaims")
