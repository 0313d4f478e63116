"""Inspected HTTP behaves as a direct connection would, and ambiguous HTTP goes nowhere."""

import http.client
import os
import queue
import re
import ssl
import threading
from pathlib import Path

import pytest

from rig import layout
from rig.inside import Connection
from rig.policies import PYTHON, READ_ONLY, allow
from rig.product import TIMEOUT, wait_until
from rig.sanitized import memory_bound

HOST = "api.example.com"
FULL = {"protocol": "rest", "access": "full"}
MEGABYTE = 1_000_000


@pytest.fixture
def box(inside, origin):
    return inside(allow(HOST, binary=PYTHON, **FULL))


@pytest.mark.parametrize("version, header", [
    ("--http1.1", "Expect:100-continue"),
    ("--http1.1", "Transfer-Encoding:chunked"),
    ("--http2", "Expect:100-continue"),
    ("--http2", "Transfer-Encoding:chunked"),
])
def test_a_30_mb_upload_arrives_intact_in_flat_memory(ultari, origin, version, header):
    content = os.urandom(30 * MEGABYTE)
    (ultari.work / "prompt").write_bytes(content)
    peaks = []
    origin.route("/")(lambda request: (peaks.append(ultari.peak_memory()), request.reply()))
    url = f"https://{HOST}/"
    # A missing "100 Continue" hangs this test rather than costing curl its usual second.
    upload = ["-H", header, "--expect100-timeout", 1000, "--data-binary", "@prompt", url]
    flags = ["-fsS", version]
    ultari.run("curl", *flags, url, "--next", *flags, *upload, policy=allow(HOST, **FULL)).ok()
    assert origin.requests[1].body == content
    assert peaks[1] - peaks[0] < memory_bound(4 * MEGABYTE)


def test_a_denied_upload_still_gets_its_403(ultari, origin):
    (ultari.work / "prompt").write_bytes(bytes(10 * MEGABYTE))
    code = f"""
        import urllib.request
        urllib.request.urlopen("https://{HOST}/", open("prompt", "rb").read())"""
    result = ultari.python(code, policy=allow(HOST, binary=PYTHON, **READ_ONLY))
    assert "HTTP Error 403" in result.stderr
    assert origin.requests == []


def test_a_client_that_stops_reading_holds_the_server_back(ultari, box, origin):
    block, count, blocked = os.urandom(16_000), 4000, threading.Event()

    @origin.route("/large")
    def large(request):
        request.send_head(200, {"Content-Length": len(block) * count})
        for _ in range(count):
            if not request.can_send(within=0.1):
                blocked.set()
            request.send(block)

    connection = box.https(HOST)
    connection.request()
    before = ultari.peak_memory()
    connection.send_request("GET", "/large")
    assert blocked.wait(TIMEOUT / 3)
    assert connection.read_reply().body == block * count
    assert ultari.peak_memory() - before < memory_bound(4 * MEGABYTE)


@pytest.mark.parametrize("chunked", [True, False], ids=["chunked", "close-delimited"])
def test_each_server_sent_event_arrives_before_the_next_is_sent(box, origin, chunked):
    events = queue.Queue()

    @origin.route("/events")
    def stream(request):
        framing = {"Transfer-Encoding": "chunked"} if chunked else {"Connection": "close"}
        request.send_head(200, {"Content-Type": "text/event-stream"} | framing)
        send = request.send_chunk if chunked else request.send
        for event in iter(events.get, None):
            send(event)
        request.close()

    connection = box.https(HOST)
    connection.send_request("GET", "/events")
    response = connection.begin_reply()
    for number in range(20):
        event = b"data: %d\n\n" % number
        events.put(event)
        assert response.read(len(event)) == event
    events.put(None)


