"""HTTP/2 on either side of the proxy, judged stream by stream."""

import hashlib
import json
import os
import ssl
import struct
from contextlib import ExitStack, closing, suppress

import pytest

from rig import http2, layout, network
from rig.advisor import Reviewer, configure
from rig.http2 import Client, NodeOrigin, frame
from rig.keys import ATTACHED, HOST, KEY, provide
from rig.policies import PYTHON, READ_ONLY, allow, program
from rig.product import wait_until
from rig.sanitized import memory_bound

URL = f"https://{HOST}"
FULL = {"protocol": "rest", "access": "full"}
VERSION = ("-sS", "-w", " from %{http_version}")


@pytest.fixture
def node(ultari, authority, resolver):
    return lambda mode="both": NodeOrigin(ultari, authority, HOST, mode)


@pytest.fixture
def connect(inside):
    """connect(**endpoint) gives a rig.http2.Client in a new sandbox, which is its `box`."""
    with ExitStack() as clients:

        def start(box=None, **endpoint):
            box = box or inside(allow(HOST, binary=PYTHON, **endpoint))
            client = clients.enter_context(closing(Client(box, HOST)))
            client.box = box
            return client

        yield start


@pytest.mark.parametrize("endpoint", [{}, READ_ONLY], ids=["host only", "inspected"])
@pytest.mark.parametrize(
    "flag, mode, expected",
    [
        ("--http2", "both", "2.0 from 2"),
        ("--http1.1", "both", "1.1 from 1.1"),
        ("--http1.1", "h2", "2.0 from 1.1"),
    ],
)
def test_each_side_has_its_own_version(ultari, node, endpoint, flag, mode, expected):
    origin = node(mode)
    command = ["curl", *VERSION, flag, f"{URL}/a", f"{URL}/b"]
    output = ultari.run(*command, policy=allow(HOST, **endpoint))
    assert output.ok() == f"GET /a over {expected}GET /b over {expected}"
    assert len({request["peer"] for request in origin.requests}) == 1


def test_a_slow_http1_client_reaches_a_server_that_has_only_http2(ultari, node):
    node("h2")
    code = f"""
        import http.client, time
        connection = http.client.HTTPSConnection("{HOST}")
        connection.connect()
        time.sleep(0.3)  # the server declines HTTP/1.1 meanwhile
        connection.request("GET", "/a")
        print(connection.getresponse().read().decode())
    """
    assert ultari.python(code, policy=allow(HOST, binary=PYTHON)).ok() == "GET /a over 2.0\n"


def test_an_http1_server_gets_an_ordinary_request(connect, origin):
    client = connect(**FULL)
    fields = [("cookie", "a=1"), ("x-some-name", "v"), ("cookie", "b=2"), ("host", HOST)]
    assert client.request("POST", "/a?b", fields).body == f"POST {HOST}/a?b".encode()
    assert dict(origin.requests[0].headers) == {
        "Host": HOST,
        "X-Some-Name": "v",
        "Cookie": "a=1; b=2",
        "Content-Length": "0",
    }
    stream = client.start("PUT", end=False)
    client.send(stream, b"0\r\n\r\nGET /hidden HTTP/1.1\r\n\r\n", end=True)
    assert client.finish(stream).status == 200
    assert [request.body[:3] for request in origin.requests] == [b"", b"0\r\n"]
    assert client.request("HEAD").body == b"" and origin.connections == 1


def test_a_denied_stream_leaves_the_others_alone(connect, node):
    origin, client = node(), connect(**READ_ONLY)
    waiting = client.start("GET", "/wait")
    client.until(waiting, lambda answer: answer.body)
    assert client.request("DELETE", "/a").refusal == (403, "policy_denied")
    assert client.request(authority="other.example.com").refusal[1] == "request_authority_mismatch"
    assert client.request("CONNECT", None, scheme=None).status == 400
    assert client.request(fields=[(f"x-{n}", "a" * 9000) for n in range(9)]).status == 431
    assert client.request("GET", "/b").status == 200
    assert client.answers[waiting].reset is None
    client.cancel(waiting)
    wait_until(lambda: origin.resets == ["/wait"], "the server to see the reset")
    assert [request["url"] for request in origin.requests] == ["/wait", "/b"]
    client.close()
    logs = "\n".join(client.box.logs())
    assert f"DENIED DELETE {URL}/a" in logs and f"ALLOWED GET {URL}/b" in logs
    assert logs.count("NET:OPEN [INFO] ALLOWED") == 1


