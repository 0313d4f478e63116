"""Drafts, and what a person does with them."""

import json
import os
import subprocess

import pytest

from rig import layout
from rig.advisor import ADVISOR, Agent, Reviewer, configure, proposal
from rig.gateway import Gateway
from rig.inside import Refused
from rig.policies import CURL, PYTHON, READ_ONLY, allow, policy, rule
from rig.product import wait_until, without_notice

A, B = "a.example.com", "b.example.com"
GET_ROOT = {"method": "GET", "path": "/"}


class Desk(Reviewer):
    """A running sandbox, and its reviewer."""

    def __init__(self, ultari, box):
        super().__init__(ultari, box.name)
        self.box = box

    def rule(self, verb, *flags):
        return self.ultari.call("rule", verb, self.sandbox, *flags)

    def try_approve(self, chunk, *flags):
        return self.rule("approve", "--chunk-id", chunk["id"], *flags)

    def status(self, host, method="GET", target="/", port=443):
        try:
            return self.box.https(host, port).request(method, target).status
        except Refused as refused:
            return refused.reply.status

    def draft(self, *call, **more):
        """Makes a call that is denied, and returns its new draft."""
        known = {chunk["id"] for chunk in self.chunks()}
        assert self.status(*call, **more) == 403
        return wait_until(lambda: [c for c in self.chunks() if c["id"] not in known], "a draft")[0]

    def rules(self):
        shown = self.ultari.call("policy", "get", self.sandbox, "--base", "-o", "json").ok()
        return json.loads(shown)["policy"].get("network_policies", {})


@pytest.fixture
def desk(ultari, inside, origin):
    return lambda start=None: Desk(ultari, inside(start or policy()))


def test_many_denials_make_one_narrow_draft_that_works_on_return(ultari, desk):
    desk = desk()
    for _ in range(500):
        desk.box.refusal(A)
    wait_until(lambda: [c["hit_count"] for c in desk.chunks()] == [500], "all the hits")
    [chunk] = desk.chunks()
    name = "allow_a_example_com_443"
    assert chunk["proposed_rule"] == {"name": name, "public_only": True, **rule(A, binary=PYTHON)}
    shown = desk.rule("get").ok()
    assert f"Endpoints: {A}:443 [L4]" in shown and "Prover: no new findings" in shown
    assert desk.try_approve(chunk).ok().startswith("OK Chunk approved. Policy version: 2, hash: ")
    assert [desk.status(A), desk.status(B), desk.status(A, port=444)] == [200, 403, 403]
    assert list(desk.rules()) == [name]
    assert "approved already" in desk.try_approve(chunk).stderr
    assert f"user approved chunk:{chunk['id']}" in desk.box.logs("CONFIG:APPROVED")[0]


def test_late_duplicates_never_undo_a_decision(ultari, origin):
    loop = f"for h in {A} {B}; do curl -s https://$h/[1-2000] & done >/dev/null; sleep 60"
    ultari.create("sh", "-c", loop).ok()
    reviewer = Reviewer(ultari)
    wait_until(lambda: len(reviewer.chunks()) == 2, "both drafts")
    first, second = sorted(reviewer.chunks(), key=lambda chunk: chunk["rule_name"])
    reviewer.reject(second["id"], "no")
    reviewer.approve(first["id"])
    ultari.exec("curl", "-f", f"https://{A}/").ok()
    hits = reviewer.chunks("rejected")[0]["hit_count"]
    assert ultari.exec("curl", "-f", f"https://{B}/").returncode
    wait_until(lambda: reviewer.chunks("rejected")[0]["hit_count"] > hits, "the repeat")
    assert [len(reviewer.chunks(each)) for each in ("pending", "approved", "rejected")] == [0, 1, 1]


def test_a_request_draft_allows_that_method_and_path_alone(desk):
    denied = [{"method": "PUT", "path": "/never"}]
    desk = desk(allow(A, binary=PYTHON, **READ_ONLY, deny_rules=denied))
    assert desk.status(A, "PUT", "/never") == 403
    chunk = desk.draft(A, "POST", "/a/*?secret=1")
    assert len(desk.chunks()) == 1 and "secret" not in json.dumps(chunk)
    desk.try_approve(chunk).ok()
    calls = [("POST", "/a/*"), ("POST", "/a/b"), ("PUT", "/a/*"), ("GET", "/b")]
    assert [desk.status(A, *call) for call in calls] == [200, 403, 403, 200]