@pytest.mark.parametrize("reply", [
    pytest.param(b"Content-Length: 10\r\n\r\nhalf", id="length"),
    pytest.param(b"Transfer-Encoding: chunked\r\n\r\n4\r\nhalf\r\n", id="between-chunks"),
    pytest.param(b"Transfer-Encoding: chunked\r\n\r\na\r\nhalf", id="within-a-chunk"),
    pytest.param(b"Connection: close\r\n\r\nhalf", id="close-delimited"),
])
def test_losing_the_upstream_mid_body_is_an_error(box, origin, reply):
    started = threading.Event()

    @origin.route("/")
    def crash(request):
        request.send(b"HTTP/1.1 200 OK\r\n" + reply)
        started.wait(TIMEOUT)
        request.abort()

    connection = box.https(HOST)
    connection.send_request()
    response = connection.begin_reply()
    started.set()
    with pytest.raises((http.client.IncompleteRead, ssl.SSLError, ConnectionError)):
        response.read()


def test_losing_the_upstream_before_it_answers_is_a_502(box, origin):
    origin.route("/")(lambda request: request.abort())
    assert box.https(HOST).request().refusal == (502, "upstream_unreachable")


def test_a_post_lost_on_a_kept_connection_is_left_to_the_client_to_repeat(box, origin):
    origin.route("/crash")(lambda request: request.abort())
    connection = box.https(HOST)
    connection.request()
    with pytest.raises((ConnectionError, ssl.SSLError)):
        connection.request("POST", "/crash", body=b"x")
    assert origin.seen == [f"GET {HOST}/", f"POST {HOST}/crash"]


def test_replies_without_a_body_leave_the_connection_usable(box, origin):
    origin.route("/204")(lambda request: request.send_head(204, {}))
    origin.route("/304")(lambda request: request.send_head(304, {"Content-Length": 99}))
    origin.route("/chunked")(lambda request: request.start_chunks())
    connection = box.https(HOST)
    requests = [("HEAD", "/"), ("GET", "/204"), ("GET", "/304"), ("HEAD", "/chunked"), ("GET", "/")]
    replies = [connection.request(*request) for request in requests]
    assert [reply.status for reply in replies] == [200, 204, 304, 200, 200]
    assert replies[0].headers["Content-Length"] == str(len(f"HEAD {HOST}/"))
    assert replies[-1].body == f"GET {HOST}/".encode()


@pytest.mark.parametrize("head", [b"HTTP/1.0 200 OK", b"HTTP/1.1 200 OK\r\nConnection: close"])
def test_a_close_delimited_reply_ends_cleanly(box, origin, head):
    origin.route("/")(lambda request: (request.send(head + b"\r\n\r\nwhole"), request.close()))
    assert box.https(HOST).request().body == b"whole"


def test_a_client_of_http2_gets_those_replies_too(ultari, origin):
    origin.route("/204")(lambda request: request.send_head(204, {}))
    origin.route("/304")(lambda request: request.send_head(304, {"Content-Length": 99}))
    origin.route("/close")(lambda it: (it.send(b"HTTP/1.0 200 OK\r\n\r\nwhole"), it.close()))
    flags = ["-sS", "-o", "/dev/null", "-w", "%{http_version} %{http_code} %{size_download}\n"]
    command = [*flags, "-I", f"https://{HOST}/"]
    for path in ("204", "304", "close"):
        command += ["--next", *flags, f"https://{HOST}/{path}"]
    result = ultari.run("curl", *command, policy=allow(HOST, **FULL))
    assert (result.ok(), result.stderr) == ("2 200 0\n2 204 0\n2 304 0\n2 200 5\n", "")


def test_early_hints_do_not_take_the_place_of_the_reply(ultari, origin):
    origin.route("/")(lambda request: (request.send_head(103, {}), request.reply("a")))
    assert ultari.run("curl", f"https://{HOST}/[1-2]", policy=allow(HOST, **FULL)).ok() == "aa"


def test_an_http_1_0_client_is_served(ultari, origin):
    result = ultari.run("curl", "--http1.0", f"https://{HOST}/", policy=allow(HOST, **FULL))
    assert result.ok() == f"GET {HOST}/"


