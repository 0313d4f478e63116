"""`protocol: mcp` and `protocol: json-rpc`."""

import json

import pytest

from rig import layout
from rig.advisor import Reviewer
from rig.bodies import HOST, allows, poster
from rig.policies import PYTHON, allow, allow_program, program
from rig.product import wait_until

DENIED, INVALID = (403, "policy_denied"), (400, "invalid_mcp_request")
META = {
    "io.modelcontextprotocol/protocolVersion": "2026-07-28",
    "io.modelcontextprotocol/clientCapabilities": {},
}
READING = {
    "protocol": "mcp",
    "mcp": {"allow_all_known_mcp_methods": True},
    "rules": allows({"tool": "read_*"}),
}


def call(method, **params):
    return {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}


def revision(name="2025-11-25"):
    return {"MCP-Protocol-Version": name}


def reading(*versions):
    options = READING["mcp"] | {"versions": list(versions)}
    return allow(HOST, binary=PYTHON, **READING | {"mcp": options})


READ, DELETE = call("tools/call", name="read_note"), call("tools/call", name="delete_note")


@pytest.mark.slow
def test_the_official_client_and_server(ultari):
    node, peer = program("node"), layout.CHECKOUT / "tests/e2e/rig/mcp_peer.js"
    server = ultari.spawn(node, peer, layout.CLIENTS, "server")
    port, door = int(server.stdout.readline()), "host.openshell.internal"
    (ultari.work / "peer.js").write_text(peer.read_text())
    command = (node, "peer.js", layout.CLIENTS, "client", f"http://{door}:{port}/mcp")
    policy = allow_program("node", door, port=port, **READING)
    seen = json.loads(ultari.run(*command, policy=policy).ok())
    assert seen["tools"] == ["read_note", "delete_note"]
    assert "policy_denied" in seen["results"][0] and seen["results"][1] == "ran read_note"
    assert server.stdout.readline() == "read_note\n"
    assert any("ALLOWED" in line for line in ultari.logs("tools/call read_note"))
    assert any("ALLOWED" in line and "l7-mcp" in line for line in ultari.logs("HTTP:GET"))


def test_revisions_and_batches(inside, origin):
    post = poster(inside(reading("2025-11-25")))
    assert post(call("initialize")).status == 200
    assert post({"jsonrpc": "2.0", "id": 1, "result": {}}, revision()).status == 200
    assert post(READ).refusal == (403, "mcp_protocol_version_not_allowed")
    assert post(READ, revision("1999-01-01")).refusal == (400, "unsupported_mcp_protocol_version")
    assert post([READ], revision()).refusal == INVALID
    assert post(call("acme/extension"), revision()).refusal == DENIED
    ending = post(headers=revision(), method="DELETE")
    assert (ending.status, ending.headers["Allow"]) == (405, "GET, POST")

    post = poster(inside(reading("2025-03-26")))
    assert post([READ] * 64).status == 200
    assert post([READ] * 65).refusal == post([call("initialize"), READ]).refusal == INVALID
    assert post([READ, DELETE]).refusal == DENIED
    assert len(origin.requests) == 3


def test_the_stateless_revision_repeats_its_body_in_headers(inside, origin):
    post = poster(inside(reading("2026-07-28")))
    body = call("tools/call", name="read_note", _meta=META)
    headers = revision("2026-07-28") | {"Mcp-Method": "tools/call", "Mcp-Name": "read_note"}
    assert post(body, headers).status == 200
    assert post(body, headers | {"Mcp-Name": "=?base64?cmVhZF9ub3Rl?="}).status == 200
    assert post(body, headers | {"Mcp-Name": "delete_note"}).refusal == INVALID
    assert post(body, revision("2026-07-28")).refusal == post(READ, headers).refusal == INVALID
    stream = post(headers=headers, method="GET")
    assert (stream.status, stream.headers["Allow"]) == (405, "POST")
    assert len(origin.requests) == 2


def test_a_probe_for_an_unlisted_revision_lets_the_client_fall_back(inside, origin):
    post = poster(inside(reading("2025-11-25")))
    headers = revision("2026-07-28") | {"Mcp-Method": "server/discover"}
    probe = post(call("server/discover", _meta=META), headers)
    assert probe.refusal == (400, "mcp_protocol_version_not_allowed") and not origin.requests
    assert post(call("initialize")).status == 200


def test_what_two_parsers_would_read_differently_is_refused(inside, origin):
    post = poster(inside(reading("2025-11-25")))
    text = json.dumps(READ)
    for body in [
        text.replace('"name"', '"name": "delete_note", "name"'),
        text.replace('"name"', '"arguments": [{"a": 1, "a": 2}], "name"'),
        call("tools/call", name="read_note", Name="delete_note"),
        READ | {"param\u017f": DELETE["params"]},
        READ | {"params\0": DELETE["params"]},
        READ | {"result": {}},
        READ | {"jsonrpc": "1.0"},
        call("tools/call", name=["read_note"]),
        call("tools/call", name="read_/../delete"),
        call("tools/call\0"),
        "\ufeff" + text,
        text + json.dumps(DELETE),
        text.encode("utf-16"),
        "[" * 30000 + "]" * 30000,
    ]:
        assert post(body, revision()).refusal == INVALID, body
    assert origin.requests == []
    free = call("tools/call", name="read_note", arguments={"a": 1, "A": 2, "é": 3})
    assert post(free, revision()).status == 200


def test_json_rpc(inside, origin):
    rules = {"rules": allows({"method": "*"}), "deny_rules": [{"method": "send"}]}
    box = inside(allow(HOST, binary=PYTHON, protocol="json-rpc", **rules))
    post = poster(box)
    assert post(call("balance")).status == post([call("a"), call("b")]).status == 200
    for body in (call("send"), [call("a"), call("send")], {"jsonrpc": "2.0", "result": 1}):
        assert post(body).refusal == DENIED, body
    invalid = (400, "invalid_jsonrpc_request")
    assert post(call("a") | {"Method": "send"}).refusal == post(call("send ")).refusal == invalid
    assert post(method="GET").refusal == invalid
    assert len(origin.requests) == 2
    assert len(box.logs("engine:l7-jsonrpc")) == 8


def test_a_denied_tool_makes_a_draft_for_that_tool_alone(ultari, inside, origin):
    box = inside(reading("2025-11-25"))
    post = poster(box)
    assert post(DELETE, revision()).refusal == DENIED
    [chunk] = wait_until(Reviewer(ultari, box.name).chunks, "a draft")
    shown = ultari.call("rule", "get", box.name).ok()
    assert "delete_note" in next(line for line in shown.splitlines() if "Endpoints" in line)
    ultari.call("rule", "approve", box.name, "--chunk-id", chunk["id"]).ok()
    assert post(DELETE, revision()).status == post(READ, revision()).status == 200
    assert post(call("tools/call", name="delete_all"), revision()).refusal == DENIED
