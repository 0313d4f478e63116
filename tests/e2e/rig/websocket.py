"""Drives websocket_peer.js, as a server on the public test host and as a client in a sandbox."""

import json
import subprocess
from pathlib import Path

from rig import layout, network
from rig.policies import files, program

PEER = Path(__file__).with_name("websocket_peer.js")


def with_peer(policy):
    """The policy, with the files that the client needs."""
    return files([layout.CLIENTS, PEER], **policy)


def start_server(machine, certificate, port=443):
    with network.bind(layout.PUBLIC, port) as listener:
        fd = listener.fileno()
        return Peer(machine.spawn(program("node"), PEER, "server", fd, certificate, pass_fds=[fd]))


def start_client(ultari, url, policy, flags=(), **options):
    command = [program("node"), PEER, "client", url, json.dumps(options)]
    how = {"policy": with_peer(policy), "flags": flags, "stdin": subprocess.PIPE}
    return Peer(ultari.start(*command, **how))


class Peer:
    def __init__(self, process):
        self._process = process

    def next(self):
        line = self._process.stdout.readline()
        assert line, self._process.stderr.read()
        return json.loads(line)

    def send(self, data=None, **how):
        """Takes the options of ws's send(), ping=TEXT, or echoes=COUNT to repeat it quietly."""
        print(json.dumps({"data": data, **how}), file=self._process.stdin, flush=True)

    def ask(self, data=None, **how):
        self.send(data, **how)
        return self.next()

    def end(self):
        """Returns what it has printed and was not read."""
        self._process.kill()
        return [json.loads(line) for line in self._process.stdout]