def test_headers_pass_unchanged(box, origin):
    origin.serve("/", headers={"Set-Cookie": "a=1", "set-cookie": "b=2"})
    sent = {"Authorization": "Bearer abc", "X-Mixed-CASE": "caf\xe9  x", "Cookie": "c" * 8000}
    reply = box.https(HOST).request("GET", "/", sent)
    assert origin.requests[0].headers.items() == [("Host", HOST), *sent.items()]
    assert reply.headers.get_all("Set-Cookie") == ["a=1", "b=2"]


def delayed_acks(netstat):
    names, values = (line.split() for line in netstat.splitlines() if line.startswith("TcpExt:"))
    return int(values[names.index("DelayedACKs")])


def test_small_requests_never_wait_for_a_delayed_ack(box, origin):
    """The stall is counted, not timed: it always ends with the kernel's delayed-ACK timer."""

    def stalls():
        tables = [Path(f"/proc/{pid}/net/netstat").read_text() for pid in ("self", 1)]
        return sum(map(delayed_acks, [*tables, box.evaluate("open('/proc/net/netstat').read()")]))

    @origin.route("/")
    def in_pieces(request):
        request.start_chunks()
        request.send_chunk(request.body)
        request.send_chunk(b"")

    connection, before = box.https(HOST), stalls()
    for _ in range(200):
        connection.send_request("POST", "/", {"Content-Length": 4})
        connection.socket.sendall(b"ping")
        assert connection.read_reply().body == b"ping"
    assert stalls() - before < 20
    assert origin.connections == 1


def test_upstream_connections_are_reused_and_replaced_when_stale(box, origin):
    for _ in range(5):
        connection = box.https(HOST)
        assert connection.request("GET", "/", {"Connection": "keep-alive"}).status == 200
        connection.socket.unwrap()
    assert origin.connections < 5
    origin.drop_connections()
    assert box.https(HOST).request().status == 200


def test_pipelined_requests_are_each_checked_and_answered_in_order(inside, origin):
    connection = inside(allow(HOST, binary=PYTHON, **READ_ONLY)).https(HOST)
    lines = ["GET /1", "GET /2", "DELETE /3", "GET /4"]
    pipeline = "".join(f"{line} HTTP/1.1\r\nHost: {HOST}\r\n\r\n" for line in lines)
    connection.socket.sendall(pipeline.encode())
    assert re.findall(rb"HTTP/1.1 (\d+)", connection.read_to_end()) == [b"200", b"200", b"403"]
    assert origin.seen == [f"GET {HOST}/1", f"GET {HOST}/2"]


def test_many_connections_at_once(ultari, origin):
    together = threading.Barrier(50)
    origin.route("/")(lambda request: (together.wait(TIMEOUT / 3), request.reply("x")))
    parallel = ["--parallel", "--parallel-immediate", "--parallel-max", 50]
    result = ultari.run("curl", *parallel, f"https://{HOST}/[1-100]", policy=allow(HOST, **FULL))
    assert result.ok() == "x" * 100


def test_the_origin_sees_the_path_that_policy_saw(box, origin):
    forwarded = {
        "/a/./b/../c": "/a/c",
        "//a//b/": "/a/b/",
        "/a/%2e%2E/b": "/b",
        "/a;version=2/b": "/a/b",
        "/a%20b/caf%C3%A9/100%25/%252e": None,
        "/@scope%2Fname": None,
        "/a?b=%2e%2E/../+c&&d": None,
    }
    connection = box.https(HOST)
    for target in forwarded:
        assert connection.request("GET", target).status == 200
    expected = [result or target for target, result in forwarded.items()]
    assert [request.target for request in origin.requests] == expected


def test_malformed_targets_are_refused(box, origin):
    for target in ["/../a", "/a%2F../b", "/%zz", "/%00", "/a#b", "/caf\xe9", "a", "/" + "a" * 5000]:
        assert box.https(HOST).request("GET", target).refusal == (400, "invalid_request_target")
    assert origin.requests == []


