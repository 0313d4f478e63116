"""WebSockets between Node's `ws` as client and as server."""

import json

import pytest

from rig import keys, websocket
from rig.policies import allow, program
from rig.product import wait_until

pytestmark = pytest.mark.slow

HOST = keys.HOST
COMPRESSION = pytest.mark.parametrize("deflate", [False, True], ids=["plain", "deflate"])


@pytest.fixture
def server(ultari, authority, resolver):
    return websocket.start_server(ultari, authority.issue(HOST))


def rules(*matchers, **endpoint):
    if matchers:
        endpoint["rules"] = [{"allow": matcher} for matcher in matchers]
    return allow(HOST, binary=program("node"), **{"protocol": "websocket"} | endpoint)


def connect(ultari, policy, path="/chat", deflate=True, **how):
    compression = deflate and {"threshold": 0}
    client = websocket.start_client(
        ultari, f"wss://{HOST}{path}", policy, perMessageDeflate=compression, **how
    )
    assert client.next() == {"open": "permessage-deflate" if deflate else ""}
    return client


def replace_policy(ultari, policy):
    path = ultari.policy_file(websocket.with_peer(policy))
    ultari.call("policy", "set", ultari.name, "--policy", path, "--wait").ok()


@COMPRESSION
def test_messages_of_every_kind_and_size_pass(ultari, server, deflate):
    client = connect(ultari, rules(access="read-write"), "/quiet", deflate)
    for text in "", "울타리" * 50, "again " * 20000, "x" * (4 << 20):
        assert client.ask(text) == {"text": text}
    assert client.ask("b" * 5_000_000, binary=True) == {"binary": "b" * 5_000_000}
    client.send("frag", fin=False)
    assert client.ask(ping="between") == {"pong": "between"}
    assert client.ask("ment") == {"text": "fragment"}
    assert client.ask("x" * ((4 << 20) + 1))["close"] == 1009
    assert len(ultari.logs("HTTP:WEBSOCKET_TEXT [INFO] ALLOWED")) == 1
    assert "engine:l7-websocket" in ultari.logs("HTTP:GET [INFO] ALLOWED")[0]


def test_read_only_opens_but_sends_no_text(ultari, server):
    closed = connect(ultari, rules(access="read-only")).ask("private words")
    assert closed == {"close": 1008, "reason": "WEBSOCKET_TEXT /chat not permitted by policy"}
    assert server.end() == []
    assert ultari.await_logs("DENIED") and not ultari.logs("private words")


@pytest.mark.parametrize(
    "endpoint, opens",
    [
        ({"rules": [{"allow": {"method": "*", "path": "/other"}}]}, False),
        ({"access": "read-only", "enforcement": "audit"}, True),
        ({"protocol": "rest", "access": "read-only"}, False),
        ({"protocol": "rest", "access": "read-write"}, True),
        ({"protocol": "graphql", "access": "full"}, False),
    ],
)
def test_the_upgrade_is_judged(ultari, server, endpoint, opens):
    client = websocket.start_client(ultari, f"wss://{HOST}/chat", rules(**endpoint))
    if opens:
        assert "open" in client.next() and client.ask("hi") == {"text": "hi"}
    else:
        assert client.next() == {"error": "Unexpected server response: 403"}


def test_a_reload_closes_only_what_lost_permission(ultari, server):
    client = connect(ultari, rules(access="full"))
    assert client.ask("one") == {"text": "one"}
    replace_policy(ultari, rules({"method": "*", "path": "/chat"}))
    assert client.ask("two") == {"text": "two"}
    replace_policy(ultari, rules(access="read-only"))
    assert client.next()["close"] == 1008


def test_a_denied_upgrade_and_message_wait_for_their_drafts(ultari, server):
    ultari.call("settings", "set", "--global", "--yes", "--key=hold_denials", "--value=on").ok()
    policy = rules({"method": "*", "path": "/other"})
    client = websocket.start_client(ultari, f"wss://{HOST}/chat", policy)

    def approve(method):
        pending = ("rule", "get", ultari.name, "--status", "pending")
        wait_until(lambda: f"{method} /chat" in ultari.call(*pending).stdout, "the draft")
        output = ultari.call("rule", "approve-all", ultari.name, "--include-security-flagged")
        assert "1 chunk(s) approved" in output.ok(), output.stderr

    approve("GET")
    assert "open" in client.next()
    client.send("held")
    approve("WEBSOCKET_TEXT")
    assert client.next() == {"text": "held"}


def connect_with_key(ultari, deflate=True, **endpoint):
    document = keys.profile(endpoint={"protocol": "websocket"} | endpoint)
    keys.provide(ultari, document=document | {"binaries": [program("node")]})
    client = connect(ultari, {}, deflate=deflate, flags=keys.ATTACHED)
    return client, ultari.exec("printenv", "KEY").ok().strip()


