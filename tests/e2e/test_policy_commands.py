"""What `policy set|get|list|update|delete` print and return, and their routes."""

import json
import os
import re
import signal

import pytest

from rig.gateway import Gateway
from rig.policies import CURL, allow, files
from rig.product import wait_until

HASH = "[0-9a-f]{12}"


@pytest.fixture
def command(ultari):
    """Runs `ultari policy ...` beside a running sandbox named demo."""
    ultari.create(name="demo")
    return lambda *arguments: ultari.call("policy", *arguments)


def adding(host):
    return ["update", "demo", "--add-endpoint", f"{host}:443", "--binary", CURL]


def statuses(command, *scope):
    reply = json.loads(command("list", *scope or ["demo"], "-o", "json").ok())
    return [revision["status"] for revision in reply["revisions"]]


def test_set_reports_each_step(ultari, command):
    arguments = ["set", "demo", "--policy", ultari.policy_file(allow("a.com")), "--wait"]
    first = command(*arguments)
    assert first.ok() == ""
    assert re.fullmatch(
        rf"✓ Policy version 2 submitted \(hash: {HASH}\)\n"
        r"✓ Policy version 2 loaded \(active version: 2\)\n",
        first.stderr,
    )
    again = command(*arguments)
    assert again.returncode == 0
    assert re.fullmatch(rf"· Policy unchanged \(version 2, hash: {HASH}\)\n", again.stderr)
    rows = [line.split()[:3:2] for line in command("list").ok().splitlines()]
    assert rows == [["VERSION", "STATUS"], ["2", "Loaded"], ["1", "Superseded"]]


def test_every_reader_takes_what_get_prints(ultari, command):
    command(*adding("a.com"), "--wait").ok()
    text = command("get", "demo", "--base").ok()
    assert re.match(r"Version: +2\nHash: +\w{64}\nStatus: +Loaded\nSource: +sandbox\n", text)
    file = ultari.policy_file(text)
    command("validate", "--policy", file).ok()
    ultari.run("true", policy=file).ok()
    assert "unchanged" in command("set", "demo", "--policy", file).stderr
    ultari.create(name="twin", policy=file)
    assert command("get", "twin").ok().splitlines()[1] == text.splitlines()[1]
    heading = ultari.policy_file(command("get", "demo").ok())
    assert "policy get --base" in command("set", "demo", "--policy", heading).stderr


def test_a_dry_run_changes_nothing(ultari, command):
    preview = command(*adding("a.com"), "--dry-run").ok()
    assert "allow_a_com_443" in preview and len(statuses(command)) == 1
    command(*adding("a.com")).ok()
    assert command("get", "demo", "--base").ok().endswith("---\n" + preview)


def test_a_refusal_changes_nothing(ultari, command):
    cases = {
        "unknown key 'protocl'": allow("a.com", protocl="rest"),
        "cannot enforce": allow("a.com", protocol="sql"),
        "fixed when a sandbox is created": {"version": 1, "process": {"run_as_user": "7"}},
    }
    for message, policy in cases.items():
        result = command("set", "demo", "--policy", ultari.policy_file(policy))
        assert result.returncode == 1 and message in result.stderr
    assert command(*adding("a.com"), "--add-endpoint", "b.com").returncode == 1
    assert command(*adding("a.com"), "--wait", "--dry-run").returncode == 2
    assert command("set", "--global", "--wait", "--policy", "x").returncode == 2
    assert "no policy version 9" in command("get", "demo", "--rev", 9).stderr
    assert "not found" in command("get", "absent").stderr
    assert statuses(command) == ["Loaded"]


def test_concurrent_updates_are_all_kept(ultari, command):
    hosts = [f"h{n}.example.com" for n in range(20)]
    running = [ultari.popen("policy", *adding(host), "--wait") for host in hosts]
    assert [process.wait() for process in running] == [0] * 20
    text = command("get", "demo", "--base").ok()
    assert all(f"host: {host}\n" in text for host in hosts)
    page = json.loads(command("list", "demo", "-o", "json").ok())
    assert [each["status"] for each in page["revisions"]] == ["Loaded"] + ["Superseded"] * 19
    assert statuses(command, "demo", "--page-token", page["next_page_token"]) == ["Superseded"]


