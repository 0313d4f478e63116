"""`network_middlewares`."""

import gzip
import os
import signal

import pytest

from rig.bodies import HOST, allows, poster
from rig.census import Census
from rig.keys import ATTACHED, KEY, provide
from rig.policies import PYTHON, allow

SECRET = "sk-" + "a1_-" * 5
FAILED = (403, "middleware_failed")


def entry(name="openshell/regex", **fields):
    return {"middleware": name, "endpoints": {"include": ["*.example.com"]}} | fields


def lua(body, config=None, **fields):
    script = f"return {{ request = function(ctx)\nlocal r = ctx.request\n{body}\nend }}"
    return entry("ultari/lua", config={"script": script} | (config or {}), **fields)


def guarded(endpoint=None, **entries):
    return allow(HOST, binary=PYTHON, **endpoint or {}) | {"network_middlewares": entries}


def test_regex_redacts_plain_and_gzip_bodies(inside, origin):
    box = inside(guarded(keys=entry(config={"mode": "redact"})))
    post, zipped, clean = poster(box), {"Content-Encoding": "gzip"}, gzip.compress(b"nothing")
    assert post(f"{SECRET} sk-short {SECRET}").status == 200
    assert post(gzip.compress(SECRET.encode()), zipped).status == post(clean, zipped).status == 200
    assert post(method="GET").status == 200
    assert post(SECRET, {"Content-Encoding": "br"}).refusal == FAILED
    assert post(gzip.compress(bytes(5 << 20)), zipped).refusal == FAILED
    arrived = [(r.body, r.headers["Content-Encoding"]) for r in origin.requests]
    redacted = [(b"[REDACTED] sk-short [REDACTED]", None), (b"[REDACTED]", None)]
    assert arrived == [*redacted, (clean, "gzip"), (b"", None)]
    assert SECRET not in "".join(box.logs())


def test_exclude_wins_and_fail_open_streams(inside, origin):
    hosts = {"include": ["**"], "exclude": [HOST]}
    box = inside(guarded(a=entry(endpoints=hosts), b=entry(order=1, on_error="fail_open")))
    large = SECRET.encode() + bytes(5 << 20)
    assert poster(box)(large).status == 200 and origin.requests[0].body == large
    assert len(box.logs("openshell.middleware.failure")) == 1


def test_lua_inspects_rewrites_and_denies_in_order(inside, origin):
    second = lua(
        """if r.body:find(ctx.config.word) then return { deny = "has_word" } end
        return { body = r.body .. "2", headers = { ["x-seen"] = r.method .. r.path .. r.query,
                                                   ["x-private"] = false } }""",
        {"word": "secret"},
        order=2,
    )
    post = poster(inside(guarded(z=second, y=lua('return { body = r.body .. "1" }', order=1))))
    assert post(b"\xff\0", {"X-Private": "1"}, "/a?b=c").status == 200
    denied = post("a secret")
    assert denied.refusal == (403, "middleware_denied")
    assert (denied.json["middleware"], denied.json["reason_code"]) == ("z", "has_word")
    [request] = origin.requests
    assert (request.body, request.headers["X-Seen"]) == (b"\xff\x0012", "POST/ab=c")
    assert "X-Private" not in request.headers


@pytest.mark.parametrize("on_error", ["fail_closed", "fail_open"])
def test_on_error(inside, origin, on_error):
    script = """if r.path == "/raise" then error(r.body) end
        if r.path == "/typo" then return { denny = "x" } end
        if r.path == "/host" then return { headers = { a = "b", host = "x" } } end
        while true do end"""
    box = inside(guarded(m=lua(script, on_error=on_error)))
    for path in ("/raise", "/typo", "/host", "/spin"):
        reply = poster(box, path)("private")
        assert reply.status == 200 if on_error == "fail_open" else reply.refusal == FAILED
        assert b"private" not in reply.body
    assert all(r.body == b"private" and "a" not in r.headers for r in origin.requests)


def test_rules_judge_before_and_after(inside, origin):
    endpoint = {"protocol": "graphql", "rules": allows({"operation_type": "query"})}
    flip = lua('return { body = (r.body:gsub("mutation", "query"):gsub("query F", "mutation")) }')
    post = poster(inside(guarded(endpoint, m=flip)))
    statuses = [post({"query": q}).status for q in ("{a}", "mutation {a}", "query F {a}")]
    assert statuses == [200, 403, 403] and len(origin.requests) == 1


def test_lua_never_sees_a_key(ultari, origin):
    provide(ultari)
    spy = lua("""return { body = (r.headers["x-key"]:gsub(".", "%0 ")) }""")
    policy = {"version": 1, "network_middlewares": {"spy": spy}}
    script = f'curl -fso /dev/null -d x -H "X-Key: $KEY" https://{HOST}/ && printf %s "$KEY"'
    placeholder = ultari.sh(script, policy=policy, flags=ATTACHED).ok()
    [request] = origin.requests
    assert request.headers["X-Key"] == KEY
    assert request.body.decode().replace(" ", "") == placeholder != KEY


def test_lua_can_be_added_to_a_running_sandbox(ultari, inside, origin):
    box = inside(guarded())
    assert poster(box)("x").status == 200
    path = ultari.policy_file(guarded(m=lua("return false")))
    ultari.call("policy", "set", box.name, "--policy", path, "--wait").ok()
    assert poster(box)("x").refusal == (403, "middleware_denied")


@pytest.mark.parametrize("word", ["old", "new"])
def test_a_policy_that_arrives_during_a_call(ultari, inside, origin, word):
    """The call passes its request only if the policy still has that script."""

    def stamping(word, **endpoint):
        return guarded(endpoint, first=entry(), m=lua(f'return {{ body = "{word}" }}', order=1))

    census, box = Census(), inside(stamping("old"))
    connection, host = box.https(HOST), census.roles(None)["Lua host"].pid
    os.kill(host, signal.SIGSTOP)
    try:
        connection.send_request("POST", body=SECRET.encode())
        ultari.await_logs("middleware.rewrite")
        path = ultari.policy_file(stamping(word, access="read-write"))
        ultari.call("policy", "set", box.name, "--policy", path, "--wait").ok()
    finally:
        os.kill(host, signal.SIGCONT)
    if word == "old":
        assert connection.read_reply().status == 200 and origin.requests.pop().body == b"old"
    else:
        assert connection.read_reply().refusal == (403, "middleware_required")
    assert poster(box)("x").status == 200
    assert [request.body for request in origin.requests] == [word.encode()]


def test_what_cannot_be_read_does_not_pass_a_closed_middleware(inside, tcp_server):
    server = tcp_server()
    box = inside(guarded({"port": server.port}, m=entry()))
    stream = box.stream(HOST, server.port)
    stream.sendall(b"\0\1 not HTTP\n")
    with pytest.raises(ConnectionError):
        stream.recv(100)
    assert box.logs("openshell.middleware.traffic_uninspectable")


def test_an_external_service_is_refused_by_name(ultari):
    result = ultari.run("true", policy=guarded(m=entry("content-guard")))
    assert "cannot enforce the external middleware 'content-guard'" in result.stderr
