"""What an agent finds in a sandbox with proposals on: the guide, the hints, and policy.local."""

import json
import re
import select
from pathlib import Path

import pytest

from rig import layout
from rig.advisor import ADVISOR, GUIDE, LOCAL, Agent, Reviewer, configure, proposal
from rig.gateway import Gateway
from rig.policies import PYTHON, READ_ONLY, allow, files, policy
from rig.product import wait_until

HOST = "api.example.com"
SKILL = "/etc/openshell/skills/policy-advisor/SKILL.md"
ROUTES = ["/v1/policy/current", "/v1/denials", "/v1/proposals/x", "/v1/proposals/x/wait", "/"]


@pytest.fixture
def advised(ultari, inside):
    configure(ultari, **{ADVISOR: True})
    return inside(allow(HOST, binary=PYTHON, **READ_ONLY))


@pytest.fixture
def agent(advised):
    return Agent(advised)


# The guide.


def test_the_guide_is_absent_until_it_is_wanted(ultari):
    ultari.sh("test ! -e /etc/openshell && test ! -e /AGENTS.md && test ! -L /AGENTS.md").ok()


@pytest.mark.parametrize("shared", [["/usr", "/lib", "/bin"], ["/usr", "/lib", "/etc"], ["/"]])
def test_the_guide_is_there_from_the_start_under_any_policy(ultari, shared):
    configure(ultari, **{ADVISOR: True})
    text = {"version": 1, "filesystem_policy": {"include_workdir": True, "read_only": shared}}
    for path in ("/AGENTS.md", SKILL):
        assert GUIDE in ultari.run("/usr/bin/cat", path, policy=text).ok()
    shown = ultari.run("/usr/bin/cat", GUIDE, "/etc/passwd", policy=text).ok()
    assert "/v1/proposals" in shown and "\nsandbox:x:" in shown


@pytest.mark.drivers
def test_the_guide_arrives_in_a_running_sandbox_and_etc_stays_as_it_was(ultari, origin):
    listing = "cd /etc && find . -path ./openshell -prune -o -printf '%p %y %l\n' 2>&1 | sort"
    listing += "; cat resolv.conf passwd os-release"
    ultari.create(policy=allow(HOST)).ok()
    before = ultari.exec_sh(listing).ok()
    configure(ultari, ultari.name, **{ADVISOR: True})
    wait_until(lambda: GUIDE in ultari.exec("cat", "/AGENTS.md").stdout, "the guide")
    assert ultari.exec_sh(listing).ok() == before
    ultari.exec("curl", "-f", f"https://{HOST}/").ok()
    for path in ("/etc/new", "/etc/passwd", "/etc/os-release", GUIDE, "/AGENTS.md"):
        assert ultari.exec_sh(f"echo >> {path} || chmod 666 {path} || rm -f {path}/x {path}").stderr
    assert ultari.exec("cat", "/etc/shadow").returncode != 0
    assert ultari.exec_sh(listing).ok() == before
    assert not Path("/etc/openshell").exists()


def test_the_guides_own_example_is_accepted(agent):
    guide = (layout.CHECKOUT / "supervisor/guide/policy_advisor.md").read_text()
    example = json.loads(re.search(r"-d '(.*?)'", guide, re.S)[1])
    assert agent.post(example).json["accepted_chunks"] == 1


def test_a_refusal_points_to_the_advisor_only_while_it_is_on(ultari, advised, origin):
    for reply in (advised.https(HOST).request("PUT", "/x"), advised.refusal("b.example.com")):
        steps = reply.json["next_steps"]
        assert steps[0] == {"action": "read_skill", "path": GUIDE}
        assert steps[3]["body_type"] == "PolicyMergeOperation"
        assert GUIDE in reply.json["agent_guidance"]
    for step in steps[1:3]:
        assert advised.proxy(LOCAL).request(step["method"], step["url"]).status == 200

    configure(ultari, **{ADVISOR: False})
    wait_until(lambda: Agent(advised).get("/v1/denials").status == 404, "the advisor to go")
    body = advised.https(HOST).request("PUT", "/x").json
    assert body["next_steps"] == [] and "agent_guidance" not in body


