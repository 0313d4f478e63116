"""A gateway that finds a sandbox of another version running."""

import os
import select
import socket
import struct
import threading
from contextlib import closing, suppress

import pytest

from rig.policies import allow
from rig.product import wait_until

HOST = "api.github.com"
HEAD = struct.Struct("=IHH")
HELLO, CONFIGURE = 0x401, 0x403


class OtherVersion:
    """Stands before a supervisor's socket, and has its hello name another version."""

    def __init__(self, folder):
        self.heard = []
        self._folder = os.open(folder, os.O_PATH)
        self._path = f"/proc/self/fd/{self._folder}"
        self._listener = socket.socket(socket.AF_UNIX)
        self._listener.bind(f"{self._path}/relay.sock")
        self._listener.listen()
        os.link(folder / "control.sock", folder / "real.sock")
        os.rename(folder / "relay.sock", folder / "control.sock")
        threading.Thread(target=self._serve, daemon=True).start()

    def _serve(self):
        """One gateway only: a second connection would mean that it lost the first."""
        gateway = self._listener.accept()[0]
        self._listener.close()
        with gateway, socket.socket(socket.AF_UNIX) as supervisor, suppress(struct.error, OSError):
            supervisor.connect(f"{self._path}/real.sock")
            while True:
                for source in select.select([gateway, supervisor], [], [])[0]:
                    self._pass_frame(source, supervisor if source is gateway else gateway)

    def _pass_frame(self, source, sink):
        head, fds, *_ = socket.recv_fds(source, HEAD.size, 1)
        length, kind, _ = HEAD.unpack(head)
        body = source.recv(length, socket.MSG_WAITALL) if length else b""
        if kind == HELLO:
            body = struct.pack("=I", 1000) + body[4:]
        socket.send_fds(sink, [head + body], fds)
        self.heard.append(kind)
        for fd in fds:
            os.close(fd)

    def close(self):
        os.close(self._folder)


@pytest.fixture
def other_version(ultari, origin):
    script = f"while :; do curl -sf https://{HOST}/zen >/dev/null; echo $? >>codes; sleep .02; done"
    ultari.create("sh", "-c", script, policy=allow(HOST)).ok()
    ultari.call("gateway", "stop").ok()
    with closing(OtherVersion(ultari.files().parent)) as relay:
        yield relay


def next_fetch_works(ultari):
    codes = ultari.files() / "codes"
    seen = len(wait_until(lambda: codes.exists() and codes.read_text().split()))
    return wait_until(lambda: codes.read_text().split()[seen + 1 :])[0] == "0"


def test_it_runs_on_until_a_change_that_it_cannot_take(ultari, other_version):
    wait_until(lambda: ultari.sandbox()["pid"], "the gateway to reattach")
    assert next_fetch_works(ultari) and ultari.sandbox()["phase"] == "Ready"

    result = ultari.call("policy", "update", "--remove-endpoint", f"{HOST}:443", "--wait")
    assert result.returncode == 1 and "stop and start it" in result.stderr
    ultari.await_logs("CONFIG:FAIL_CLOSED")
    assert not next_fetch_works(ultari) and ultari.sandbox()["phase"] == "Ready"

    ultari.call("sandbox", "stop").ok()
    assert CONFIGURE not in other_version.heard
    ultari.call("sandbox", "start").ok()
    assert "Loaded" in ultari.call("policy", "get").ok()
