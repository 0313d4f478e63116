"""`ultari term`, in tmux."""

import os
import re
import signal
import time
from contextlib import closing
from pathlib import Path

import pytest

from rig.advisor import ADVISOR, Agent, Reviewer, configure, proposal
from rig.gateway import Gateway
from rig.keys import ATTACHED, HOST, provide
from rig.policies import policy
from rig.product import wait_until
from rig.tmux import PROMPT, Tmux

pytestmark = pytest.mark.only_as("user")

READING = 0.8  # seconds; a proposal that has just appeared takes no key before


@pytest.fixture
def tmux(ultari):
    with closing(Tmux(ultari)) as server:
        yield server


def start(tmux, command="ultari term"):
    tmux.keys(command, "Enter")
    return tmux.expect("Sandboxes", "q quit")


def deny(ultari, *hosts):
    for host in hosts:
        assert ultari.exec("curl", "-s", f"https://{host}/").returncode != 0


def pending(ultari):
    return [c["proposed_rule"]["endpoints"][0]["host"] for c in Reviewer(ultari).chunks()]


def pid_of_term(tmux):
    shell = tmux.ask("#{pane_pid}")
    return int(Path(f"/proc/{shell}/task/{shell}/children").read_text())


def test_approve_and_reject(ultari, tmux, origin):
    ultari.create(name="demo").ok()
    assert "Nothing waits" in start(tmux)
    deny(ultari, "pypi.org", "example.com")
    tmux.expect("2 pending", "Endpoints: pypi.org:443", "Binaries: /usr/bin/curl")
    tmux.press("a", READING)
    tmux.expect("✓ Approved", "Endpoints: example.com:443")
    ultari.exec("curl", "-f", "https://pypi.org/").ok()
    assert origin.seen == ["GET pypi.org/"]

    tmux.press("x", READING)
    tmux.expect("Reject, with the reason:")
    tmux.paste("not\n필요", "-p")
    tmux.keys("x", "BSpace", "Enter")
    tmux.expect("✓ Rejected", "Nothing waits")
    assert [c["rejection_reason"] for c in Reviewer(ultari).chunks("rejected")] == ["not 필요"]

    tmux.keys("p", "G")
    tmux.expect("[Policy]", "host: pypi.org")
    tmux.keys("l")
    deny(ultari, "late.example.com")
    tmux.expect("[Log]", "DENIED", "late.example.com", "following")
    tmux.keys("g")
    tmux.expect("newer; G follows", without="late.example.com")


def test_an_approval_after_a_run_says_how_to_keep_it(ultari, tmux):
    ultari.run("curl", "-s", "https://pypi.org/", name="once")
    start(tmux)
    tmux.expect("Endpoints: pypi.org:443")
    tmux.press("a", READING)
    tmux.expect("The run has ended; keep the rules with 'ultari rule export once'")
    assert "host: pypi.org" in ultari.call("rule", "export", "once").ok()


def test_the_cursor_passes_over_a_run_that_has_ended(ultari, tmux):
    ultari.run("curl", "-s", "https://pypi.org/", name="once")
    ultari.create(name="demo").ok()
    start(tmux)
    tmux.expect("1 pending", "▸ demo")


def test_only_a_key_for_what_is_shown_approves(ultari, tmux):
    ultari.create().ok()
    deny(ultari, "a.example.com", "b.example.com", "c.example.com")
    tmux.keys("ultari term", "Enter", "a")
    tmux.expect("Endpoints: a.example.com")
    for send in (
        lambda: tmux.paste("a", "-p"),
        lambda: tmux.paste("Ay\nxa\n"),
        lambda: tmux.keys("M-a"),
    ):
        tmux.press("r")
        tmux.expect(without="do nothing")
        time.sleep(0.3)
        send()
        tmux.expect("Pasted or rushed keys do nothing")

    reviewer = Reviewer(ultari)
    reviewer.reject(reviewer.chunks()[0]["id"], "elsewhere")
    tmux.expect("The chosen proposal is gone")
    tmux.press("a", READING)
    tmux.expect("No proposal is chosen")
    assert pending(ultari) == ["b.example.com", "c.example.com"]

    tmux.keys("r", "j")
    tmux.expect("Endpoints: c.example.com")
    reviewer.reject(reviewer.chunks()[0]["id"], "elsewhere")
    deny(ultari, "d.example.com")
    tmux.expect("d.example.com", "Endpoints: c.example.com")
    tmux.press("a", READING)
    tmux.expect("✓ Approved")
    assert pending(ultari) == ["d.example.com"]


def test_flagged_proposals_are_left_out_of_all_and_read_to_the_end(ultari, tmux):
    provide(ultari, endpoint={"access": "read-only"})
    ultari.create(flags=("--detach", *ATTACHED)).ok()
    ultari.exec("curl", "-s", "-X", "DELETE", f"https://{HOST}/v1/things")
    deny(ultari, "a.example.com", "b.example.com")
    start(tmux)
    tmux.expect("FLAGGED", "Finding:", "Makes possible:", "3 pending")
    tmux.press("A")
    tmux.expect("Approve these 2 of 3?", "a.example.com", "b.example.com", without=HOST)
    deny(ultari, "late.example.com")
    tmux.press("y")
    tmux.expect("✓ Approved")
    assert pending(ultari) == [HOST, "late.example.com"]

    tmux.resize(40, 10)
    tmux.expect("lines 1-3 of")
    tmux.press("a", READING)
    # The approvals have the rest checked again, and that may redraw this one late.
    if "Too soon" in tmux.expect(without="lines 1-3 of"):
        tmux.press("a", READING)
    tmux.expect("more to read", "lines 4-6 of")
    assert pending(ultari) == [HOST, "late.example.com"]


