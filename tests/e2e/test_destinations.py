"""Names, addresses and ports: what is looked up, what is dialled, and what stays closed.

Every address here is the rig's own. Other classes of address are unit-tested, never dialled.
"""

import errno
import ipaddress
import os
import socket
import struct
import threading

import pytest

from rig import layout
from rig.inside import ENTRIES, Connection, Refused, read_to_end
from rig.policies import PYTHON, READ_ONLY, allow, policy, rule
from rig.product import wait_until

HOST = "db.example.com"
DOOR = "host.openshell.internal"
TCP = {"binary": PYTHON, "protocol": "tcp"}


def greet(text):
    return lambda connection: connection.sendall(text)


def greeting(box, host, port, entry="connect"):
    """What the server said, or nothing if the connection was refused at any stage."""
    try:
        return read_to_end(box.stream(host, port, entry))
    except (Refused, PermissionError):
        return b""


def test_a_lookup_is_answered_inside_and_the_connect_denied_by_name(inside, origin, resolver):
    box = inside(allow(HOST, **TCP))
    address = box.resolve("secret.example.com")
    assert ipaddress.ip_address(address) in ipaddress.ip_network("198.18.0.0/15")
    assert box.resolve(HOST) != address
    with pytest.raises(PermissionError):
        box.connect(address, 443)
    (line,) = box.logs("DENIED")
    assert f"DENIED {PYTHON}(" in line and "-> secret.example.com:443 " in line
    assert (resolver.queries, origin.connections) == ([], 0)


def test_a_remembered_address_keeps_meaning_its_name(ultari, inside, tcp_server, resolver):
    port = tcp_server(layout.PUBLIC, handler=greet(b"public")).port
    tcp_server(layout.PRIVATE, port, greet(b"private"))
    box = inside(policy(db=rule(HOST, port, **TCP), nas=rule("nas.lan", port, **TCP)))
    db, nas = box.resolve(HOST), box.resolve("nas.lan")
    others = box.evaluate("[load('socket').gethostbyname(f'n{i}.example') for i in range(500)]")
    assert len({db, nas, *others}) == 502
    earlier = ("--add-endpoint", f"a.example.com:{port}", "--binary", PYTHON)
    ultari.call("policy", "update", box.name, *earlier, "--wait").ok()
    assert box.resolve("a.example.com") not in {db, nas, *others}
    assert box.resolve(HOST.upper()) == db
    assert greeting(box, db, port, "captured") == b"public"
    assert greeting(box, nas, port, "captured") == b"private"
    resolver.set(HOST, layout.PRIVATE)
    wait_until(lambda: greeting(box, db, port, "captured") == b"private", "the name to move")


@pytest.mark.parametrize("entry", ENTRIES)
def test_a_names_rule_does_not_cover_its_address(inside, tcp_server, entry):
    server = tcp_server(handler=greet(b"hello"))
    box = inside(allow(HOST, server.port, **TCP))
    assert greeting(box, HOST, server.port, entry) == b"hello"
    assert greeting(box, layout.PUBLIC, server.port, entry) == b""
    assert server.connections == 1


def test_the_machines_hosts_file_is_honoured(inside, origin, etc):
    etc("hosts", f"127.0.0.1 localhost\n{layout.PRIVATE} {HOST}\n")
    box = inside(allow(HOST, binary=PYTHON))
    assert [box.https(HOST, entry=entry).request().status for entry in ENTRIES] == [200, 200]
    assert {request.address for request in origin.requests} == {layout.PRIVATE}


def test_wildcards_cover_whole_labels(inside, origin):
    box = inside(allow("*.example.com", binary=PYTHON))
    assert box.https("A.Example.com").request().status == 200
    for host in ("example.com", "a.b.example.com", "a.example.com.example.org", "aexample.com"):
        assert box.refusal(host).refusal == (403, "policy_denied")


@pytest.mark.parametrize("pattern, fields, address, allowed", [
    (HOST, {}, layout.PRIVATE, True),
    ("*.example.com", {}, layout.PUBLIC, True),
    ("*.example.com", {}, layout.PRIVATE, False),
    ("*.example.com", {}, layout.OWN_PUBLIC, False),
    ("*.example.com", {"allowed_ips": [f"{layout.PRIVATE}/32"]}, layout.PRIVATE, True),
    (HOST, {"allowed_ips": [layout.PRIVATE]}, layout.PUBLIC, False),
])
def test_the_address_must_be_one_the_rule_reaches(
    inside, tcp_server, resolver, pattern, fields, address, allowed
):
    server = tcp_server(address, handler=greet(b"hello"))
    resolver.set(HOST, address)
    box = inside(allow(pattern, server.port, PYTHON, tls="skip", **fields))
    for entry in ENTRIES:
        assert greeting(box, HOST, server.port, entry) == (b"hello" if allowed else b"")
    assert server.connections == (2 if allowed else 0)
    assert bool(box.logs("engine:ssrf]")) != allowed