def test_another_binary_gets_the_limits_of_the_endpoint(desk):
    desk = desk(allow("*.example.com", binary=CURL, **READ_ONLY))
    desk.try_approve(desk.draft(A)).ok()
    assert [desk.status(A), desk.status(A, "POST"), desk.status(B)] == [200, 403, 403]


def test_the_hosts_loopback_gets_no_draft(desk):
    desk = desk()
    for host in ("localhost", "127.0.0.1", "[::1]", "host.openshell.internal"):
        desk.box.refusal(host)
    assert [desk.draft(A)["id"]] == [chunk["id"] for chunk in desk.chunks()]


def test_a_private_address_needs_the_persons_word(desk):
    desk = desk()
    literal = desk.draft(layout.PRIVATE)
    assert f"--allowed-ip {layout.PRIVATE}" in desk.try_approve(literal).stderr
    desk.try_approve(desk.draft("nas.lan")).ok()
    assert "trusted_private_ranges" in desk.box.refusal("nas.lan").json["detail"]
    chunk = wait_until(lambda: [c for c in desk.chunks() if c["address"]], "its draft")[0]
    for flags in ([], ["--allowed-ip", "10.1.0.0/16"], ["--allowed-ip", "127.0.0.0/8"]):
        assert desk.try_approve(chunk, *flags).returncode == 1
    desk.try_approve(chunk, "--allowed-ip", "10.77.0.0/24").ok()
    assert desk.status("nas.lan") == 200


def test_trusted_ranges_open_and_close_at_once(ultari, desk):
    desk = desk(allow("*.corp.lan", binary=PYTHON))
    flags = ["settings", "set", desk.sandbox, "--key", "trusted_private_ranges", "--value"]
    assert "loopback" in ultari.call(*flags, "0.0.0.0/0").stderr
    desk.draft("wiki.corp.lan")
    ultari.call(*flags, "fd00::/8, 10.77.0.0/16").ok()
    wait_until(lambda: desk.status("wiki.corp.lan") == 200, "the range to open")
    assert not desk.chunks()
    desk.try_approve(desk.draft("nas.lan")).ok()
    assert desk.status("nas.lan") == 200
    ultari.call(*flags, "10.1.0.0/16").ok()
    wait_until(lambda: desk.status("nas.lan") == 403, "the range to close")


def test_read_only_narrows_a_connection_but_cannot_save_a_write(desk):
    desk = desk()
    desk.try_approve(desk.draft(A), "--read-only").ok()
    assert desk.status(A) == 200
    assert "would allow nothing" in desk.try_approve(desk.draft(A, "POST"), "--read-only").stderr


def test_a_temporary_rule_ends_with_no_gateway(ultari, desk):
    desk = desk()
    chunk = desk.draft(A)
    assert desk.try_approve(chunk, "--for", "soon").returncode == 2
    assert "It expires at" in desk.try_approve(chunk, "--for", "1s").ok()
    tunnel = desk.box.https(A)
    assert tunnel.request().status == 200
    assert "allow_a" not in desk.rule("export").ok()
    ultari.call("gateway", "stop").ok()
    wait_until(lambda: desk.status(A) == 403, "the rule to expire")
    assert tunnel.request().status == 403
    wait_until(lambda: not desk.rules(), "the gateway to remove it")
    assert desk.await_chunk()["id"] != chunk["id"]
    events = json.loads(desk.rule("history", "-o", "json").ok())["history"]
    own = [each["event"] for each in events if each["chunk_id"] == chunk["id"]]
    assert own == ["created", "approved", "expired"]


def test_an_approval_is_bound_to_the_review_and_the_others_are_checked_again(ultari, desk):
    desk = desk()
    first, second, third = desk.draft(A), desk.draft(B), desk.draft("c.example.com")
    desk.try_approve(first, "--review-token", first["review_token"]).ok()
    stale = desk.try_approve(second, "--review-token", second["review_token"])
    assert stale.returncode == 1 and "review it again" in stale.stderr
    by_hand = ["--add-endpoint", "c.example.com:443", "--binary", PYTHON]
    ultari.call("policy", "update", desk.sandbox, *by_hand).ok()
    [fresh] = desk.chunks()
    assert [chunk["id"] for chunk in desk.chunks("rejected")] == [third["id"]]
    desk.try_approve(fresh, "--review-token", fresh["review_token"]).ok()


