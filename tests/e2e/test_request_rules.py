"""Each request is checked against the rules, by whichever way it reached the proxy."""

import time

import pytest

from rig.inside import ENTRIES, Connection
from rig.policies import CURL, PYTHON, READ_ONLY, allow, policy, rule

HOST = "api.example.com"
METHODS = ["GET", "HEAD", "OPTIONS", "POST", "PUT", "PATCH", "DELETE"]


def rest(**fields):
    return rule(HOST, binary=PYTHON, protocol="rest", **fields)


def allowing(*matchers):
    return [{"allow": matcher} for matcher in matchers]


def check(box, origin, allowed, denied):
    """Sends each "METHOD target"; exactly the allowed ones may reach the origin."""
    statuses = {line: box.https(HOST).request(*line.split()).status for line in allowed + denied}
    assert statuses == dict.fromkeys(allowed, 200) | dict.fromkeys(denied, 403)
    assert [f"{request.method} {request.target}" for request in origin.requests] == allowed


@pytest.mark.parametrize("access, count", [("read-only", 3), ("read-write", 6), ("full", 7)])
def test_access_levels(inside, origin, access, count):
    requests = [f"{method} /" for method in METHODS]
    check(inside(policy(api=rest(access=access))), origin, requests[:count], requests[count:])


def test_rules_match_method_and_path(inside, origin):
    rules = allowing(
        {"method": "GET", "path": "/repos/**"}, {"method": "POST", "path": "/repos/*/issues"}
    )
    allowed = ["GET /repos/a/b", "HEAD /repos/a", "POST /repos/a/issues"]
    denied = ["GET /repos", "GET /user", "POST /repos/a/b/issues", "PUT /repos/a/issues"]
    check(inside(policy(api=rest(rules=rules))), origin, allowed, denied)


def test_rules_match_every_value_of_a_query_key(inside, origin):
    rules = allowing({"method": "GET", "path": "/find", "query": {"in": {"any": ["a*", "b c"]}}})
    allowed = ["GET /find?in=art&page=2", "GET /find?in=b+c", "GET /find?%69n=b%20c&in=a"]
    denied = ["GET /find", "GET /find?in=z", "GET /find?in=art&in=z", "GET /find?in=a&%69n=z"]
    check(inside(policy(api=rest(rules=rules))), origin, allowed, denied)


def test_a_query_key_in_another_case_counts_only_against_a_request(inside, origin):
    rules = allowing({"method": "GET", "path": "/", "query": {"role": "user"}})
    box = inside(policy(api=rest(rules=rules, deny_rules=[{"query": {"force": "1"}}])))
    denied = ["GET /?ROLE=admin&role=user", "GET /?ROLE=user", "GET /?role=user&Force=1"]
    check(box, origin, ["GET /?Role=user&role=user&Force=0"], denied)


def test_a_deny_rule_beats_another_rules_allow(inside, origin):
    secrets = [{"method": "GET", "path": "/secrets/**"}]
    box = inside(policy(a=rest(access="full"), b=rest(access="read-only", deny_rules=secrets)))
    denied = ["GET /secrets/key", "HEAD /secrets/key", "GET /%73ecrets/key", "GET //secrets/key"]
    denied += ["GET /x/../secrets/key", "GET /secrets;a=b/key", "GET /x/%2e%2e/secrets/key"]
    check(box, origin, ["GET /public", "PUT /secrets/key"], denied)
    reply = box.https(HOST).request("GET", "/secrets/key")
    assert reply.json["detail"] == "GET /secrets/key blocked by deny rule"


def test_a_method_named_in_a_header_or_the_query_needs_permission_too(inside, origin):
    box = inside(policy(api=rest(access="read-write")))
    denied = ["GET /?_method=DELETE", "POST /?a=%zz&%5Fmethod=delete"]
    check(box, origin, ["POST /?_method=PUT", "GET /?method=DELETE"], denied)
    for name in ("X-HTTP-Method-Override", "x-http-method", "X_Method_Override"):
        reply = box.https(HOST).request("POST", "/a", {name: "GET, DELETE"})
        assert (reply.status, reply.json["rule"]) == (403, "DELETE /a")
        assert box.https(HOST).request("POST", "/a", {name: "PATCH"}).status == 200
    many = box.https(HOST).request("POST", "/a", {"X-HTTP-Method": "PUT," * 5})
    assert many.refusal == (400, "invalid_request")


def test_another_binarys_rules_lend_nothing(inside, origin):
    others = rule(HOST, binary=CURL, protocol="rest", access="full")
    check(inside(policy(a=others, b=rest(access="read-only"))), origin, ["GET /"], ["POST /"])


def test_a_bare_endpoint_beside_an_inspected_one_adds_no_requests(inside, origin):
    box = inside(policy(a=rule(HOST, binary=PYTHON), b=rest(access="read-only")))
    check(box, origin, ["GET /"], ["POST /"])


def test_path_selectors_choose_the_endpoint(inside, origin):
    reading, writing = rest(path="/v1/**", access="read-only"), rest(path="/v2/**", access="full")
    box = inside(policy(reading=reading, writing=writing))
    check(box, origin, ["GET /v1/a", "POST /v2/a"], ["POST /v1/a", "GET /v3/a"])


def test_limited_access_without_a_protocol_is_enforced(inside, origin):
    check(inside(allow(HOST, binary=PYTHON, access="read-only")), origin, ["GET /"], ["POST /"])


