"""The gateway of an Ultari instance: its API through curl, and its processes."""

import json
import os
import signal
from contextlib import contextmanager
from pathlib import Path

from rig.product import wait_until


def _stat_fields(pid):
    return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()


def parent_of(pid):
    return int(_stat_fields(pid)[1])


def is_alive(pid):
    """The main thread may be a zombie while another still holds the process's locks and sockets."""
    try:
        fields = _stat_fields(pid)
    except (FileNotFoundError, ProcessLookupError):
        return False
    state, threads = fields[0], int(fields[17])
    return state != "Z" or threads > 1


@contextmanager
def stopped(pid):
    os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(pid, signal.SIGCONT)


class Gateway:
    def __init__(self, ultari):
        self.ultari = ultari

    def pid(self):
        """The serving process, started if need be."""
        return json.loads(self.ultari.call("status", "-o", "json").ok())["pid"]

    def kill(self):
        """Sends SIGKILL to the serving process; its keeper starts another."""
        pid = self.pid()
        os.kill(pid, signal.SIGKILL)
        wait_until(lambda: not is_alive(pid), "the gateway to die")

    def curl(self, method, path, body=None, *options):
        """Returns the status and the parsed reply. body is text or a dict."""
        command = ["curl", "-sS", "--unix-socket", "gateway.sock", "-w", "%{http_code}", *options]
        if body is not None:
            command += ["--data-binary", "@-"]
            body = body if isinstance(body, str) else json.dumps(body)
        command += ["-X", method, f"http://ultari{path}"]
        output = self.ultari.host(*command, input=body, cwd=self.ultari.state).ok()
        return int(output[-3:]), json.loads(output[:-3])