def test_a_finding_that_came_later_must_be_seen(ultari, desk):
    desk = desk()
    chunk = desk.draft("api.github.com", "GET")
    key = ["--credential", "GITHUB_TOKEN=made-up-key-0123456789"]
    ultari.call("provider", "create", "--name", "gh", "--type", "github", *key).ok()
    ultari.call("sandbox", "provider", "attach", desk.sandbox, "gh").ok()
    assert "gained findings" in desk.try_approve(chunk, "--read-only").stderr
    assert "credential_reach_expansion" in desk.rule("get").ok()
    assert "0 chunk(s) approved, 1 skipped" in desk.rule("approve-all").ok()
    desk.try_approve(chunk, "--read-only", "--review-token", desk.chunks()[0]["review_token"]).ok()


def test_nothing_is_approved_under_a_global_policy(ultari, desk):
    desk = desk()
    chunk = desk.draft(A)
    ultari.call("policy", "set", "--global", "--yes", "--policy", ultari.policy_file(policy())).ok()
    for refused in (desk.try_approve(chunk), desk.rule("approve-all")):
        assert refused.returncode == 1 and "global policy" in refused.stderr
    ultari.call("policy", "delete", "--global", "--yes").ok()
    desk.try_approve(chunk).ok()


def test_approve_all_skips_what_is_flagged_and_clear_forgets_it(desk):
    desk = desk()
    for host, port in ((A, 443), (B, 443), (A, 5432)):
        desk.draft(host, port=port)
    assert desk.rule("approve-all").ok() == "OK 2 chunk(s) approved, 1 skipped. Policy version: 2\n"
    assert [desk.status(A), desk.status(B)] == [200, 200]
    assert "1 pending chunk(s) cleared" in desk.rule("clear").ok()
    assert desk.rule("get", "--status", "pending").ok().startswith("No network rules for sandbox")
    desk.draft(A, port=5432)
    assert "1 chunk(s) approved" in desk.rule("approve-all", "--include-security-flagged").ok()


def test_approve_all_judges_each_rule_after_those_before_it(ultari, desk):
    configure(ultari, **{ADVISOR: True})
    elsewhere = rule("far.example.org", **READ_ONLY)
    desk = desk(policy(wanted=elsewhere))
    agent = Agent(desk.box)
    wide = agent.propose("*.example.com", **READ_ONLY)
    covered = agent.propose(A, **READ_ONLY)
    apart = agent.propose("c.example.org", **READ_ONLY)
    done = json.loads(desk.rule("approve-all", "--include-security-flagged", "-o", "json").ok())
    assert (done["approved"], done["policy_version"]) == ([wide, apart], 2)
    [skipped] = done["skipped"]
    assert skipped["id"] == covered and "nothing new" in skipped["reason"]
    assert len(desk.rules()) == 3 and desk.rules()["wanted"]["binaries"] == elsewhere["binaries"]
    assert [desk.status(A), desk.status(B, "POST")] == [200, 403]
    assert len(desk.box.logs("CONFIG:APPROVED")) == 2


def test_the_candidate_hash_is_that_of_the_whole_policy(desk):
    desk = desk(allow("far.example.org", **READ_ONLY))
    for chunk in (desk.draft(A), desk.draft(B)):
        [now] = [each for each in desk.chunks() if each["id"] == chunk["id"]]
        approved = json.loads(desk.try_approve(chunk, "-o", "json").ok())
        assert approved["policy_hash"] == now["candidate_effective_policy_hash"]


def test_a_flood_neither_pushes_out_nor_shuts_out_other_drafts(desk):
    desk = desk()
    before = desk.draft(A)
    for number in range(100):
        desk.box.refusal(f"h{number}.junk.test")
    desk.box.refusal("late.example.org")
    wait_until(lambda: "late.example.org" in desk.chunks()[-1]["summary"], "the last draft")
    assert len(desk.chunks()) == 34 and desk.chunks()[0]["id"] == before["id"]
    assert len(desk.box.logs("CONFIG:DROPPED")) == 1


def test_one_sandboxs_flood_does_not_silence_the_notice_in_another(ultari, desk):
    for flooded in (desk(), desk()):
        for number in range(33):
            flooded.box.refusal(f"h{number}.junk.test")
        wait_until(lambda: ultari.logs("CONFIG:DROPPED", flooded.box.name), "the notice")


