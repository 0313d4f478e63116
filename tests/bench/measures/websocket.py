"""Text messages of 1 kB over TLS, each echoed before the next is sent."""

import functools
import subprocess

import processes
import traffic
from rig import layout, websocket
from rig.certificates import Authority
from rig.daemons import await_port
from rig.policies import allow, program

TITLE = "WebSocket messages, one at a time"
UNIT = "CPU s per 10,000"

HOST, PORT = "chat.example.com", 8444

# It ends TLS on both sides, but copies the frames unread.
_HAPROXY = """
global
    nbthread 1
    maxconn 100
listen peer
    mode http
    timeout connect 60s
    timeout client 1h
    timeout server 1h
    bind 127.0.0.1:{port} ssl crt {certificate} alpn http/1.1
    server origin {origin}:{port} ssl sni str({host}) verify required ca-file {bundle}
"""


def contenders(bench):
    machine = bench.ultari()
    websocket.start_server(machine, bench.authority.issue(HOST), PORT)
    samplers = {}
    for name, start in {"ultari": _behind_ultari, "haproxy": _behind_haproxy}.items():
        before = processes.running()
        client, command = start(machine)
        assert "open" in client.next()
        proxy = processes.running() - before - processes.with_command(command)
        samplers[name] = functools.partial(_sample, client, proxy)
    return samplers


def _command(url):
    return [program("node"), str(websocket.PEER), "client", url, '{"perMessageDeflate": false}']


def _behind_ultari(machine):
    policy = allow(HOST, PORT, program("node"), protocol="websocket", access="read-write")
    url = f"wss://{HOST}:{PORT}/quiet"
    return websocket.start_client(machine, url, policy, perMessageDeflate=False), _command(url)


def _behind_haproxy(machine):
    root, config = Authority("haproxy"), machine.folder / "haproxy.cfg"
    files = {"certificate": root.issue("127.0.0.1"), "bundle": layout.CA_BUNDLE}
    config.write_text(_HAPROXY.format(host=HOST, port=PORT, origin=layout.PUBLIC, **files))
    machine.spawn("haproxy", "-f", config)
    await_port(PORT)
    (machine.folder / "root.pem").write_text(root.pem)
    env = machine.environment | {"NODE_EXTRA_CA_CERTS": str(machine.folder / "root.pem")}
    command = _command(f"wss://127.0.0.1:{PORT}/quiet")
    return websocket.Peer(machine.spawn(*command, env=env, stdin=subprocess.PIPE)), command


def _sample(client, proxy):
    def bounce():
        assert client.ask("x" * 1000, echoes=2000) == {"echoes": 2000}

    return traffic.cpu(proxy, 0.2, bounce)