def test_a_stopped_sandbox_loads_at_its_start(ultari, command):
    ultari.call("sandbox", "stop", "demo").ok()
    command(*adding("a.com")).ok()
    result = command(*adding("b.com"), "--wait")
    assert result.returncode == 0 and "is not running" in result.stderr
    assert statuses(command)[:2] == ["Pending", "Superseded"]
    ultari.call("sandbox", "start", "demo").ok()
    assert statuses(command) == ["Loaded", "Superseded", "Superseded"]


def test_waiting_times_out_and_the_change_stands(ultari, command):
    supervisor = ultari.sandbox("demo")["pid"]
    os.kill(supervisor, signal.SIGSTOP)
    try:
        assert command(*adding("a.com"), "--wait", "--timeout", 0).returncode == 124
        assert statuses(command) == ["Pending", "Loaded"]
    finally:
        os.kill(supervisor, signal.SIGCONT)
    wait_until(lambda: statuses(command) == ["Loaded", "Superseded"])


def test_waiting_ends_with_the_sandbox(ultari, command):
    supervisor = ultari.sandbox("demo")["pid"]
    os.kill(supervisor, signal.SIGSTOP)
    waiting = ultari.popen("policy", *adding("a.com"), "--wait")
    submitted = waiting.stderr.readline()
    os.kill(supervisor, signal.SIGKILL)
    assert "submitted" in submitted and "is not running" in waiting.stderr.readline()


def test_a_failed_load_is_reported(ultari):
    wide = ultari.policy_file(files(["/opt"]))
    ultari.call("policy", "set", "--global", "--yes", "--policy", wide).ok()
    ultari.create(name="demo")
    ultari.call("policy", "delete", "--global", "--yes").ok()
    result = ultari.call("policy", *adding("a.com"), "--wait")
    assert result.returncode == 1
    assert "✗ Policy version 2 failed to load: filesystem_policy takes away /opt" in result.stderr
    assert re.search(r"^2 +\w+ +Failed .* takes away", ultari.call("policy", "list").ok(), re.M)
    for verb in ("stop", "start"):
        ultari.call("sandbox", verb, "demo").ok()
    assert re.search(r"Status: +Loaded", ultari.call("policy", "get").ok())


def test_the_global_policy_has_revisions_and_asks_first(ultari):
    def command(*arguments):
        return ultari.call("policy", *arguments, "--global")

    first, second = (ultari.policy_file(allow(host)) for host in ("a.com", "b.com"))
    assert "add --yes" in command("set", "--policy", first).stderr
    assert "no global policy" in command("get").stderr
    for file in (first, second, second):
        command("set", "--yes", "--policy", file).ok()
    assert statuses(command, "--page-size", 5) == ["Loaded", "Superseded"]
    assert "a.com" in command("get", "--rev", 1, "--full").ok()
    assert command("delete").returncode == 1
    command("delete", "--yes").ok()
    assert command("get").returncode == 1
    assert "version 3 submitted" in command("set", "--yes", "--policy", second).stderr


def test_the_api_takes_a_policy_as_an_object(ultari, command):
    curl, path = Gateway(ultari).curl, "/v1/sandboxes/demo/policy"
    assert curl("PUT", path, {"policy": allow("a.com")})[1]["version"] == 2
    assert curl("GET", f"{path}/wait?version=2")[1]["outcome"] == "loaded"
    saved = curl("GET", f"{path}?view=base")[1]["policy"]
    assert curl("PUT", path, {"policy": saved})[1]["unchanged"]
    assert curl("PUT", path, {"policy": "version: 2"})[0] == 400
    assert curl("PUT", path, {"policy": allow("a.com", protocol="sql")})[0] == 400
    assert curl("PATCH", path, {"remove_rules": ["test"]})[1]["version"] == 3


def test_a_refused_update_names_rules_and_no_lines(command):
    command(*adding("a.test")).ok()
    clashing = ("--add-endpoint", "a.test:443:full:rest::allowed-ip=10.0.0.1", "--rule-name", "b")
    refusal = command("update", "demo", *clashing, "--binary", CURL).stderr
    assert refusal.startswith("ultari: ambiguous: a.test in rule 'allow_a_test_443' and a.test in")