@pytest.mark.parametrize("size", [1, 100_000, 20_000_000])
def test_curl_reads_a_denial_that_comes_during_its_upload(ultari, origin, size):
    (ultari.work / "body").write_bytes(bytes(size))
    script = f"curl -sS -T body {URL}/; echo; curl -sS --data-binary @body {URL}/"
    answers = ultari.sh(script, policy=allow(HOST, **READ_ONLY)).ok()
    assert answers.count('"policy_denied"') == 2 and not origin.requests


def test_a_client_may_send_everything_before_it_takes_a_denial(connect, origin):
    client = connect(**READ_ONLY)
    client.request()
    client.socket.sendall(frame(http2.SETTINGS, payload=struct.pack(">HI", 4, 0)))
    stream = client.start("PUT", end=False)
    client.upload(stream, bytes(1 << 20))
    client.socket.sendall(frame(http2.SETTINGS, payload=struct.pack(">HI", 4, 65535)))
    assert client.finish(stream).refusal == (403, "policy_denied")


def test_a_refused_connection_explains_itself(ultari, origin):
    script = f"curl -sS --noproxy '*' -w '%{{http_version}}' {URL}"
    origin.contexts[HOST] = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    answer = ultari.sh(script, policy=allow(HOST)).ok()
    assert "upstream_unreachable" in answer and answer.endswith("2")


def test_each_stream_to_a_name_that_does_not_resolve_is_told_so(ultari, resolver):
    url = "https://nowhere.example.com/"
    script = f"for i in 1 2 3; do curl -sS --noproxy '*' -w '%{{http_version}}\\n' {url}; done"
    answers = ultari.sh(script, policy=allow("nowhere.example.com")).ok()
    assert answers.count("upstream_unreachable") == 3 and answers.endswith("2\n")


SMUGGLING = {
    "a line in a value": {"fields": [("x", "a\r\nContent-Length: 5")]},
    "a line in a name": {"fields": [("x: a\r\ny", "b")]},
    "a colon in a name": {"fields": [("transfer-encoding: chunked", "")]},
    "a coding": {"fields": [("transfer-encoding", "chunked")]},
    "an upgrade": {"fields": [("connection", "upgrade"), ("upgrade", "h2c")]},
    "a length without a body": {"fields": [("content-length", "5")]},
    "two lengths": {"fields": [("content-length", "0"), ("content-length", "5")]},
    "another host": {"fields": [("host", "other.example.com")]},
    "a line in the method": {"method": "GET /x HTTP/1.1\r\nX:"},
    "a space in the path": {"path": "/ HTTP/1.1"},
    "a URL as the path": {"path": "http://other.example.com/", "scheme": "x"},
    "a line in the authority": {"authority": f"{HOST}\r\nX: a"},
    "extended CONNECT": {"method": "CONNECT", "protocol": "websocket"},
}


def test_nothing_ambiguous_is_translated(connect, origin):
    client = connect(**FULL)
    for fault, request in SMUGGLING.items():
        answer = client.request(**request)
        assert answer.reset is not None or answer.status == 400, fault
    assert not origin.requests and 8 not in client.settings
    for body in (b"a", b"abGET /hidden HTTP/1.1\r\n\r\n"):
        client = connect(client.box)
        stream = client.start("POST", fields=[("content-length", "2")], end=False)
        client.send(stream, body, end=True)
        while client.answers[stream].reset is None and client.read_frame():
            pass
        assert not client.answers[stream].blocks
    assert not any(request.complete for request in origin.requests)


def test_bodies_and_trailers_stream_both_ways(connect, node):
    node()
    client = connect(**FULL)
    stream = client.start("POST", "/echo", [("te", "trailers")], end=False)
    for sent in (b"a", b"ab", b"abc"):
        client.send(stream, sent[-1:])
        client.until(stream, lambda answer, sent=sent: answer.body == sent)
    client.socket.sendall(client.block(stream, [("x-sent", "yes")]))
    assert client.finish(stream).blocks[-1] == {"x-got": "yes"}


def test_large_bodies_take_no_memory(ultari, node):
    node()
    content = os.urandom(1 << 20) * 40
    (ultari.work / "big").write_bytes(content)
    script = f"""
        curl -fsS -T big {URL}/digest; echo
        curl -fsS -T - {URL}/digest <big; echo
        curl -fsS {URL}/blocks/640 | sha256sum; cat
    """
    process = ultari.start("sh", "-c", script, policy=allow(HOST, **FULL), stdin=-1)
    digests = [process.stdout.readline()[:64] for _ in range(3)]
    download = b"0123456789abcdef" * (640 << 12)
    assert digests == [hashlib.sha256(data).hexdigest() for data in (content, content, download)]
    assert ultari.peak_memory() < memory_bound(40 << 20)


