"""An agent asks for one command to be run with one more path."""

import json
import re
from contextlib import ExitStack, closing

import pytest

from rig import layout, sanitized
from rig.advisor import ADVISOR, Agent, Reviewer, configure
from rig.gateway import Gateway, stopped
from rig.keys import ATTACHED, KEY, provide
from rig.policies import READ_ONLY, allow
from rig.product import wait_until
from rig.shell import Shell
from rig.tmux import Tmux

HOST = "api.example.com"


@pytest.fixture
def agent(ultari, inside):
    configure(ultari, **{ADVISOR: True})
    for name in (".ssh/id", ".aws/credentials", ".cache/tool/old"):
        (ultari.home / name).parent.mkdir(parents=True)
        (ultari.home / name).write_text(f"[{name}]")
    return Agent(inside(allow(HOST, binary="/usr/bin/curl", **READ_ONLY)))


def post(agent, script="true", **fields):
    body = {"reason": "a test", "command": ["/bin/sh", "-c", script], **fields}
    return agent.send("POST", "/v1/commands", body).read_reply()


def ask(agent, script="true", **fields):
    reply = post(agent, script, **fields)
    assert reply.status == 202, reply.json
    return reply.json["accepted_chunk_ids"][0]


def result(agent, chunk):
    return agent.start_wait(chunk).read_reply().json


def test_the_command_alone_runs_with_the_grant_once(ultari, origin, agent):
    person, home = Reviewer(ultari), ultari.home
    script = f"echo >> ran; cat {home}/.ssh/id {home}/.aws/*; curl -s https://{HOST}/x >&2; exit 7"
    chunk = ask(agent, script, grant="ssh")
    assert ask(agent, script, grant="ssh") == chunk
    shown = ultari.call("rule", "get", ultari.name).ok()
    assert f"Runs once: /bin/sh -c {json.dumps(script)}\n  With the credential group: ssh" in shown
    waiting = agent.start_wait(chunk)
    person.approve(chunk)
    state = waiting.read_reply().json
    assert (state["progress"], state["exit_code"], state["stdout"]) == ("ended", 7, "[.ssh/id]")
    assert "No such file" in state["stderr"] and origin.seen == [f"GET {HOST}/x"]
    assert result(agent, chunk) == state
    assert ultari.exec("cat", home / ".ssh/id").returncode != 0
    again = ultari.call("rule", "approve", ultari.name, "--chunk-id", chunk)
    assert "had its one run" in again.stderr and (ultari.work / "ran").read_text() == "\n"
    assert ultari.logs("exited with 7")

    script = f"echo > {home}/.cache/tool/new; yes | head -c 2000000"
    chunk = ask(agent, script, write="~/.cache/tool")
    person.approve(chunk)
    state = result(agent, chunk)
    assert (state["exit_code"], state["truncated"], len(state["stdout"])) == (0, True, 1 << 20)
    assert (home / ".cache/tool/new").exists()

    chunk = ask(agent, "printf '\x1b[2J\u202e'", read="~/.cache/tool")
    assert not {"\x1b", "\u202e"} & set(ultari.call("rule", "get", ultari.name).ok())
    person.reject(chunk, "not that")
    assert result(agent, chunk)["rejection_reason"] == "not that"


@pytest.mark.only_as("user")
def test_results_that_are_never_read_do_not_pile_up(ultari, agent):
    def begin():
        connection = agent.start_wait(chunk)
        unread.enter_context(connection.socket)
        return unread.enter_context(connection.begin_reply()).status

    chunk = ask(agent, "head -c 1M /dev/zero | tee /dev/stderr", grant="ssh")
    Reviewer(ultari).approve(chunk)
    with ExitStack() as unread:
        assert begin() == 200
        assert any(begin() == 503 for _ in range(30))
        assert agent.get("/v1/denials").status == 200
    wait_until(lambda: result(agent, chunk).get("exit_code") == 0, "room for the result")


@pytest.mark.only_as("user")
@pytest.mark.parametrize("has_ended", [False, True])
def test_many_waits_for_a_large_result_are_each_answered_or_refused(ultari, agent, has_ended):
    chunk = ask(agent, "head -c 1M /dev/zero | tee /dev/stderr", grant="ssh")
    if has_ended:
        Reviewer(ultari).approve(chunk)
        assert result(agent, chunk)["exit_code"] == 0
    with ExitStack() as unread:
        with stopped(Gateway(ultari).pid()):
            waits = [agent.start_wait(chunk) for _ in range(64)]
            for wait in waits:
                unread.enter_context(wait.socket)
            other = agent.send("GET", "/v1/proposals/unknown")
            assert agent.get("/v1/denials").status == 200
        assert other.read_reply().status == 404  # and not 502, for a link that was lost
        if not has_ended:
            Reviewer(ultari).approve(chunk)
        replies = [wait.read_reply() for wait in waits]
    assert {reply.status for reply in replies} - {503} == {200}
    assert all(len(reply.json["stderr"]) == 1 << 20 for reply in replies if reply.status == 200)
    assert has_ended or any(b"one at a time" in r.body for r in replies if r.status == 503)
    assert ultari.peak_memory() < sanitized.memory_bound(256 << 20)
    assert result(agent, chunk)["exit_code"] == 0


def test_notify_command_is_told_of_it_in_plain_text(ultari, agent):
    told = ultari.folder / "told"
    configure(ultari, notify_command=f'printf %s "$ULTARI_SUMMARY" > {told}')
    ask(agent, command=["/bin/a;$(b)"], read="/c\n'd'")
    text = wait_until(lambda: told.exists() and told.read_text(), "the notice")
    assert text == "/bin/a___b_ for one run with --read /c__d_"


