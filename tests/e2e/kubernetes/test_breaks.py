"""While its link is down a sandbox stands still, and afterwards it has missed nothing."""

import hashlib
import os
import struct
import subprocess
import threading
from contextlib import suppress

import pytest

from rig.policies import PYTHON, allow
from rig.product import TIMEOUT, wait_until

pytestmark = pytest.mark.drivers

# Sends its input through an echo server to its output. Meanwhile it forks, connects and has a child
# stopped, and it fails if any of that goes wrong.
BUSY = """
import os, signal, socket, sys, threading, time
server = ("echo.example.com", int(sys.argv[1]))
threading.excepthook = lambda failure: (print(failure, file=sys.stderr, flush=True), os._exit(1))
if not (stopped := os.fork()):
    os.kill(os.getpid(), signal.SIGSTOP)
    os._exit(0)
os.waitpid(stopped, os.WUNTRACED)

def fork():
    os.waitpid(os.fork() or os._exit(0), 0)
    assert os.waitpid(stopped, os.WNOHANG | os.WUNTRACED | os.WCONTINUED) == (0, 0)

def connect():
    socket.create_connection(server).close()

def repeat(act):
    while True:
        act()
        time.sleep(0.1)

def upload():
    while data := os.read(0, 65536):
        echo.sendall(data)
    echo.shutdown(socket.SHUT_WR)

echo = socket.create_connection(server)
for work in upload, lambda: repeat(fork), lambda: repeat(connect):
    threading.Thread(target=work, daemon=True).start()
while data := echo.recv(65536):
    sys.stdout.buffer.write(data)
    sys.stdout.buffer.flush()
os._exit(0)
"""

THREADS = """
for process in $(grep -ls "$0" /proc/[0-9]*/environ); do
    grep -hs -e ^TracerPid -e ctxt_switches "${process%environ}"task/*/status
done; true
"""


def echo(connection):
    while data := connection.recv(65536):
        connection.sendall(data)


class BusySandbox:
    """Runs BUSY, and keeps bytes on their way through it until finish()."""

    def __init__(self, ultari, tcp_server):
        self._cluster, self._mark = ultari.cluster, os.urandom(8).hex()
        self._sent, self._received = hashlib.sha256(), hashlib.sha256()
        self._count, self._enough = 0, threading.Event()
        port = tcp_server(handler=echo).port
        self._process = ultari.start(
            *(PYTHON, "-W", "ignore", "-c", BUSY, port),
            policy=allow("echo.example.com", port, binary=PYTHON),
            env={"MARK": self._mark},
            stdin=subprocess.PIPE,
            text=False,
        )
        self._threads = [threading.Thread(target=f, daemon=True) for f in (self._feed, self._read)]
        for thread in self._threads:
            thread.start()
        self.await_progress()

    def _feed(self):
        with suppress(BrokenPipeError), self._process.stdin as stdin:
            while not self._enough.wait(0.02):
                self._sent.update(data := os.urandom(65536))
                stdin.write(data)

    def _read(self):
        while data := self._process.stdout.read1():
            self._received.update(data)
            self._count += len(data)

    def _look(self):
        assert self._process.poll() is None, self._process.stderr.read()
        return self._cluster.on_node("sh", "-c", THREADS, f"MARK={self._mark}")

    def await_frozen(self):
        """Every thread is traced, and none has run between two looks."""
        looks = [""]

        def stands_still():
            looks.append(self._look())
            return looks[-1] and "TracerPid:\t0\n" not in looks[-1] and looks[-1] == looks[-2]

        wait_until(stands_still, "the workload to freeze", pause=0.3)

    def await_progress(self):
        goal = self._count + (1 << 20)
        wait_until(lambda: self._count > goal or self._process.poll() is not None, "more bytes")
        assert self._look()

    def finish(self):
        self._enough.set()
        assert self._process.wait(TIMEOUT) == 0, self._process.stderr.read()
        for thread in self._threads:
            thread.join()
        assert self._received.digest() == self._sent.digest()


def test_a_cut_link_and_a_silent_one_freeze_the_workload_and_lose_nothing(
    ultari, cluster, tcp_server
):
    sandbox = BusySandbox(ultari, tcp_server)
    for disturb in lambda: cluster.relay.cut(stay_down=True), cluster.relay.silence:
        disturb()
        sandbox.await_frozen()
        wait_until(lambda: "Reconnecting" in str(ultari.sandbox()), "the reason")
        cluster.relay.restore()
        sandbox.await_progress()
    sandbox.finish()


@pytest.mark.alone
def test_a_restart_of_the_api_server_does_the_same(ultari, cluster, tcp_server):
    sandbox = BusySandbox(ultari, tcp_server)
    cluster.stop_api_server()
    try:
        sandbox.await_frozen()
    finally:
        cluster.start_api_server()
    sandbox.await_progress()
    sandbox.finish()


def test_a_stranger_gets_nothing_and_after_the_grace_time_both_ends_give_up(ultari, cluster):
    ultari.configure(reattach_grace=3)
    ultari.create("sleep", "infinity").ok()
    (pod,) = cluster.admin.list("pods")
    name = pod["metadata"]["name"]

    greeting = b"tether\0\1" + struct.pack("<QQ", 99, 0) + b"t" * 32
    attach = ("exec", "-i", name, "-c", "bridge", "--", "/ultari", "pod-attach")
    assert cluster.kubectl(*attach, input=greeting.decode(), timeout=TIMEOUT).ok() == ""
    ultari.exec_sh("echo kept >file; ! grep ultari/attach /proc/net/unix").ok()
    assert [what for what, _ in cluster.audit()].count("pods/exec") == 1

    def last_words():
        statuses = cluster.admin.get("pods", name)["status"]["containerStatuses"]
        ends = [status["state"].get("terminated") for status in statuses]
        return all(ends) and " ".join(end.get("message", "") for end in ends)

    cluster.relay.cut(stay_down=True)
    assert "reattach_grace" in wait_until(last_words, "the pod to end", pause=0.2)
    assert "reattach_grace" in str(ultari.await_phase("Error"))
    cluster.relay.restore()
    ultari.call("sandbox", "start", ultari.name).ok()
    assert ultari.exec("cat", "file").ok() == "kept\n"