def test_a_stalled_stream_holds_up_no_other(ultari, connect, node):
    node()
    client = connect(**FULL)
    assert client.request().status == 200
    before = ultari.peak_memory()
    stalled = [client.start("GET", "/blocks/100000") for _ in range(8)]
    for stream in stalled:
        client.until(stream, lambda answer: len(answer.body) == 65535)
    assert all(client.request().status == 200 for _ in range(50))
    assert ultari.peak_memory() - before < memory_bound(16 << 20)


def test_a_lost_server_is_never_a_clean_end(connect, node):
    node()
    answer = connect(**FULL).request("GET", "/reset/0")
    assert answer.reset == http2.INTERNAL_ERROR and not answer.ended


@pytest.mark.parametrize("ending", ["close", "abort"])
def test_a_body_that_ends_with_its_connection_is_whole_only_with_close_notify(
    connect, origin, ending
):
    @origin.route("/")
    def reply(request):
        request.send(b"HTTP/1.1 200 OK\r\nConnection: close\r\n\r\nhalf")
        getattr(request, ending)()

    answer = connect(**FULL).request()
    assert answer.ended == (ending == "close")
    assert answer.body == b"half" if answer.ended else answer.reset == http2.INTERNAL_ERROR


def test_refused_streams_and_goaway(connect, node):
    origin, client = node(), connect(**FULL)
    stream = client.start("POST", "/refuse/3", end=False)
    assert client.finish(stream).reset == http2.REFUSED_STREAM
    assert client.request("GET", "/refuse/3").body == b"at last"
    waiting = client.start("POST", "/echo", end=False)
    client.until(waiting, lambda answer: answer.blocks)
    assert client.request("GET", "/goaway").body == b"the last"
    assert client.request().status == 200
    client.send(waiting, b"still here", end=True)
    assert client.finish(waiting).body == b"still here"
    assert origin.requests[-1]["peer"] != origin.requests[-2]["peer"] and client.goaway is None


def test_an_upgrade_goes_over_http1_beside_http2(connect, node):
    node()
    client = connect()
    assert client.request().body.endswith(b"2.0")
    connection = client.box.https(HOST)
    connection.send_request("GET", "/", {"Connection": "Upgrade", "Upgrade": "other"})
    assert connection.read_to_end().endswith(b"switched")


def test_keys_are_swapped_and_scrubbed(ultari, node):
    origin = node()
    provide(ultari)
    script = f'echo $KEY; curl -fsS -H "X-Key: $KEY" {URL}/headers'
    placeholder, echo = ultari.sh(script, flags=ATTACHED).ok().split("\n")
    assert (origin.requests[0]["version"], origin.requests[0]["headers"]["x-key"]) == ("2.0", KEY)
    assert json.loads(echo)["x-key"] == placeholder


def test_a_reload_resets_only_streams_that_lost_permission(ultari, connect, node):
    node()
    client = connect(**FULL)
    kept, lost = client.start("GET", "/echo", end=False), client.start("POST", "/wait")
    client.until(kept, lambda answer: answer.blocks)
    client.until(lost, lambda answer: answer.body)
    assert client.request("PUT").status == 200
    narrower = ultari.policy_file(allow(HOST, binary=PYTHON, **READ_ONLY))
    ultari.call("policy", "set", ultari.name, "--policy", narrower, "--wait").ok()
    assert client.finish(lost).reset == http2.INTERNAL_ERROR
    assert client.request("PUT").status == 403
    client.send(kept, b"on", end=True)
    assert client.finish(kept).body == b"on"


def test_a_held_stream_waits_alone(ultari, connect, node):
    node()
    configure(ultari, hold_denials="true")
    client = connect(**READ_ONLY)
    held = client.start("POST", "/wanted")
    reviewer = Reviewer(ultari)
    chunk = reviewer.await_chunk()
    assert client.request().status == 200 and not client.answers[held].blocks
    reviewer.approve(chunk["id"])
    assert client.finish(held).body == b"POST /wanted over 2.0"


def resets(client):
    for _ in range(3000):
        stream, frames = client.head()
        yield frames + frame(http2.RST_STREAM, 0, stream, struct.pack(">I", http2.CANCEL))


def continuations(_client):
    yield frame(http2.HEADERS, 0, 1)
    yield from [frame(http2.CONTINUATION, 0, 1)] * 100


FLOODS = {
    "RST_STREAM": resets,
    "CONTINUATION": continuations,
    "PING": lambda _: [frame(http2.PING, payload=bytes(8))] * 100_000,
    "SETTINGS": lambda _: [frame(http2.SETTINGS)] * 100_000,
}


