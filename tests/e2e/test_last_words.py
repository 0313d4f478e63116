"""What a command writes just before it exits still arrives, and is logged."""

import threading

import pytest

from rig.inside import read_to_end
from rig.policies import PYTHON, allow
from rig.product import TIMEOUT, wait_until

HOST = "db.example.com"


@pytest.mark.parametrize("fields", [{}, {"protocol": "tcp"}], ids=["plain", "tcp"])
@pytest.mark.parametrize("size", [1, 3_000_000])
def test_bytes_written_before_exit_arrive(ultari, tcp_server, fields, size):
    received = []
    server = tcp_server(handler=lambda connection: received.append(read_to_end(connection)))
    code = f"""
        import os, socket
        socket.create_connection(("{HOST}", {server.port})).sendall(b"x" * {size})
        os._exit(0)"""
    ultari.python(code, policy=allow(HOST, server.port, PYTHON, **fields)).ok()
    wait_until(lambda: received == [b"x" * size], "all the bytes")


@pytest.mark.slow
def test_bytes_that_cannot_be_delivered_end_in_a_reset(ultari, tcp_server):
    ended, endings = threading.Event(), []

    def read_too_late(connection):
        ended.wait(TIMEOUT)
        try:
            while connection.recv(1 << 20):
                pass
            endings.append("clean")
        except ConnectionResetError:
            endings.append("reset")

    server = tcp_server(handler=read_too_late)
    code = f"""
        import contextlib, socket
        stream = socket.create_connection(("{HOST}", {server.port}), timeout=0.5)
        with contextlib.suppress(TimeoutError):
            stream.sendall(b"x" * 100_000_000)"""
    ultari.python(code, policy=allow(HOST, server.port, PYTHON, protocol="tcp")).ok()
    ended.set()
    wait_until(lambda: endings, "the end of the stream")
    assert endings == ["reset"]


def test_a_request_whose_reply_is_never_read_arrives(ultari, origin):
    code = f"""
        import http.client, os
        connection = http.client.HTTPSConnection("{HOST}")
        connection.request("POST", "/bye", b"data")
        os._exit(0)"""
    rule = allow(HOST, binary=PYTHON, protocol="rest", access="read-write")
    ultari.python(code, policy=rule).ok()
    wait_until(lambda: [r.body for r in origin.requests if r.complete] == [b"data"], "the request")