START = f"POST / HTTP/1.1\r\nHost: {HOST}\r\n"
AMBIGUOUS_HEADS = {
    "two lengths": START + "Content-Length: 1\r\nContent-Length: 2\r\n\r\nab",
    "a list of lengths": START + "Content-Length: 1, 2\r\n\r\nab",
    "a signed length": START + "Content-Length: +2\r\n\r\nab",
    "an overflowing length": START + f"Content-Length: {2**64 + 2}\r\n\r\nab",
    "length and chunks": START + "Content-Length: 5\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n",
    "an unknown coding": START + "Transfer-Encoding: chunked, other\r\n\r\n0\r\n\r\n",
    "chunks in 1.0": START.replace("1.1", "1.0") + "Transfer-Encoding: chunked\r\n\r\n0\r\n\r\n",
    "a space before the colon": START + "Content-Length : 2\r\n\r\nab",
    "a folded line": START + "X: a\r\n Content-Length: 2\r\n\r\nab",
    "a bare LF": START + "X: a\nContent-Length: 2\r\n\r\nab",
    "only bare LFs": START.replace("\r", "") + "\n",
    "a bare CR": START + "X: a\rContent-Length: 2\r\n\r\nab",
    "a NUL": START + "X: a\0b\r\n\r\n",
    "two hosts": START + "Host: example.com\r\n\r\n",
    "no host": "POST / HTTP/1.1\r\n\r\n",
    "a head over the limit": START + f"X: {'a' * 70000}\r\n\r\n",
    "another version": "GET / HTTP/2.0\r\n\r\n",
}


def test_ambiguous_heads_are_refused_and_nothing_is_forwarded(inside, tcp_server):
    upstream = tcp_server(layout.PUBLIC, 80)
    box = inside(allow(HOST, 80, PYTHON, **FULL))
    for fault, text in AMBIGUOUS_HEADS.items():
        connection = Connection(box.stream(HOST, 80), HOST)
        connection.socket.sendall(text.encode())
        assert re.match(rb"HTTP/1.1 (4\d\d|50[15]) ", connection.read_to_end()), fault
    assert upstream.received == b""


@pytest.mark.parametrize("chunk", ["2\nab", "2\r\nabc", "0x2\r\nab", "2;a\n\r\nab"])
def test_ambiguous_chunks_never_complete_a_request(box, origin, chunk):
    connection = box.https(HOST)
    text = f"{START}Transfer-Encoding: chunked\r\n\r\n{chunk}\r\n0\r\n\r\n"
    connection.socket.sendall(text.encode())
    assert not connection.read_to_end().startswith(b"HTTP/1.1 200")
    assert not any(request.complete for request in origin.requests)


def test_an_ambiguous_reply_is_a_502(box, origin):
    reply = b"HTTP/1.1 200 OK\r\nContent-Length: 1\r\nContent-Length: 2\r\n\r\nab"
    origin.route("/")(lambda request: request.send(reply))
    assert box.https(HOST).request().status == 502


def test_an_upgrade_cannot_end_inspection(inside, origin):
    box = inside(allow(HOST, binary=PYTHON, **READ_ONLY))
    reply = box.https(HOST).request("GET", "/", {"Connection": "Upgrade", "Upgrade": "other"})
    assert reply.refusal == (403, "unsupported_l7_protocol")
    connection = box.https(HOST)
    assert connection.request("GET", "/", {"Connection": "Upgrade", "Upgrade": "h2c"}).status == 200
    assert connection.request("DELETE").status == 403
    assert [request.headers["Upgrade"] for request in origin.requests] == [None]


def test_a_client_that_leaves_releases_the_upstream(box, origin):
    released = []

    @origin.route("/")
    def wait_for_the_end(request):
        request.start_chunks()
        try:
            request.reader.read()
        finally:
            released.append(True)

    connection = box.https(HOST)
    connection.send_request()
    connection.begin_reply().close()
    connection.socket.close()
    wait_until(lambda: released, "the upstream connection to close")
