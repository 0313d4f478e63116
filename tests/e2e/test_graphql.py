"""`protocol: graphql`."""

import hashlib
import json
import re
from urllib.parse import urlencode

import pytest

from rig import layout
from rig.bodies import HOST, JSON, allows, chunked, poster
from rig.keys import ATTACHED, KEY, provide
from rig.policies import PYTHON, allow, policy, program, rule

DENIED, INVALID = (403, "policy_denied"), (400, "invalid_graphql_request")
READ = {"query": "{viewer}"}


def graphql(**fields):
    return allow(HOST, binary=PYTHON, protocol="graphql", **fields)


def test_operations_are_judged_by_their_real_root_fields(inside, origin):
    rules = allows({"operation_type": "query"}, {"operation_type": "mutation", "fields": ["add*"]})
    box = inside(graphql(rules=rules, deny_rules=[{"operation_type": "query", "fields": ["key"]}]))
    post = poster(box)
    two = "query A {viewer} mutation B {drop}"
    passing = [
        {"query": "{key: viewer {key}}"},
        {"query": "mutation {addStar addIssue}"},
        {"query": two, "operationName": "A"},
        [READ, READ],
    ]
    for body in [
        {"query": "{viewer: key}"},
        {"query": "mutation {addStar: drop}"},
        {"query": "mutation {addStar ...F} fragment F on M {... {...G}} fragment G on M {drop}"},
        {"query": two, "operationName": "B"},
        {"query": "subscription {viewer}"},
        [READ, {"query": "{key}"}, READ],
    ]:
        assert post(body).refusal == DENIED, body
    assert [post(body).status for body in passing] == [200] * len(passing)
    assert post(target="/?" + urlencode(READ), method="GET").status == 200
    assert post(target="/?query=mutation%7Bdrop%7D", method="GET").refusal == DENIED
    assert [json.loads(request.body) for request in origin.requests[:-1]] == passing
    assert any("DENIED" in line and "mutation B {drop}" in line for line in box.logs("l7-graphql"))


def test_a_wider_rest_endpoint_is_no_way_around(inside, origin):
    rules = policy(
        api=rule(HOST, binary=PYTHON, protocol="graphql", path="/graphql", access="read-only"),
        rest=rule(HOST, binary=PYTHON, protocol="rest", access="read-write"),
        login=rule(HOST, binary=PYTHON, protocol="rest", path="/graphql/login", access="full"),
    )
    post, drop = poster(inside(rules)), {"query": "mutation {drop}"}
    assert post(drop, target="/graphql").refusal == DENIED
    for path in ("/graphql/", "/GraphQL", "/graphql/x", "/graphql.json"):
        sent = [post(drop, target=path), post(target=f"{path}?{urlencode(drop)}", method="GET")]
        assert [reply.refusal for reply in sent] == [(403, "unsupported_l7_protocol")] * 2, path
    upgrade = {"Connection": "Upgrade", "Upgrade": "websocket", "Sec-WebSocket-Version": "13"}
    assert "may take this path" in post(b"", upgrade, "/graphql/", "GET").json["detail"]
    assert origin.requests == []
    assert post(target="/graphql/schema", method="GET").status == 200
    for path in ("/graphql/login", "/graphql-docs", "/other"):
        assert post(drop, target=path).status == 200


def test_what_servers_would_read_differently_is_refused(inside, origin):
    post = poster(inside(graphql(access="read-only")))
    for body in [
        '{"query": "{a}", "query": "mutation {b}"}',
        '{"query": "{a}", "qu\\u0065ry": "mutation {b}"}',
        {"query": "{a}", "Query": "mutation {b}"},
        {"query": "query A {a}", "operation_name": "B"},
        {"query": "query A {a} mutation B {b}"},
        {"query": "query A {a} mutation A {b}", "operationName": "A"},
        {"query": "{...F} fragment F on Q {a} fragment F on Q {b}"},
        {"query": "{a} #\u2028mutation {b}"},
        {"query": "{a" * 200 + "}" * 200},
        '{"query": "{a}"} {}',
        [],
        "",
    ]:
        assert post(body).refusal == INVALID, body
    for headers in [
        {"Content-Type": "application/x-www-form-urlencoded"},
        {"Content-Type": "application/json; charset=utf-7"},
        {"Content-Encoding": "gzip"},
    ]:
        assert post(READ, headers).refusal == INVALID, headers
    assert post(READ, target="/?query=mutation%7Bb%7D").refusal == INVALID
    for query in ("query=%7Ba%7D&query=x", "query=%7Ba%7D&x=1;query=x", "query=%7Ba%7D&query[]=x"):
        assert post(target=f"/?{query}", method="GET").refusal == INVALID, query
    assert post(READ, target="/?query=%7Ba%7D", method="GET").refusal == INVALID
    upgrade = {"Connection": "upgrade", "Upgrade": "websocket"}
    assert post(b"", upgrade, "/?query=%7Ba%7D", "GET").status == 403
    assert origin.requests == []


