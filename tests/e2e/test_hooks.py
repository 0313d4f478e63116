"""Lua hooks: the commands, their verdicts in each mode, and the examples."""

import hashlib
import json

import pytest

from rig import layout
from rig.advisor import ADVISOR, Agent, Reviewer, configure
from rig.policies import PYTHON, policy

A, B = "a.example.com", "b.example.com"
EXAMPLES = layout.CHECKOUT / "examples/hooks"


def write(ultari, body, name="mine"):
    path = ultari.folder / f"{name}.lua"
    path.write_text(f"return {{ on_proposal = function(p)\n{body}\nend }}")
    return path


def add(ultari, body, name="mine"):
    ultari.call("hook", "add", write(ultari, body, name)).ok()


def verdict(ultari, hook, *flags):
    return ultari.call("hook", "test", hook, *flags).ok().strip()


def start(ultari, mode):
    ultari.create(flags=["--detach", "--approval-mode", mode]).ok()
    return Reviewer(ultari)


def fetches(ultari, host, *flags):
    return ultari.exec("curl", "-f", *flags, f"https://{host}/").returncode == 0


def test_add_list_and_remove(ultari):
    path = write(ultari, "")
    assert "inactive" in ultari.call("hook", "add", path).stderr
    configure(ultari, proposal_approval_mode="hook")
    again = ultari.call("hook", "add", path)
    assert "Replaced hook mine" in again.ok() and not again.stderr
    [hook] = json.loads(ultari.call("hook", "list", "-o", "json").ok())["hooks"]
    assert hook["hash"] == hashlib.sha256(path.read_bytes()).hexdigest()
    assert verdict(ultari, "mine", "--host", A) == "pending"
    ultari.call("hook", "remove", "mine").ok()
    assert ultari.call("hook", "remove", "mine").returncode == 1
    for text, cause in (("return {", "mine:1:"), ("return {}", "on_proposal")):
        path.write_text(text)
        assert cause in ultari.call("hook", "add", path).stderr
    assert ultari.call("hook", "list").ok() == "No hooks.\n"


def test_what_a_hook_is_shown(ultari):
    flags = ["--host", A, "--port", "5432", "--method", "put", "--path", "/x", "-o", "json"]
    shown = json.loads(verdict(ultari, write(ultari, ""), *flags))["proposal"]
    rules = [{"method": "PUT", "path": "/x"}]
    assert shown["endpoints"] == [{"host": A, "port": 5432, "protocol": "rest", "rules": rules}]
    assert (shown["source"], shown["binaries"]) == ("mechanistic", ["/usr/bin/curl"])
    assert (shown["findings"], shown["notes"][0]["name"]) == ([], "service_port")


def test_only_what_a_hook_approves_goes_through(ultari, origin):
    add(ultari, f'if p.endpoints[1].host == "{A}" then return "approve" end')
    digest = hashlib.sha256((ultari.folder / "mine.lua").read_bytes()).hexdigest()
    reviewer = start(ultari, "hook")
    assert fetches(ultari, A) and not fetches(ultari, B)
    assert B in reviewer.await_chunk()["summary"]
    assert f"hook:mine sha256:{digest[:12]} approved" in ultari.logs("CONFIG:APPROVED")[0]
    start(ultari, "manual")
    assert not fetches(ultari, A)


@pytest.mark.parametrize("mode", ["auto", "hook"])
def test_a_rejection_wins_until_its_hook_goes(ultari, origin, mode):
    add(ultari, 'return "approve"', "first")
    add(ultari, 'return "reject", "not today"', "second")
    reviewer = start(ultari, mode)
    assert not fetches(ultari, A) and not fetches(ultari, A)
    [chunk] = reviewer.chunks("rejected")
    assert (chunk["decided_by"], chunk["rejection_reason"]) == ("hook:second", "not today")
    ultari.call("hook", "remove", "second").ok()
    assert fetches(ultari, B)
    assert fetches(ultari, A, "--retry", "3", "--retry-all-errors")


@pytest.mark.parametrize("body", ['error("oops")', "while true do end", 'return "yes"'])
def test_a_failing_hook_leaves_it_to_a_person_even_in_auto(ultari, origin, body):
    add(ultari, body)
    add(ultari, 'return "approve"', "other")
    reviewer = start(ultari, "auto")
    assert not fetches(ultari, A)
    assert "hook:mine left chunk:" in ultari.logs("CONFIG:PENDING")[0]
    reviewer.approve(reviewer.await_chunk()["id"])


def test_each_note_must_be_accepted_by_name(ultari, inside, origin):
    configure(ultari, proposal_approval_mode="hook", **{ADVISOR: True})
    add(ultari, 'return "approve", { "wildcard_host" }')
    agent, reviewer = Agent(inside(policy())), Reviewer(ultari)
    refused = agent.propose("*.example.org", port=5432)
    taken = agent.propose("*.example.com")
    assert agent.start_wait(taken).read_reply().json["status"] == "approved"
    assert [chunk["id"] for chunk in reviewer.chunks()] == [refused]
    trial = verdict(ultari, "mine", "--sandbox", ultari.name, "--chunk-id", refused)
    assert trial.startswith("pending: the approval does not accept service_port")


def test_the_registries_example_approves_reading(ultari, origin):
    ultari.call("hook", "add", EXAMPLES / "registries.lua").ok()
    reviewer = start(ultari, "hook")
    assert fetches(ultari, "pypi.org")
    assert not fetches(ultari, "pypi.org", "-d", "x") and not fetches(ultari, A)
    assert len(reviewer.chunks()) == 2


def test_the_boundary_example(ultari):
    def judged(*flags):
        return verdict(ultari, EXAMPLES / "boundary.lua", "--host", *flags)

    assert judged("raw.githubusercontent.com") == "approve"
    assert judged("api.github.com", "--method", "GET", "--path", "/zen") == "approve"
    assert judged("api.github.com").startswith("reject: outside the boundary: network ")
    assert judged("raw.githubusercontent.com", "--binary", "/tmp/x").startswith("reject")


def test_the_never_example_sees_through_wildcards(ultari, inside):
    configure(ultari, **{ADVISOR: True})
    agent = Agent(inside(policy()))
    expected = {"pastebin.com": "reject", "a.pastebin.com": "reject", "*.ngrok.io": "reject"}
    expected |= {"notpastebin.com": "pending", "*.example.com": "pending"}
    for host, word in expected.items():
        flags = ["--sandbox", ultari.name, "--chunk-id", agent.propose(host, binary=PYTHON)]
        assert verdict(ultari, EXAMPLES / "never.lua", *flags).startswith(word), host