# Routes.


@pytest.mark.parametrize("entry", ["url", "connect", "captured"])
def test_every_way_in_follows_the_setting(ultari, inside, resolver, entry):
    agent = Agent(inside(allow(HOST)), entry)
    assert {agent.get(path).refusal for path in ROUTES} == {(404, "feature_disabled")}
    assert agent.post(proposal(HOST)).refusal == (404, "feature_disabled")
    configure(ultari, agent.box.name, **{ADVISOR: True})
    wait_until(lambda: agent.get("/v1/policy/current").status == 200, "the advisor")
    current = agent.get("/v1/policy/current").json
    assert current["format"] == "yaml"
    assert current["policy_yaml"] in ultari.call("policy", "get", agent.box.name, "--full").ok()
    assert resolver.queries == []
    assert not agent.box.logs("DENIED")


def test_wrong_requests_are_told_why(agent):
    for path in ("/", "/v1/proposals", "/v1/proposals/", "/v1/proposals/x/y"):
        assert agent.get(path).refusal == (404, "not_found")
    assert agent.send("DELETE", "/v1/denials").read_reply().refusal == (404, "not_found")
    secure = agent.box.https(LOCAL).request("GET", "/v1/denials")
    assert secure.refusal == (400, "invalid_policy_local_scheme")
    assert agent.post(b" " * (64 * 1024 + 1)).refusal == (400, "invalid_proposal")


def test_denials_come_newest_first_and_without_queries(agent, origin):
    assert agent.get("/v1/denials").json == {"denials": [], "log_available": True}
    for number in range(105):
        agent.box.refusal(f"h{number}.example.com")
    agent.box.https(HOST).request("POST", "/" + "x" * 4000 + "?key=hunter2")
    counts = {"": 10, "?last=2": 2, "?last=0": 1, "?last=999": 100, "?last=x": 10}
    for query, count in counts.items():
        assert len(agent.get("/v1/denials" + query).json["denials"]) == count
    request, connection = agent.get("/v1/denials?last=2").json["denials"]
    assert "HTTP:POST [MED] DENIED" in request and "-> h104.example.com:443" in connection
    assert "hunter2" not in request and len(request) <= 4096


BAD_PROPOSALS = {
    "empty": b"",
    "not-json": b"{",
    "no-operations": {"operations": []},
    "unknown-key": proposal(HOST) | {"urgent": True},
    "unknown-endpoint-key": proposal(HOST, acess="read-only"),
    "raw": proposal(HOST, tls="skip"),
    "other-operation": {"operations": [{"removeRule": {"ruleName": "test"}}]},
}


def test_a_bad_proposal_queues_nothing(ultari, agent):
    for name, body in BAD_PROPOSALS.items():
        assert agent.post(body).refusal == (400, "invalid_proposal"), name
    assert Reviewer(ultari).chunks() == []


def test_curl_proposes_in_chunks_after_expect(ultari):
    configure(ultari, **{ADVISOR: True})
    body = json.dumps(proposal(HOST)).ljust(64 * 1024)
    headers = ["-H", "Expect: 100-continue", "-H", "Transfer-Encoding: chunked"]
    command = ["curl", "-s", *headers, "--data-binary", "@-", f"http://{LOCAL}/v1/proposals"]
    assert json.loads(ultari.run(*command, input=body).ok())["accepted_chunks"] == 1
    assert json.loads(ultari.run(*command, input=body * 9).ok())["error"] == "invalid_proposal"


