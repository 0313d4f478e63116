"""Clients and servers that stall, crawl or lie hold up nobody else, and cost no CPU."""

import http.client
import os
import signal
import socket
import ssl
import threading
from contextlib import suppress

import pytest

from rig.census import Census
from rig.gateway import Gateway
from rig.inside import Connection
from rig.policies import PYTHON, policy, rule
from rig.product import TIMEOUT
from rig.sanitized import memory_bound

pytestmark = pytest.mark.only_as("user")

HOST = "api.example.com"
INSPECTED = {"binary": PYTHON, "protocol": "rest", "access": "full"}
RULES = {"secure": rule(HOST, **INSPECTED), "plain": rule(HOST, 80, **INSPECTED)}


def send_until_blocked(stream):
    stream.setblocking(False)
    with suppress(BlockingIOError, ssl.SSLWantWriteError):
        for _ in range(10000):
            stream.send(bytes(1 << 16))
        raise AssertionError("nothing holds the sender back")


def test_stalled_peers_hold_up_nobody(ultari, inside, origin, tcp_server):
    census, over = Census(), threading.Event()
    mute = tcp_server(handler=lambda _: over.wait(TIMEOUT)).port
    deaf = tcp_server(handler=lambda _: over.wait(TIMEOUT)).port
    origin.route("/silent")(lambda request: over.wait(TIMEOUT))
    origin.route("/half")(lambda request: (request.send(b"HTTP/1.1 200"), over.wait(TIMEOUT)))
    origin.serve("/large", bytes(20 << 20))
    raw = rule(HOST, deaf, PYTHON, protocol="tcp")
    box = inside(policy(**RULES, mute=rule(HOST, mute, **INSPECTED), deaf=raw))

    for start in (b"", b"CONN", b"\5\1", b"GET http://api.example.com/ HTTP/1.1\r\nHo"):
        box.proxy().socket.sendall(start)
    box.stream(HOST, 443).sendall(b"\x16\3\1\2\0\1")
    box.https(HOST).send_request("POST", "/unfinished", {"Content-Length": 100})
    for path in ("/silent", "/half", "/large"):
        box.https(HOST).send_request("GET", path)
        leaving = Connection(box.stream(HOST, 80), HOST)
        leaving.send_request("GET", path)
        leaving.socket.shutdown(socket.SHUT_WR)
    box.https(HOST, mute).send_request()
    upload = Connection(box.stream(HOST, mute), f"{HOST}:{mute}")
    upload.send_request("PUT", "/", {"Content-Length": 1 << 40})
    send_until_blocked(upload.socket)
    send_until_blocked(box.stream(HOST, deaf))
    ultari.popen(*ultari.exec_arguments("yes"))  # whose output nobody reads
    with socket.socket(socket.AF_UNIX) as api, socket.socket(socket.AF_UNIX) as control:
        api.connect(str(ultari.state / "gateway.sock"))
        api.sendall(b"POST /v1/sandboxes HTTP/1.1\r\nHost: a\r\nContent-Length: 9\r\n\r\n{")
        control.connect(str(next(ultari.state.glob("sandboxes/*/*.sock"))))
        control.sendall(b"\1")
        census.await_rest()
        assert box.https(HOST).request().status == 200
        ultari.call("policy", "update", box.name, "--remove-rule", "secure", "--wait").ok()
        assert box.refusal(HOST).status == 403
    over.set()
    assert ultari.peak_memory() < memory_bound(64 << 20)


def test_a_stopped_gateway_holds_up_no_verdict(ultari, inside, origin):
    box, gateway = inside(policy(**RULES)), Gateway(ultari).pid()
    os.kill(gateway, signal.SIGSTOP)
    try:
        assert {box.refusal(f"n{number}.example.com").status for number in range(40)} == {403}
        assert box.https(HOST).request().status == 200
    finally:
        os.kill(gateway, signal.SIGCONT)


def test_a_byte_at_a_time_in_both_directions(inside, origin):
    reply = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nok\r\n0\r\n\r\n"
    origin.route("/")(lambda request: [request.send(bytes([byte])) for byte in reply])
    connection = inside(policy(**RULES)).https(HOST)
    head = f"POST / HTTP/1.1\r\nHost: {HOST}\r\nTransfer-Encoding: chunked\r\n\r\n"
    for byte in f"{head}2\r\nhi\r\n0\r\n\r\n".encode():
        connection.socket.sendall(bytes([byte]))
    assert (connection.read_reply().body, origin.requests[0].body) == (b"ok", b"hi")


def test_lies_about_lengths_reach_no_other_request(inside, origin):
    forged = b"HTTP/1.1 200 OK\r\nContent-Length: 6\r\n\r\nforged"
    lies = {
        "/more": b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok" + forged,
        "/bodiless": b"HTTP/1.1 204 No Content\r\n\r\n" + forged,
        "/endless": b"HTTP/1.1 200 OK\r\n" + b"Field: value\r\n" * 9000,
        "/huge": b"HTTP/1.1 200 OK\r\nContent-Length: 99999999999999999999999\r\n\r\n",
        "/other": b"SSH-2.0-server\r\n\r\n",
    }
    for path, lie in lies.items():
        origin.route(path)(lambda request, lie=lie: request.send(lie))
    box = inside(policy(**RULES))
    seen = []
    for path in lies:
        seen.append(box.https(HOST).request("GET", path).status)
        assert box.https(HOST).request("GET", "/true").body == f"GET {HOST}/true".encode()
    assert seen == [200, 204, 502, 502, 502]

    connection = Connection(box.stream(HOST, 80), HOST)
    connection.send_request("POST", "/short", {"Content-Length": 100}, b"less")
    connection.socket.shutdown(socket.SHUT_WR)
    with suppress(ConnectionError, http.client.HTTPException):
        assert connection.read_reply().status >= 400
    assert not any(request.complete for request in origin.requests if request.path == "/short")