def test_control_plane_ports_are_closed_to_an_exact_name(inside, tcp_server):
    server = tcp_server(layout.PRIVATE, 6443)
    assert inside(allow("nas.lan", 6443, **TCP)).refusal("nas.lan", 6443).status == 403
    assert server.connections == 0


def test_two_rules_do_not_add_up_to_a_private_control_plane(inside, tcp_server, resolver):
    server = tcp_server(layout.PRIVATE, 6443)
    exact, public = rule("nas.lan", 6443, PYTHON), rule("nas.lan", 6443, PYTHON, public_only=True)
    reply = inside(policy(by_hand=exact, approved=public)).refusal("nas.lan", 6443)
    assert reply.refusal == (403, "ssrf_denied") and "control-plane" in reply.json["detail"]
    assert server.connections == 0


@pytest.mark.parametrize("answers", [
    ["127.0.0.1"], ["::1"], ["::ffff:127.0.0.1"], ["0.0.0.0"], [layout.PUBLIC, "127.0.0.1"]
], ids=" ".join)
def test_a_name_that_moves_to_loopback_is_refused(inside, tcp_server, resolver, answers):
    port = tcp_server(handler=greet(b"hello")).port
    mocks = [tcp_server(address, port) for address in ("127.0.0.1", "::1")]
    box = inside(allow(HOST, port, **TCP))
    assert greeting(box, HOST, port) == b"hello"
    assert len(resolver.queries) <= 2, "one lookup, A and AAAA, serves check and dial alike"
    resolver.set(HOST, *answers)
    wait_until(lambda: not greeting(box, HOST, port), "the new answer")
    assert greeting(box, HOST, port, "captured") == b""
    fresh = inside(allow(HOST, port, **TCP))  # the first may remember that there was no AAAA
    assert fresh.refusal(HOST, port).refusal == (403, "ssrf_denied")
    assert [mock.connections for mock in mocks] == [0, 0]


@pytest.mark.costly(but_on="bwrap")
@pytest.mark.drivers
def test_on_each_driver_a_name_is_checked_anew_when_it_moves(ultari, tcp_server, resolver):
    port = tcp_server(handler=greet(b"hello")).port
    mock = tcp_server("127.0.0.1", port)
    ultari.create(policy=allow(HOST, port, **TCP)).ok()
    code = f"import socket; print(socket.create_connection(({HOST!r}, {port})).recv(5).decode())"
    assert ultari.exec(PYTHON, "-c", code).ok() == "hello\n"
    resolver.set(HOST, "127.0.0.1")
    wait_until(lambda: ultari.exec(PYTHON, "-c", code).stdout != "hello\n", "the new answer")
    ultari.await_logs("loopback")
    assert mock.connections == 0


def test_a_name_with_control_bytes_is_refused_before_any_lookup(inside, origin, resolver):
    box = inside(allow("*.example.com", binary=PYTHON))
    for byte in ["\0", "\x1b[2J", "\t", "\r", "\x7f", "\xff", "%00", "/", "@", "\\"]:
        assert box.refusal(f"example.org{byte}.example.com").status in (400, 403)
        name, socks = f"example.org{byte}.example.com".encode("latin-1"), box.proxy().socket
        socks.sendall(b"\5\1\0" + b"\5\1\0\3%c%s\1\xbb" % (len(name), name))
        assert read_to_end(socks)[:4] in (b"\5\0\5\1", b"\5\0\5\2")
    assert (resolver.queries, origin.connections) == ([], 0)
    assert all(line.isprintable() for line in box.logs())


@pytest.mark.parametrize("door", [DOOR, "host.docker.internal", "host.containers.internal"])
def test_the_door_opens_one_port_of_the_hosts_loopback(inside, tcp_server, resolver, door):
    granted, other = (tcp_server("127.0.0.1", handler=greet(b"hello")) for _ in range(2))
    box = inside(allow(door, granted.port, **TCP))
    for entry in ENTRIES:
        assert greeting(box, door, granted.port, entry) == b"hello"
        assert greeting(box, door, other.port, entry) == b""
    with pytest.raises(ConnectionRefusedError):
        box.connect("127.0.0.1", granted.port)
    assert (other.connections, resolver.queries) == (0, [])


@pytest.mark.costly(but_on="bwrap")
@pytest.mark.drivers
def test_on_each_driver_the_door_opens_that_port_alone(ultari, tcp_server):
    granted, other = (tcp_server("127.0.0.1", handler=greet(b"hello")) for _ in range(2))
    code = f"""
        from socket import create_connection, socket
        print(create_connection(({DOOR!r}, {granted.port})).recv(5).decode())
        print(socket().connect_ex(({DOOR!r}, {other.port})))
        print(socket().connect_ex(("127.0.0.1", {granted.port})))"""
    output = ultari.python(code, policy=allow(DOOR, granted.port, **TCP)).ok()
    assert output.split() == ["hello", str(errno.EACCES), str(errno.ECONNREFUSED)]
    assert (granted.connections, other.connections) == (1, 0)