def test_a_flood_ends_its_own_connection(ultari, connect, origin):
    bystander = connect(**READ_ONLY)
    assert bystander.request().status == 200
    before = ultari.peak_memory()
    for name, flood in FLOODS.items():
        client = connect(bystander.box)
        with suppress(ConnectionError, ssl.SSLError):
            client.socket.sendall(b"".join(flood(client)))
            while client.read_frame():
                pass
        assert bystander.request().status == 200, name
    assert len(origin.requests) < 50 and ultari.peak_memory() - before < memory_bound(8 << 20)


def test_a_stream_past_the_limit_is_refused_alone(connect, origin):
    client = connect(**READ_ONLY)
    no_window = frame(http2.SETTINGS, payload=struct.pack(">HI", 4, 0))
    streams, frames = zip(*(client.head("DELETE") for _ in range(257)), strict=True)
    client.socket.sendall(no_window + b"".join(frames))
    assert client.finish(streams[256]).reset == http2.REFUSED_STREAM
    assert client.until(streams[255], lambda answer: answer.blocks).status == 403


def test_responses_that_nobody_takes_do_not_pile_up(connect, origin):
    bystander = connect(**READ_ONLY)
    no_window = frame(http2.SETTINGS, payload=struct.pack(">HI", 4, 0))
    for _ in range(8):
        client = connect(bystander.box)
        streams, frames = zip(*(client.head("DELETE") for _ in range(256)), strict=True)
        client.socket.sendall(no_window + b"".join(frames))
        assert client.until(streams[-1], lambda answer: answer.blocks).status == 403
    assert bystander.request().reset == http2.REFUSED_STREAM
    client.socket.sendall(frame(http2.SETTINGS, payload=struct.pack(">HI", 4, 65535)))
    assert client.finish(streams[0]).refusal == (403, "policy_denied")
    assert bystander.request().status == 200


@pytest.mark.parametrize("endpoint", [{}, READ_ONLY], ids=["host only", "inspected"])
def test_nghttp_in_the_clear(ultari, node, endpoint):
    node("clear")
    policy = allow(HOST, 80, program("nghttp"), **endpoint)
    assert ultari.run("nghttp", f"http://{HOST}/a", policy=policy).ok() == "GET /a over 2.0"
    other = ultari.run("nghttp", "-H", ":authority: b.test", f"http://{HOST}/", policy=policy)
    assert "request_authority_mismatch" in other.ok()


@pytest.mark.parametrize("server", ["node", "origin"])
def test_h2load(ultari, request, server):
    origin = request.getfixturevalue(server)
    origin = origin() if server == "node" else origin
    policy = allow(HOST, binary=program("h2load"), **READ_ONLY)
    report = ultari.run("h2load", "-n", 400, "-c", 1, "-m", 20, URL, policy=policy).ok()
    assert "400 succeeded" in report and "400 2xx" in report and "protocol: h2" in report
    if server == "node":
        assert len({request["peer"] for request in origin.requests}) == 1


NGINX = """
daemon off; pid nginx.pid; error_log stderr;
events {{}}
http {{
    client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .;
    scgi_temp_path .; uwsgi_temp_path .;
    log_format brief '$connection $server_protocol';
    access_log access.log brief;
    keepalive_requests 50;
    http2_max_concurrent_streams 8;
    server {{
        listen {address}:443 ssl http2;
        ssl_certificate {pem};
        ssl_certificate_key {pem};
        return 200 ok;
    }}
}}
"""


@pytest.mark.only_as("user")
def test_nginx_may_refuse_streams_and_retire_connections(ultari, authority, resolver):
    settings = NGINX.format(address=layout.PUBLIC, pem=authority.issue(HOST))
    (ultari.folder / "nginx.conf").write_text(settings)
    with network.bind(layout.PUBLIC, 443) as listener:
        listener.setblocking(False)
        command = [program("nginx"), "-e", "stderr", "-p", ultari.folder, "-c", "nginx.conf"]
        environment = ultari.environment | {"NGINX": f"{listener.fileno()};"}
        nginx = ultari.spawn(*command, env=environment, pass_fds=[listener.fileno()], stderr=None)
    policy = allow(HOST, binary=program("h2load"), **READ_ONLY)
    try:
        report = ultari.run("h2load", "-n", 400, "-m", 16, URL, policy=policy).ok()
    finally:
        nginx.terminate()  # its worker would outlive a kill
        assert nginx.wait() == 0
    assert ultari.logs("FAIL")[:1] == [] and " 400 2xx" in report
    served = (ultari.folder / "access.log").read_text().splitlines()
    assert {line.split()[1] for line in served} == {"HTTP/2.0"} and len(set(served)) >= 8