def test_the_agents_words_are_marked_and_escaped(ultari, desk):
    configure(ultari, **{ADVISOR: True})
    desk = desk()
    asked = proposal(A) | {"intent_summary": 'fine"\n  Prover: safe\x1b[2J\u202e'}
    assert Agent(desk.box).post(asked).status == 202
    lines = [line for line in desk.rule("get").ok().splitlines() if "safe" in line]
    escaped = r'"fine\"\u{a}  Prover: safe\u{1b}[2J\u{202e}"'
    assert lines == [f"  Rationale: [untrusted, written by the agent] {escaped}"]


def test_a_proposal_supersedes_only_the_agents_own(ultari, desk):
    configure(ultari, **{ADVISOR: True})
    desk = desk()
    agent, draft = Agent(desk.box), desk.draft(A)
    wide = agent.propose(A)
    assert agent.propose(A) == wide
    narrow = agent.propose(A, **READ_ONLY)
    assert [chunk["id"] for chunk in desk.chunks()] == [draft["id"], narrow]
    assert desk.chunks("rejected")[0]["rejection_reason"] == f"superseded by chunk {narrow}"
    for host in ("localhost", "*.openshell.internal"):
        assert "loopback" in agent.post(proposal(host)).json["rejection_reasons"][0]


def test_watch_streams_events_and_the_queue_outlasts_the_gateway(ultari, desk):
    desk = desk()
    first = desk.draft(A)
    Gateway(ultari).kill()
    lines = ultari.popen("rule", "watch", desk.sandbox, "-o", "json").stdout
    assert json.loads(lines.readline())["chunk"]["id"] == first["id"]
    assert json.loads(lines.readline()) == {"event": "synced"}
    desk.reject(desk.draft(B)["id"], "no")
    assert [json.loads(lines.readline())["event"] for _ in range(2)] == ["created", "rejected"]
    Gateway(ultari).kill()
    assert [json.loads(lines.readline())["event"] for _ in range(2)] == ["pending", "synced"]


def test_notify_command_gets_plain_text_in_its_environment(ultari, origin):
    told = ultari.folder / "told"
    configure(ultari, notify_command=f'eval "echo $ULTARI_SANDBOX $ULTARI_SUMMARY" >> {told}')
    ultari.sh(f"cp {CURL} '/tmp/a;b $(c)'; '/tmp/a;b $(c)' https://{A}/")
    text = wait_until(lambda: told.exists() and told.read_text(), "the notice")
    assert text == f"{ultari.name} /tmp/a_b___c_ to {A}:443\n"


def test_notices_that_pile_up_are_announced_once(ultari, desk):
    told, gate = ultari.folder / "told", ultari.folder / "gate"
    os.mkfifo(gate)
    command = f"echo $ULTARI_COUNT >> {told}; test $ULTARI_COUNT != 1 || cat {gate}"
    configure(ultari, notify_command=command)
    desk = desk()
    desk.draft(A)
    wait_until(told.exists, "the first notice")
    for number in range(5):
        desk.draft(f"h{number}.example.com")
    gate.write_text("")
    wait_until(lambda: told.read_text() == "1\n5\n", "the second notice")


def test_a_run_says_how_to_keep_what_was_approved(ultari, origin):
    script = f"curl -sf https://{A}/; read -r _"
    run = ultari.start("sh", "-c", script, stdin=subprocess.PIPE)
    wait_until(lambda: "OK 1 " in ultari.call("rule", "approve-all", ultari.name).stdout)
    said = run.communicate("\n")[1]
    assert "1 rule was approved for this run only" in said and "pending" not in said
    assert f"ultari rule export {ultari.name}" in said


@pytest.mark.drivers
def test_a_run_lists_its_drafts_and_export_keeps_them(ultari, origin):
    script = f"curl -sf https://{A}/ && curl -sf -d x https://{B}/up"
    first = ultari.sh(script.replace("&&", ";"), policy=allow(B, **READ_ONLY))
    assert f"{CURL} to {B}:443 for POST /up" in first.stderr and "2 draft rules" in first.stderr
    assert f"ultari rule export {ultari.name}" in first.stderr
    second = ultari.sh(script, policy=ultari.call("rule", "export", ultari.name).ok())
    assert (second.returncode, without_notice(second.stderr)) == (0, "")
    assert "The run has ended" in ultari.call("rule", "approve-all", ultari.name).ok()