def test_persisted_queries_are_judged_by_the_registry(inside, origin):
    registry = {"r": {"operation_type": "query"}, "w": {"operation_type": "mutation"}}
    options = {"persisted_queries": "allow_registered", "graphql_persisted_queries": registry}
    post = poster(inside(graphql(access="read-only", **options)))

    def hashed(digest):
        return {"extensions": {"persistedQuery": {"version": 1, "sha256Hash": digest}}}

    own = hashlib.sha256(READ["query"].encode()).hexdigest()
    for body in (hashed("r"), {"documentId": "r"}, READ | hashed(own), READ | {"id": None}):
        assert post(body).status == 200, body
    for body in (hashed("w"), {"id": "other"}, READ | {"queryId": "w"}, READ | hashed("w")):
        assert post(body).refusal == DENIED, body
    query = urlencode({"extensions": json.dumps(hashed("r")["extensions"])})
    assert post(target=f"/?{query}", method="GET").status == 200


def test_expect_chunks_limits_and_keep_alive(inside, origin):
    box = inside(graphql(access="read-only", graphql_max_body_bytes=100))
    streamed = JSON | {"Transfer-Encoding": "chunked"}
    connection = box.https(HOST)
    connection.send_request("POST", "/", streamed | {"Expect": "100-continue"})
    assert connection.socket.recv(100) == b"HTTP/1.1 100 Continue\r\n\r\n"
    connection.socket.sendall(chunked(b'{"query"', b': "{a}"}'))
    assert connection.read_reply().status == 200
    assert connection.request("POST", "/", JSON, b'{"query": "mutation {a}"}').refusal == DENIED

    long = box.https(HOST)
    long.send_request("POST", "/", streamed)
    long.socket.sendall(chunked(b'{"query": "{a}"}', b" " * 100))
    assert long.read_reply().refusal == (413, "request_body_too_large")
    announced = box.https(HOST).request("POST", "/", JSON | {"Content-Length": 101})
    assert "graphql_max_body_bytes" in announced.json["detail"]
    assert [request.body for request in origin.requests] == [b'{"query": "{a}"}']
    assert "Expect" not in origin.requests[0].headers


def test_audit_forwards_and_logs(inside, origin):
    box = inside(graphql(access="read-only", enforcement="audit"))
    assert poster(box)([READ, {"query": "mutation {drop}"}]).status == 200
    assert "mutation {drop}" in box.logs("AUDIT")[0]


@pytest.mark.parametrize("version", ["--http1.1", "--http2"])
def test_keys_go_into_an_inspected_request(ultari, origin, version):
    endpoint = {"protocol": "graphql", "access": "read-only"}
    provide(ultari, endpoint=endpoint | {"request_body_credential_rewrite": True})
    script = f"""for type in query mutation; do
        curl {version} -so /dev/null -w "%{{http_code}} " https://{HOST}/ -H "X-Key: $KEY" \\
            --json '{{"query": "'$type' {{a}}", "variables": {{"key": "'$KEY'"}}}}'
    done"""
    assert ultari.sh(script, flags=ATTACHED).ok() == "200 403 "
    [request] = origin.requests
    assert request.headers["X-Key"] == json.loads(request.body)["variables"]["key"] == KEY


@pytest.mark.slow
def test_the_reader_agrees_with_graphql_js(ultari, inside, origin):
    judge = layout.CHECKOUT / "tests/e2e/rig/graphql_judge.js"
    cases = ultari.host(program("node"), judge, layout.CLIENTS).ok().splitlines()
    nothing = allows({"operation_type": "query", "operation_name": "Never"})
    box = inside(graphql(port=80, rules=nothing))
    agreed = refused = 0
    for case in map(json.loads, cases):
        connection = box.proxy(HOST)
        with connection.socket:
            body = json.dumps(case["request"]).encode()
            reply = connection.request("POST", f"http://{HOST}/", JSON, body)
        if reply.refusal == INVALID:
            assert case["damaged"] or not case["expected"], (case, reply.json)
            refused += bool(case["expected"])
            continue
        kind, name, fields = re.fullmatch(r"(\w+) (\w*) ?{(.*)}", reply.json["content"]).groups()
        assert {"type": kind, "name": name, "fields": sorted(fields.split())} == case["expected"]
        agreed += 1
    assert agreed > 500 and refused < agreed / 20, (agreed, refused)
