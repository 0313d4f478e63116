"""`forward` and `create --forward`."""

import json
import os
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest

from rig.product import wait_until

PORT = 18080
ECHO_SERVER = f"""
import socket, sys
family = socket.AF_INET6 if ":" in sys.argv[1] else socket.AF_INET
server = socket.create_server((sys.argv[1], {PORT}), family=family)
open("listening", "w")
while True:
    with server.accept()[0] as client:
        client.sendall(client.makefile("rb").read())
"""


def serve(ultari, *flags, address="127.0.0.1"):
    ultari.create("python3", "-c", ECHO_SERVER, address, flags=("--detach", *flags)).ok()
    wait_until((ultari.files() / "listening").exists)


def echo(data, port=PORT, host="127.0.0.1"):
    with socket.create_connection((host, port)) as client:
        client.sendall(data)
        client.shutdown(socket.SHUT_WR)
        return client.makefile("rb").read()


def forwards(ultari):
    return json.loads(ultari.call("forward", "list", "-o", "json").ok())


@pytest.mark.parametrize("address", ["127.0.0.1", "::1"])
def test_a_port_is_published_only_on_request_and_on_loopback(ultari, address):
    serve(ultari, address=address)
    with pytest.raises(ConnectionRefusedError):
        echo(b"")
    ultari.call("forward", "start", PORT, "-d").ok()
    data = os.urandom(3 << 20)
    assert echo(data) == data
    with ThreadPoolExecutor(8) as pool:
        assert set(pool.map(echo, [b"x"] * 100)) == {b"x"}
    [row] = forwards(ultari)
    assert (row["sandbox"], row["bind_address"], row["port"]) == (ultari.name, "127.0.0.1", PORT)
    assert b"forward" in open(f"/proc/{row['pid']}/cmdline", "rb").read()
    ultari.call("forward", "stop", PORT).ok()
    assert not forwards(ultari)
    with pytest.raises(ConnectionRefusedError):
        echo(b"")


def test_clients_inside_reach_a_server_inside_despite_the_proxy_variables(ultari):
    code = """
        import http.server, subprocess, sys, threading, urllib.request
        server = http.server.HTTPServer(("", 0), http.server.SimpleHTTPRequestHandler)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        for host in sys.argv[1:]:
            url = f"http://{host}:{server.server_port}/page"
            assert urllib.request.urlopen(url).read() == b"served"
            for client in (["curl", "-fsS"], ["wget", "-qO-"]):
                assert subprocess.check_output([*client, url]) == b"served"
    """
    (ultari.work / "page").write_text("served")
    # The last is what a server that listens everywhere tells its user to open.
    ultari.python(code, "localhost", "app.localhost", "127.0.0.1", "0.0.0.0").ok()
    assert not ultari.logs("DENIED")


def test_a_background_forward_ends_with_the_sandbox(ultari):
    serve(ultari, "--forward", PORT)
    assert echo(b"hello") == b"hello"
    ultari.call("sandbox", "stop", ultari.name).ok()
    wait_until(lambda: not forwards(ultari))


def test_a_busy_port_is_an_error_and_makes_no_sandbox(ultari):
    with socket.create_server(("127.0.0.1", PORT)):
        result = ultari.create(flags=("--forward", PORT))
    assert result.returncode == 1 and f"127.0.0.1:{PORT} is already in use" in result.stderr
    assert not ultari.names()


def test_a_service_on_any_port(ultari):
    serve(ultari)
    process = ultari.popen("forward", "service", ultari.name, "--target-port", PORT, "--local", 0)
    assert "Forwarding" in process.stderr.readline()
    assert echo(b"hello", forwards(ultari)[0]["port"]) == b"hello"
    process.terminate()
    assert process.wait() == 0 and not forwards(ultari)


def test_nothing_listening_inside(ultari):
    ultari.create().ok()
    process = ultari.popen("forward", "start", PORT, ultari.name)
    process.stderr.readline()
    with pytest.raises(ConnectionResetError), socket.create_connection(("127.0.0.1", PORT)) as s:
        s.recv(1)
    assert "nothing listens" in process.stderr.readline()


def test_bad_arguments(ultari):
    for port in ("0", "65536", "name:80", ":80"):
        assert ultari.call("forward", "start", port, "box").returncode == 2
    result = ultari.call("forward", "service", "box", "--target-port", 80, "--target-host=a.test")
    assert result.returncode == 2 and "loopback" in result.stderr