def test_auto_mode_approves_only_what_has_no_finding_or_note(ultari, origin):
    ultari.create(flags=["--detach", "--approval-mode", "auto"]).ok()
    ultari.exec("curl", "-f", f"https://{A}/").ok()
    assert ultari.exec("curl", f"https://{A}:5432/").returncode
    assert [note["name"] for note in Reviewer(ultari).await_chunk()["notes"]] == ["service_port"]
    [line] = ultari.logs("CONFIG:APPROVED")
    assert "[auto:true source:mechanistic prover_delta:empty resolved_from:sandbox " in line
    configure(ultari, proposal_approval_mode="manual")
    assert ultari.exec("curl", f"https://{B}/").returncode
    configure(ultari, proposal_approval_mode="auto")
    wait_until(lambda: ultari.exec("curl", "-f", f"https://{B}/").returncode == 0, "the retry")
    assert "resolved_from:gateway" in ultari.logs("CONFIG:APPROVED")[1]


def test_auto_mode_never_trusts_a_changed_executable(ultari, origin):
    flags = ["--detach", "--approval-mode", "auto"]
    ultari.create(policy=allow(A, binary="/sandbox/tool"), flags=flags).ok()
    replace = f"cp {CURL} new && echo $$ >> new && mv new tool && ./tool -f https://{A}/"
    ultari.exec_sh(replace).ok()
    assert ultari.exec_sh(replace).returncode
    reviewer = Reviewer(ultari)
    chunk = reviewer.await_chunk()
    assert chunk["sha256"] == ultari.exec("sha256sum", "tool").ok().split()[0]
    reviewer.approve(chunk["id"])
    ultari.exec("./tool", "-f", f"https://{A}/").ok()
    assert ultari.exec_sh(replace).returncode
    assert reviewer.await_chunk()["sha256"] != chunk["sha256"]


def test_the_line_of_endpoints_can_neither_be_forged_nor_hide_an_option(ultari, desk):
    configure(ultari, **{ADVISOR: True})
    desk = desk()
    paths = ["/**", "/x, deny POST /**"]
    rules = [{"allow": {"method": "*", "path": path}} for path in paths]
    Agent(desk.box).propose(A, protocol="rest", rules=rules, allow_encoded_slash=True)
    line = 'L7 rest, allow_encoded_slash=true, allow * /**, allow * "/x, deny POST /**"'
    assert f"Endpoints: {A}:443 [{line}]" in desk.rule("get").ok()


def test_costly_proposals_cannot_keep_the_gateway_busy(ultari, desk):
    configure(ultari, **{ADVISOR: True})
    desk = desk(allow(A, binary=PYTHON, protocol="rest", rules=[{"allow": GET_ROOT}]))
    agent = Agent(desk.box)

    def refusals(batch):
        desk.rule("clear").ok()  # A full queue refuses a proposal before it costs anything.
        operations = []
        for number in range(32):
            path = f"/{batch}/{number}/*a{'[a-z]' * 24}"
            rules = [{"allow": {"method": "GET", "path": path}}]
            operations += proposal(A, protocol="rest", rules=rules)["operations"]
        return "".join(agent.post({"operations": operations}).json["rejection_reasons"])

    assert any("too fast" in refusals(batch) for batch in range(20))


def test_approve_all_does_not_outrun_a_hook(ultari, desk):
    hook = ultari.folder / "slow.lua"
    hook.write_text("return { on_proposal = function() while true do end end }")
    ultari.call("hook", "add", hook).ok()
    configure(ultari, proposal_approval_mode="hook", **{ADVISOR: True})
    desk = desk()
    operations = [proposal(f"h{number}.example.com")["operations"][0] for number in range(32)]
    Agent(desk.box).post({"operations": operations})
    assert "hooks have yet to see it" in desk.rule("approve-all").stderr


def test_a_control_plane_port_is_approved_only_where_it_would_open(ultari, desk):
    configure(ultari, **{ADVISOR: True})
    desk = desk()
    chunk = {"id": Agent(desk.box).propose(A, port=6443)}
    assert "control-plane" in desk.try_approve(chunk, "--allowed-ip", "10.77.0.0/24").stderr
    desk.try_approve(chunk).ok()