@pytest.mark.parametrize("mode", ["auto", "hook"])
def test_only_a_person_approves_and_only_one_by_one(ultari, agent, mode):
    person, hook = Reviewer(ultari), ultari.folder / "yes.lua"
    hook.write_text('return { on_proposal = function() return "approve" end }')
    ultari.call("hook", "add", hook).ok()
    configure(ultari, ultari.name, proposal_approval_mode=mode)
    chunk = ask(agent, "touch ran", grant="ssh")
    assert ask(agent, "touch ran", grant="ssh") == chunk
    assert result(agent, agent.propose("other.example.com", **READ_ONLY))["status"] == "approved"
    every = ultari.call("rule", "approve-all", ultari.name, "--include-security-flagged")
    assert "only by itself" in every.stderr
    assert "no rule" in ultari.call("rule", "export", ultari.name).stderr
    for_long = ultari.call("rule", "approve", ultari.name, "--chunk-id", chunk, "--for", "1h")
    assert "runs once" in for_long.stderr
    assert [each["id"] for each in person.chunks()] == [chunk]
    assert not (ultari.work / "ran").exists()


@pytest.mark.only_as("user")
def test_term_shows_the_command_and_approves_it(ultari, agent):
    chunk = ask(agent, "cat ~/.ssh/id", grant="ssh")
    with closing(Tmux(ultari)) as tmux:
        tmux.keys("ultari term", "Enter")
        tmux.expect('Runs once: /bin/sh -c "cat ~/.ssh/id"', "credential group: ssh")
        tmux.press("a", 0.8)  # it takes no key before there has been time to read
        tmux.expect("✓ Approved")
    assert result(agent, chunk)["stdout"] == "[.ssh/id]"


def test_what_cannot_be_asked_for(ultari, agent):
    guide = (layout.CHECKOUT / "supervisor/guide/policy_advisor.md").read_text()
    assert post(agent, **json.loads(re.findall(r"-d '(.*?)'", guide, re.S)[1])).status == 202
    for fields, cause in [
        ({}, "exactly one"),
        ({"grant": "ssh", "read": "/opt"}, "exactly one"),
        ({"grant": "all"}, "no credential group"),
        ({"grant": "ssh", "command": ["git"]}, "absolute path"),
        ({"grant": "ssh", "command": "/bin/ls"}, "command"),
        ({"grant": "ssh", "script": "x" * 5000}, "shorten"),
        ({"grant": "ssh", "reason": " "}, "say why"),
        ({"grant": "ssh", "env": ["A=b"]}, "env"),
        ({"read": "cache"}, "start with"),
        ({"read": "/"}, "whole home"),
        ({"read": "~/."}, "whole home"),
        ({"read": "~/a/../.ssh"}, "'..'"),
        ({"read": f"{ultari.state}//gateway.db"}, "own state"),
        ({"write": f"{ultari.work}/.git/hooks"}, ".git"),
    ]:
        reply = post(agent, **fields)
        assert reply.status == 400 and cause in reply.json["detail"], fields

    ultari.host("git", "init", "-q", "--bare", ultari.home / "r.git").ok()
    (ultari.work / "cache").mkdir()
    swapped = ask(agent, write=f"{ultari.work}/cache")
    (ultari.work / "cache").rmdir()
    (ultari.work / "cache").symlink_to(ultari.state)
    hooks, absent = ask(agent, write="~/r.git/hooks"), ask(agent, read="~/absent")
    for chunk, cause in [(swapped, "a link"), (hooks, "nothing opens"), (absent, "No such file")]:
        assert cause in ultari.call("rule", "approve", ultari.name, "--chunk-id", chunk).stderr
        assert cause not in str(agent.get(f"/v1/proposals/{chunk}").json)


def test_a_command_ends_with_the_gateway_and_is_not_run_again(ultari, agent):
    chunk = ask(agent, "exec >&- 2>&-; echo >> ran; exec sleep 600", grant="ssh")
    Reviewer(ultari).approve(chunk)
    wait_until((ultari.work / "ran").exists)
    assert agent.get(f"/v1/proposals/{chunk}").json["progress"] == "running"
    ultari.call("gateway", "stop").ok()
    wait_until(lambda: ultari.names() == [ultari.name], "the sibling's end")
    wait_until(lambda: result(agent, chunk).get("progress") == "lost")


def test_the_command_has_the_askers_provider_and_not_its_key(ultari, origin):
    configure(ultari, **{ADVISOR: True})
    provide(ultari)
    shell = Shell(ultari, flags=ATTACHED)
    script = f'echo $KEY >seen; curl -s -H "Authorization: Bearer $KEY" https://{HOST}/x; touch ran'
    body = {"reason": "x", "grant": "ssh", "command": ["/bin/sh", "-c", script]}
    (ultari.work / "body").write_text(json.dumps(body))
    assert shell.can("curl -f policy.local/v1/commands -d @body")
    person = Reviewer(ultari)
    person.approve(person.await_chunk()["id"])
    wait_until((ultari.work / "ran").exists)
    [request] = origin.requests
    assert request.headers["Authorization"] == f"Bearer {KEY}"
    assert KEY not in (ultari.work / "seen").read_text()
    shell.finish()


def test_a_run_under_review_cannot_ask(ultari):
    configure(ultari, **{ADVISOR: True})
    shell = Shell(ultari, flags=["--review"])
    body = json.dumps({"reason": "x", "grant": "ssh", "command": ["/bin/true"]})
    assert shell.can(f"curl -s policy.local/v1/commands -d '{body}' | grep 'pass its review by'")
    shell.finish()