def test_an_endpoint_without_request_rules_passes_any_request(inside, origin):
    check(inside(allow(HOST, binary=PYTHON)), origin, ["DELETE /", "PROPFIND /a"], [])


def test_a_path_that_no_rule_judges_is_not_rewritten(inside, origin):
    requests = ["GET /web/2020/https://example.com/", "DELETE /report;old"]
    check(inside(allow(HOST, binary=PYTHON)), origin, requests, [])


def test_audit_forwards_and_says_so(inside, origin):
    box = inside(policy(api=rest(access="read-only", enforcement="audit")))
    check(box, origin, ["GET /", "POST /"], [])
    (line,) = box.logs("AUDIT")
    assert line.startswith("HTTP:POST") and "[policy:api engine:l7]" in line


def test_an_encoded_slash_needs_both_readings_allowed(inside, origin):
    rules = allowing({"method": "GET", "path": "/open/**"}, {"method": "GET", "path": "/one/*"})
    box = inside(policy(api=rest(rules=rules)))
    check(box, origin, ["GET /open/a%2Fb"], ["GET /one/a%2Fb"])


@pytest.mark.parametrize("entry", ENTRIES)
def test_each_request_on_a_connection_is_checked(inside, origin, entry):
    connection = inside(policy(api=rest(access="read-only"))).https(HOST, entry=entry)
    assert connection.request("GET").status == 200
    assert connection.request("DELETE").refusal == (403, "policy_denied")
    assert connection.read_to_end() == b""
    assert origin.seen == [f"GET {HOST}/"]


@pytest.mark.parametrize("entry", ENTRIES)
def test_plain_http_is_checked(inside, origin, entry):
    box = inside(allow(HOST, 80, PYTHON, **READ_ONLY))
    connection = Connection(box.stream(HOST, 80, entry), HOST)
    assert connection.request("GET").status == 200
    assert connection.request("POST").refusal == (403, "policy_denied")
    assert origin.seen == [f"GET {HOST}/"]


@pytest.mark.parametrize("scheme, port", [("http", 80), ("https", 443)])
def test_absolute_form_is_checked(inside, origin, scheme, port):
    box = inside(allow(HOST, port, PYTHON, **READ_ONLY))
    headers = {"Proxy-Authorization": "Basic eDp5", "Proxy-Connection": "keep-alive"}
    assert box.proxy(HOST).request("GET", f"{scheme}://{HOST}/a?b", headers).status == 200
    assert box.proxy(HOST).request("POST", f"{scheme}://{HOST}/").refusal == (403, "policy_denied")
    (request,) = origin.requests
    assert (request.target, request.tls) == ("/a?b", scheme == "https")
    assert not [name for name in request.headers if name.lower().startswith("proxy-")]


def test_absolute_form_checks_each_requests_host(inside, origin):
    first, second = rule(HOST, 80, PYTHON), rule("nas.lan", 80, PYTHON)
    proxy = inside(policy(first=first, second=second)).proxy()
    statuses = [
        proxy.request("GET", f"http://{host}/", {"Host": host}).status
        for host in (HOST, "nas.lan", "example.com")
    ]
    assert statuses == [200, 200, 403]
    assert len({request.address for request in origin.requests}) == 2


def test_absolute_form_refuses_other_schemes(inside, origin):
    reply = inside(allow(HOST, 80, PYTHON)).proxy(HOST).request("GET", f"ftp://{HOST}:80/")
    assert reply.refusal == (400, "unsupported_proxy_scheme")


@pytest.mark.parametrize("fields", [{}, READ_ONLY], ids=["bare", "rest"])
@pytest.mark.parametrize("entry", ENTRIES)
def test_host_must_agree_with_the_tunnel(inside, origin, entry, fields):
    box = inside(allow(HOST, binary=PYTHON, **fields))
    for target, host in [("/", "example.com"), ("/", f"{HOST}:80"), ("https://example.com/", HOST)]:
        reply = box.https(HOST, entry=entry).request("GET", target, {"Host": host})
        assert reply.refusal == (403, "request_authority_mismatch")
    assert origin.requests == []
    assert box.https(HOST).request("GET", "/", {"Host": f"{HOST.upper()}:443"}).status == 200


@pytest.mark.parametrize("start", [b"GET /", b"G", b"\r\n\r\nGET /", b"\rGET /", b"GET\t/"])
def test_an_odd_or_slow_first_line_does_not_hide_the_host(inside, origin, start):
    connection = inside(allow(HOST, binary=PYTHON)).https(HOST)
    connection.socket.sendall(start)
    time.sleep(0.35)  # longer than bytes wait to be recognized on other ports
    connection.socket.sendall(b"ET /" * (start == b"G") + b" HTTP/1.1\r\nHost: example.com\r\n\r\n")
    assert connection.read_reply().status in (400, 403)
    assert origin.requests == []


def test_other_protocols_pass_a_bare_endpoint_but_not_an_inspected_one(inside, tcp_server):
    bare, inspected = tcp_server(), tcp_server()
    box = inside(policy(
        bare=rule(HOST, bare.port, PYTHON), rest=rule(HOST, inspected.port, PYTHON, **READ_ONLY)
    ))
    message = b"\x00\x01binary\r\n\r\n"
    stream = box.stream(HOST, bare.port)
    stream.sendall(message)
    assert stream.recv(100) == message
    connection = Connection(box.stream(HOST, inspected.port), HOST)
    connection.socket.sendall(message)
    connection.read_to_end()
    assert inspected.received == b""
    assert box.logs("DENIED")
