"""What a command writes just before it exits still arrives, and is logged."""

import pytest

from rig.inside import read_to_end
from rig.policies import PYTHON, allow
from rig.product import wait_until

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


def test_a_request_whose_reply_is_never_read_arrives(ultari, origin):
    code = f"""
        import http.client, os
        connection = http.client.HTTPSConnection("{HOST}")
        connection.request("POST", "/bye", b"data")
        os._exit(0)"""
    rule = allow(HOST, binary=PYTHON, protocol="rest", access="read-write")
    ultari.python(code, policy=rule).ok()
    wait_until(lambda: [r.body for r in origin.requests if r.complete] == [b"data"], "the request")