@pytest.mark.parametrize("loopback", ["127.0.0.1", "::1"])
def test_a_local_model_is_inspected_behind_the_door(ultari, origin, loopback):
    port = origin.listen(loopback)
    url = f"http://{DOOR}:{port}/api/tags"
    ultari.sh(f"curl {url}; curl -X DELETE {url}", policy=allow(DOOR, port, **READ_ONLY)).ok()
    assert origin.seen == [f"GET {DOOR}:{port}/api/tags"]


def test_a_wildcard_does_not_open_the_door(inside, tcp_server):
    mock = tcp_server("127.0.0.1")
    box = inside(allow("*.openshell.internal", mock.port, PYTHON))
    assert box.refusal(DOOR, mock.port).status == 403
    assert mock.connections == 0


def test_a_rule_for_localhost_does_not_open_the_door(inside, tcp_server):
    mock = tcp_server("127.0.0.1")
    box = inside(allow("localhost", mock.port, PYTHON))
    assert box.refusal("localhost", mock.port).status == 403
    assert mock.connections == 0


@pytest.mark.parametrize("entry", ENTRIES)
@pytest.mark.parametrize("fields", [{"protocol": "tcp"}, {"tls": "skip"}, {}], ids=str)
def test_a_tunnel_carries_bytes_both_ways_and_half_closes(inside, tcp_server, entry, fields):
    server = tcp_server()
    stream = inside(allow(HOST, server.port, PYTHON, **fields)).stream(HOST, server.port, entry)
    content = b"\0" + os.urandom(5_000_000)
    sender = threading.Thread(
        target=lambda: (stream.sendall(content), stream.shutdown(socket.SHUT_WR))
    )
    sender.start()
    assert read_to_end(stream) == content
    sender.join()


@pytest.mark.parametrize("fields", [{"protocol": "tcp"}, {}], ids=str)
def test_a_server_may_speak_first(inside, tcp_server, fields):
    port = tcp_server(handler=greet(b"SSH-2.0-mock\r\n")).port
    box = inside(allow(HOST, port, PYTHON, **fields))
    assert [greeting(box, HOST, port, entry) for entry in ENTRIES] == [b"SSH-2.0-mock\r\n"] * 2


def test_bytes_sent_along_with_connect_are_not_lost(inside, tcp_server):
    port = tcp_server().port
    proxy = inside(allow(HOST, port, **TCP)).proxy()
    head = f"CONNECT {HOST}:{port} HTTP/1.1\r\nHost: {HOST}:{port}\r\n\r\n"
    proxy.socket.sendall(f"{head}early".encode())
    proxy.socket.shutdown(socket.SHUT_WR)
    assert proxy.read_to_end().endswith(b"\r\n\r\nearly")


def test_a_reset_upstream_resets_the_client(inside, tcp_server):
    def reset(connection):
        connection.recv(1)
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))

    port = tcp_server(handler=reset).port
    stream = inside(allow(HOST, port, **TCP)).stream(HOST, port)
    stream.sendall(b"x")
    with pytest.raises(ConnectionResetError):
        stream.recv(1)


def test_each_cause_of_failure_reads_differently(inside, origin, resolver):
    resolver.set("missing.example.com")
    resolver.set("inner.example.com", layout.PRIVATE)
    box = inside(policy(
        mine=rule("*.example.com", 80, PYTHON, **READ_ONLY),
        closed=rule(HOST, 81, PYTHON, **READ_ONLY),
        curls=rule("curl.example.org", 80),
    ))
    causes = [
        ("GET", "example.org", 403, "policy_denied", "engine:opa", "host"),
        ("GET", "curl.example.org", 403, "policy_denied", "engine:opa", "binar"),
        ("PUT", HOST, 403, "policy_denied", "engine:l7", "PUT /"),
        ("GET", "inner.example.com", 403, "ssrf_denied", "engine:ssrf", layout.PRIVATE),
        ("GET", "missing.example.com", 502, "upstream_unreachable", "NET:FAIL", "DNS"),
        ("GET", f"{HOST}:81", 502, "upstream_unreachable", "NET:FAIL", "refused"),
    ]
    for method, host, status, error, _, word in causes:
        reply = box.proxy(host).request(method, f"http://{host}/")
        assert reply.refusal == (status, error)
        assert word in reply.json["detail"] + reply.json.get("reason", "")
    failures = [line for line in box.logs() if "DENIED" in line or ":FAIL" in line]
    for line, (_, host, _, _, tag, word) in zip(failures, causes, strict=True):
        assert host in line and tag in line and word in line


def test_a_client_that_ignores_the_proxy_learns_of_an_upstream_failure(inside, resolver):
    box = inside(allow(HOST, 80, PYTHON, **READ_ONLY))
    reply = Connection(box.stream(HOST, 80, "captured"), HOST).request()
    assert reply.refusal == (502, "upstream_unreachable")