def test_an_approval_ends_the_wait_with_the_rule_in_force(ultari, agent, origin):
    chunk = agent.propose("b.example.com", **READ_ONLY)
    state = agent.get(f"/v1/proposals/{chunk}").json
    assert (state["chunk_id"], state["status"], state["binary"]) == (chunk, "pending", PYTHON)
    assert len(state) == 10 and all(isinstance(value, str) for value in state.values())

    waiting = agent.start_wait(chunk)
    approval = ultari.popen("rule", "approve", ultari.name, "--chunk-id", chunk)
    state = waiting.read_reply().json
    assert (state["status"], state["policy_reloaded"]) == ("approved", True)
    assert agent.box.https("b.example.com").request().status == 200
    assert approval.wait() == 0
    assert agent.get(f"/v1/proposals/{chunk}").json["policy_reloaded"] is False
    assert agent.start_wait(chunk).read_reply().json["policy_reloaded"] is True


def test_a_wait_outlasts_the_gateway_and_carries_the_rejection(ultari, agent):
    chunk = agent.propose("b.example.com")
    waiting = agent.start_wait(chunk)
    agent.get(f"/v1/proposals/{chunk}")
    Gateway(ultari).kill()
    Reviewer(ultari).reject(chunk, 'too "wide"')
    state = waiting.read_reply().json
    assert (state["status"], state["rejection_reason"]) == ("rejected", 'too "wide"')
    assert state["validation_result"].startswith("prover: ")


@pytest.mark.slow
def test_a_wait_times_out(agent):
    state = agent.start_wait(agent.propose("b.example.com"), 1).read_reply().json
    assert (state["status"], state["timed_out"]) == ("pending", True)


def test_waits_are_bounded_and_leave_with_their_client(ultari, agent):
    chunk = agent.propose("b.example.com")
    waits = {wait.socket: wait for wait in [agent.start_wait(chunk) for _ in range(65)]}
    (answered,), _, _ = select.select(waits, [], [], 20)
    assert waits.pop(answered).read_reply().refusal == (503, "too_many_requests")
    waits.popitem()[0].close()
    assert agent.get(f"/v1/proposals/{chunk}").status == 200
    last = agent.start_wait(chunk)
    configure(ultari, **{ADVISOR: False})
    assert {w.read_reply().refusal for w in [*waits.values(), last]} == {(404, "feature_disabled")}


def test_a_sandbox_sees_only_its_own_proposals(agent, inside):
    chunk = agent.propose("b.example.com")
    other = Agent(inside(policy()))
    for path in (chunk, f"{chunk}/wait", chunk[:8], "%25", "x" * 500):
        assert other.get(f"/v1/proposals/{path}").refusal == (404, "chunk_not_found")


def test_without_a_gateway_only_proposals_fail(ultari, agent):
    ultari.call("gateway", "stop").ok()
    assert agent.get("/v1/policy/current").status == 200
    assert agent.post(proposal(HOST)).refusal == (503, "gateway_unavailable")


def test_a_blocked_sandbox_says_so_and_makes_no_drafts(ultari, agent):
    narrower = ultari.policy_file(files())
    ultari.call("policy", "set", "--policy", narrower, "--global", "--yes").ok()
    wait_until(lambda: agent.get("/v1/policy/current").status == 404, "the load to fail")
    assert agent.get("/v1/policy/current").refusal == (404, "policy_unavailable")
    body = agent.box.refusal(HOST).json
    assert "the policy failed to load" in body["reason"] and body["next_steps"] == []
    assert "the policy failed to load" in agent.box.logs("DENIED")[0]
    assert Reviewer(ultari).chunks() == []


def test_a_rule_that_no_program_could_use_is_refused_with_the_reason(ultari, agent):
    ultari.exec_sh(f"echo '#!{PYTHON}' > /tmp/script; ln -s {PYTHON} /tmp/link").ok()
    causes = {"script": "counts as its interpreter", "none": "does not exist", "link": "real path"}
    for name, cause in causes.items():
        reply = agent.post(proposal("b.example.com", binary=f"/tmp/{name}"))
        assert (reply.status, reply.json["error"]) == (400, "invalid_proposal")
        assert cause in reply.json["detail"]
    assert not Reviewer(ultari).chunks()
    mixed = proposal("b.example.com", binary="/tmp/none")
    mixed["operations"][0]["addRule"]["rule"]["binaries"].append({"path": PYTHON})
    assert agent.post(mixed).json["accepted_chunks"] == 1