@COMPRESSION
def test_a_key_goes_up_on_opt_in_and_never_comes_down(ultari, server, deflate):
    client, placeholder = connect_with_key(ultari, deflate, websocket_credential_rewrite=True)
    text = json.dumps({"token": placeholder})
    client.send(text[:30], fin=False)
    assert client.ask(text[30:]) == {"text": text}
    assert server.next() == {"text": json.dumps({"token": keys.KEY})}
    client.send("leak")
    assert [client.next() for _ in range(4)] == [
        {"ping": ""},
        {"text": f"<{placeholder}>"},
        {"binary": placeholder},
        {"close": 4000, "reason": ""},
    ]


@pytest.mark.parametrize("binary", [False, True])
def test_without_opt_in_a_placeholder_or_binary_is_refused(ultari, server, binary):
    client, placeholder = connect_with_key(ultari)
    assert client.ask("hello") == {"text": "hello"}
    assert client.ask(placeholder, binary=binary)["close"] == 1008
    assert server.end() == [{"text": "hello"}]


def test_detaching_the_provider_closes_its_socket(ultari, server):
    client, _ = connect_with_key(ultari)
    ultari.call("sandbox", "provider", "detach", ultari.name, "acme").ok()
    assert client.next()["close"] == 1008


UPGRADE = {"method": "GET", "path": "/chat"}
NEWS = {"operation_type": "subscription", "fields": ["news"]}


def subscribe(query, kind="subscribe"):
    return json.dumps({"id": "1", "type": kind, "payload": {"query": query}})


def test_graphql_is_judged_by_operation_and_again_on_reload(ultari, server):
    client = connect(ultari, rules(UPGRADE, NEWS))
    for text in '{"type":"connection_init"}', subscribe("subscription { a: news }"):
        assert client.ask(text) == {"text": text}
    replace_policy(ultari, rules(UPGRADE, NEWS, {"operation_type": "query"}))
    assert "text" in client.ask(subscribe("{ me }", "start"))
    replace_policy(ultari, rules(UPGRADE, {"operation_type": "query"}))
    assert client.next()["close"] == 1008


@pytest.mark.parametrize(
    "text, binary",
    [
        (subscribe("mutation { news }"), False),
        (subscribe("subscription { news }"), True),
        ('{"type":"ping","type":"subscribe","payload":{"query":"mutation { a }"}}', False),
        (subscribe("mutation { a }", "execute"), False),
    ],
)
def test_other_graphql_is_refused(ultari, server, text, binary):
    assert connect(ultari, rules(UPGRADE, NEWS)).ask(text, binary=binary)["close"] == 1008
    assert server.end() == []


def test_a_wider_endpoints_graphql_deny_rule_holds(ultari, server):
    policy = rules(access="full", deny_rules=[{"operation_type": "mutation"}])
    endpoints = policy["network_policies"]["test"]["endpoints"]
    endpoints.append({**endpoints[0], "path": "/chat"})
    del endpoints[1]["deny_rules"]
    assert connect(ultari, policy).ask(subscribe("mutation { a }"))["close"] == 1008


def test_rest_rules_open_no_socket_at_another_spelling_of_its_path(ultari, server):
    policy = rules(access="read-only", path="/chat")
    wide = {"host": HOST, "port": 443, "protocol": "rest", "access": "full"}
    policy["network_policies"]["test"]["endpoints"].append(wide)
    client = websocket.start_client(ultari, f"wss://{HOST}/chat/", policy)
    assert client.next() == {"error": "Unexpected server response: 403"}


def test_middleware_sees_text(ultari, server):
    redact = {"middleware": "openshell/regex", "endpoints": {"include": [HOST]}}
    policy = allow(HOST, binary=program("node")) | {"network_middlewares": {"redact": redact}}
    client = connect(ultari, policy)
    assert client.ask("a sk-0123456789abcdefgh b") == {"text": "a [REDACTED] b"}
    assert client.ask("sk-0123456789abcdefgh", binary=True)["close"] == 1008


def test_lua_middleware_keeps_the_order_and_says_why_it_denies(ultari, server):
    script = """return { request = function(ctx)
        if ctx.request.body == "bad" then return { deny = "bad_word" } end
        return { body = ctx.request.body .. "!" }
    end }"""
    entry = {"middleware": "ultari/lua", "config": {"script": script}}
    guard = {"guard": entry | {"endpoints": {"include": [HOST]}}}
    client = connect(ultari, rules(access="full") | {"network_middlewares": guard})
    for word in "abc":
        client.send(word)
    for word in "abc":
        assert client.next() == {"text": f"{word}!"}
    assert client.ask("bad") == {"close": 1008, "reason": "middleware 'guard' denied it: bad_word"}