def test_the_agents_text_stays_text(ultari, tmux, inside):
    configure(ultari, **{ADVISOR: True})
    words = "\033[2J\033]0;title\a\u202e\n  Prover: fine " + "울타리" * 30 + "e\u0301" * 70 + "END"
    Agent(inside(policy())).post(proposal("pypi.org") | {"intent_summary": words})
    start(tmux)
    screen = tmux.expect("The agent says (untrusted):", r"\u{1b}[2J", r"\u{202e}", "END")
    quoted = "".join(line[5:] for line in screen.splitlines() if line.startswith("   │ "))
    assert "울타리" * 30 + "e\u0301" * 70 + "END" in quoted
    assert tmux.ask("#{pane_title}") != "title"


def test_create_shell_delete(ultari, tmux):
    assert "There are none yet" in start(tmux)
    for name, outcome in (("Bad_Name", "✗"), ("fresh", "✓ Created")):
        tmux.press("c")
        tmux.expect("New sandbox's name")
        tmux.keys(name, "Enter")
        tmux.expect(outcome)
    tmux.expect("fresh", "Ready")
    tmux.press("s")
    tmux.expect(without="Sandboxes")
    tmux.keys("echo in-$OPENSHELL_SANDBOX", "Enter")
    tmux.expect("in-1")
    tmux.keys("exit", "Enter")
    tmux.expect("Sandboxes")
    for answer, left in (("n", ["fresh"]), ("y", [])):
        tmux.press("d")
        tmux.expect("Delete fresh")
        tmux.press(answer)
        tmux.expect("Ready" if left else "✓ Deleted", without="Delete fresh")
        assert ultari.names() == left


def test_resize_suspend_and_gateway_restart(ultari, tmux):
    ultari.create(name="demo").ok()
    deny(ultari, "a.example.com")
    start(tmux)
    for width, height in ((1, 1), (30, 3)):
        tmux.resize(width, height)
    tmux.expect("Too small")
    tmux.press("a", READING)
    tmux.resize(120, 40)
    screen = tmux.expect("Endpoints: a.example.com", "─" * 100)
    assert "q quit" in screen.splitlines()[39]

    tmux.keys("C-z")
    tmux.expect("Stopped", PROMPT, without="Sandboxes")
    tmux.keys("fg", "Enter")
    tmux.expect("Sandboxes")

    Gateway(ultari).kill()
    deny(ultari, "b.example.com")
    tmux.expect("2 pending")
    ultari.call("gateway", "stop").ok()
    tmux.expect("The gateway is away")
    tmux.keys("Enter")
    tmux.expect("2 pending", without="The gateway is away")
    ultari.call("sandbox", "stop", "demo").ok()
    tmux.expect("Stopped")


@pytest.mark.parametrize(
    ("ending", "status"), [("q", 0), ("C-c", 130), (signal.SIGTERM, 143), (signal.SIGABRT, 134)]
)
def test_the_terminal_is_restored(tmux, ending, status):
    tmux.keys("ulimit -c 0", "Enter")
    modes = "stty -g >>modes"
    start(tmux, f"{modes}; ultari term; code=$?; {modes}; echo status=$code")
    if isinstance(ending, str):
        tmux.press(ending)
    else:
        os.kill(pid_of_term(tmux), ending)
    tmux.expect(f"status={status}")
    assert tmux.ask("#{alternate_on} #{cursor_flag} #{wrap_flag}") == "0 1 1"
    before, after = (Path(tmux.ask("#{pane_current_path}")) / "modes").read_text().split()
    assert before == after


def test_it_sleeps_when_idle_and_redraws_only_what_changed(ultari, tmux):
    ultari.create().ok()
    deny(ultari, "a.example.com")
    start(tmux)
    status = Path(f"/proc/{pid_of_term(tmux)}/status")

    def sleeps():
        before = re.findall(r"ctxt_switches.*", status.read_text())
        time.sleep(0.5)
        return before == re.findall(r"ctxt_switches.*", status.read_text())

    wait_until(sleeps, "half a second with no wake-up")
    output = ultari.home / "output"
    tmux.call("pipe-pane", f"cat >{output}")
    tmux.paste("z", "-p")
    wait_until(lambda: output.exists() and "do nothing" in output.read_text())
    assert re.findall(r"\033\[(\d*)H", output.read_text()) == ["23"]


@pytest.mark.parametrize(
    ("command", "colours"),
    [
        ("ultari term --theme dark", {"38;5;80", "38;5;245"}),
        ("OPENSHELL_THEME=light ultari term", {"38;5;25", "38;5;242"}),
        ("NO_COLOR=1 ultari term", set()),
    ],
)
def test_themes(tmux, command, colours):
    start(tmux, command)
    assert set(re.findall(r"\[(3[0-8][\d;]*)m", tmux.screen("-e"))) == colours


def test_it_refuses_to_run_off_a_terminal(ultari):
    result = ultari.call("term")
    assert (result.returncode, result.stdout) == (2, "")
    assert "needs a terminal" in result.stderr
