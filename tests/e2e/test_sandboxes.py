"""`ultari sandbox create|list|get|stop|start|delete`, and `run` as a sandbox."""

import json
import os
import re
from pathlib import Path

import pytest

from rig.gateway import Gateway, is_alive
from rig.product import wait_until

FOREGROUND = ()
SYSTEM = ["/usr", "/lib", "/bin", "/etc"]


def sh(script):
    return "/bin/sh", "-c", script


def test_with_no_command_it_returns_at_ready(ultari):
    created = ultari.call("sandbox", "create").ok()
    name = re.fullmatch(r"Created sandbox: ([a-z]+-[a-z]+)\n", created)[1]
    assert re.fullmatch(
        rf"NAME +CREATED +PHASE\n{name} +\d{{4}}-\d\d-\d\d \d\d:\d\d:\d\d +Ready\n",
        ultari.call("sb", "list").ok(),
    )
    shown = ultari.call("sandbox", "get")
    assert shown.stderr == f"→ Using sandbox '{name}' (last used)\n"
    for line in (f"Name: {name}", "Phase: Ready", "Policy source: sandbox", "Revision: 1"):
        assert line in shown.ok().splitlines()

    supervisor = ultari.sandbox(name)["pid"]
    assert ultari.call("sandbox", "delete", name).ok() == f"✓ Deleted sandbox {name}\n"
    assert ultari.call("sandbox", "list").ok() == "No sandboxes found.\n"
    assert not [*ultari.state.glob("sandboxes/*"), *ultari.state.glob("trash/*")]
    wait_until(lambda: not is_alive(supervisor), "the supervisor to end")
    assert "none was used last" in ultari.call("sandbox", "get").stderr


@pytest.mark.parametrize(
    "code, phase, reason",
    [(0, "Completed", "MainProcessCompleted"), (7, "Error", "MainProcessFailed")],
)
def test_a_foreground_command_gives_its_output_and_code(ultari, code, phase, reason):
    result = ultari.create(*sh(f"cat; pwd; echo $HOME; exit {code}"), flags=FOREGROUND, input="a\n")
    assert (result.returncode, result.stdout) == (code, "a\n/sandbox\n/sandbox\n")
    sandbox = ultari.sandbox()
    assert (sandbox["phase"], sandbox["reason"], sandbox["exit_code"]) == (phase, reason, code)


@pytest.mark.drivers(always_boot=True)
def test_files_and_variables_outlast_a_stop(ultari):
    ultari.create(*sh("echo $A >>starts; exec sleep 99"), name="demo", env={"A": "b c"}).ok()
    wait_until(lambda: ultari.read("starts"))
    for _ in range(2):
        assert ultari.call("sandbox", "stop", "demo").ok() == "✓ Stopped sandbox demo\n"
        assert ultari.sandbox()["phase"] == "Stopped"
    for _ in range(2):
        assert ultari.call("sandbox", "start", "demo").ok() == "✓ Started sandbox demo\n"
        assert ultari.sandbox()["phase"] == "Ready"
    wait_until(lambda: ultari.read("starts") == "b c\nb c\n")
    assert ultari.sandbox()["generation"] == 2


def test_a_stop_lets_the_command_finish(ultari):
    ultari.create(*sh("trap 'echo bye >last; exit' TERM; : >up; sleep 99 & wait")).ok()
    wait_until((ultari.files() / "up").exists)
    ultari.call("sandbox", "stop").ok()
    assert (ultari.files() / "last").read_text() == "bye\n"


@pytest.mark.only_as("user")
def test_a_command_that_ignores_the_stop_is_killed(ultari):
    ultari.create(*sh("trap '' TERM; : >up; sleep 99")).ok()
    wait_until((ultari.files() / "up").exists)
    stopping = ultari.popen("sandbox", "stop")
    ultari.await_phase("Stopping")
    assert "in phase Stopping" in ultari.call("sandbox", "start").stderr
    assert stopping.wait() == 0
    assert ultari.sandbox()["phase"] == "Stopped"


def test_sandboxes_do_not_share_their_files(ultari):
    ultari.create(*sh("echo mine >file"), flags=FOREGROUND).ok()
    script = f"ls -A /sandbox; ls {ultari.files()} 2>/dev/null; true"
    assert ultari.create(*sh(script), flags=FOREGROUND).ok() == ""


def test_only_what_the_policy_makes_writable_is(ultari):
    files = {"include_workdir": False, "read_only": [*SYSTEM, "/sandbox"]}
    files["read_write"] = ["/sandbox/a/data"]
    script = "echo x >>a/data/kept; touch no a/no 2>&1 | wc -l"
    policy = {"version": 1, "filesystem_policy": files}
    assert ultari.create(*sh(script), policy=policy, flags=FOREGROUND).ok() == "2\n"
    ultari.call("sandbox", "start").ok()
    ultari.await_phase("Completed")
    assert (ultari.files() / "a/data/kept").read_text() == "x\nx\n"


def test_a_work_directory_is_shared_and_never_deleted(ultari):
    (ultari.work / "project").mkdir()
    flags = ("--workdir", "project", "--no-keep")
    assert ultari.create(*sh("pwd | tee made"), flags=flags).ok() == f"{ultari.work}/project\n"
    assert ultari.names() == []
    assert (ultari.work / "project/made").exists()


def test_deleting_copes_with_what_a_workload_leaves(ultari):
    (ultari.work / "precious").write_text("kept")
    code = f"""
import os
os.symlink({str(ultari.work)!r}, "link")
os.makedirs("closed/inner/most")
os.symlink({str(ultari.work)!r}, "closed/inner/link")
os.chmod("closed/inner", 0)
os.chmod("closed", 0)
for _ in range(5000):
    os.mkdir("deep")
    os.chdir("deep")
os.chmod("/sandbox", 0)
"""
    ultari.create("/usr/bin/python3", "-c", code, flags=FOREGROUND).ok()
    mode = ultari.work.stat().st_mode
    ultari.call("sandbox", "delete", ultari.name).ok()
    assert not [*ultari.state.glob("sandboxes/*"), *ultari.state.glob("trash/*")]
    assert (ultari.work / "precious").read_text() == "kept"
    assert ultari.work.stat().st_mode == mode


def test_deleting_several_all_or_none(ultari):
    for name in "abc":
        ultari.create(name=name).ok()
    assert "no sandbox absent" in ultari.call("sandbox", "delete", "absent", "a").ok()
    assert ultari.names() == ["b", "c"]
    assert ultari.call("sandbox", "delete").returncode == 2
    assert ultari.call("sandbox", "delete", "b", "--all").returncode == 2
    ultari.call("sandbox", "delete", "--all").ok()
    assert ultari.names() == []


def test_labels_selectors_and_pages(ultari):
    for name, team in (("a", "ml"), ("b", "web"), ("c", "ml")):
        flags = ("--label", f"team={team}", "--label", f"example.org/name={name}")
        ultari.create("true", name=name, flags=flags).ok()
    assert ultari.names("--selector", "team=ml") == ["a", "c"]
    assert ultari.names("--selector", "team=ml, example.org/name=c") == ["c"]
    assert ultari.names("--selector", "other=") == []
    assert "not a selector" in ultari.call("sandbox", "list", "--selector", "team").stderr

    page = json.loads(ultari.call("sandbox", "list", "--page-size", "2", "-o", "json").ok())
    assert [each["labels"]["team"] for each in page["sandboxes"]] == ["ml", "web"]
    assert ultari.names("--page-token", page["next_page_token"]) == ["c"]
    assert ultari.call("sandbox", "list", "--ids").ok().split()[0] == page["sandboxes"][0]["id"]


def test_a_credential_is_warned_of_and_never_shown(ultari):
    result = ultari.create(env={"MY_API_KEY": "hunter2", "KEYBOARD": "us"})
    assert re.findall(r"--env (\w+) looks", result.stderr) == ["MY_API_KEY"]
    assert ultari.sandbox()["env"] == ["MY_API_KEY", "KEYBOARD"]
    assert b"hunter2" not in Path(f"/proc/{ultari.sandbox()['pid']}/cmdline").read_bytes()
    quiet = ("--detach", "--no-credential-warnings")
    assert ultari.create(env={"MY_API_KEY": "hunter2"}, flags=quiet).stderr == ""


@pytest.mark.parametrize(
    "arguments, code, message",
    [
        (["--name", "Upper"], 1, "not a sandbox name"),
        (["--name", "../up"], 1, "not a sandbox name"),
        (["--label", "bare"], 2, "KEY=VALUE"),
        (["--label", "a=b,c"], 2, "not a label's value"),
        (["--label", "a=1", "--label", "a=2"], 1, "given twice"),
        (["--env", "OPENSHELL_X=1"], 2, "reserved"),
        (["--restart-policy", "often"], 2, "on-failure"),
        (["--workdir", "absent"], 1, "No such file"),
        (["--workdir", "../home"], 1, "your whole home folder"),
        (["--policy", "absent.yaml"], 1, "absent.yaml"),
        (["--detach", "--", "no-such-program"], 127, "no-such-program"),
        (["--", "no-such-program"], 127, "no-such-program"),
        (["--", "echo", os.fsdecode(b"\xff")], 1, "not UTF-8"),
    ],
)
def test_a_failed_create_leaves_nothing(ultari, arguments, code, message):
    result = ultari.call("sandbox", "create", *arguments)
    assert result.returncode == code and message in result.stderr, result.stderr
    assert ultari.names("--all") == []
    assert not list(ultari.state.glob("sandboxes/*"))


def test_a_name_is_given_once(ultari):
    racers = [ultari.popen("sandbox", "create", "--name", "same") for _ in range(6)]
    assert sorted(racer.wait() for racer in racers) == [0, 1, 1, 1, 1, 1]
    ultari.call("sandbox", "stop", "same").ok()
    assert "already exists" in ultari.run("true", name="same").stderr


def test_a_failed_start_keeps_the_sandbox(ultari):
    (ultari.work / "project").mkdir()
    ultari.create("true", flags=("--workdir", "project")).ok()
    (ultari.work / "project").rmdir()
    assert "No such file" in ultari.call("sandbox", "start").stderr
    assert (ultari.sandbox()["phase"], ultari.sandbox()["reason"]) == ("Error", "StartFailed")
    (ultari.work / "project").mkdir()
    ultari.call("sandbox", "start").ok()


def test_restart_on_failure_until_it_succeeds(ultari):
    script = "echo >>tries; [ $(wc -l <tries) = 3 ]"
    ultari.create(*sh(script), flags=("--detach", "--restart-policy", "on-failure")).ok()
    assert ultari.await_phase("Completed")["restarts"] == 2


def test_restart_always_backs_off_until_it_is_stopped(ultari):
    ultari.create("true", flags=("--detach", "--restart-policy", "always")).ok()
    wait_until(lambda: ultari.sandbox()["restarts"] >= 2)
    wait_until(lambda: ultari.sandbox()["reason"] == "RestartBackOff")
    ultari.call("sandbox", "stop").ok()
    assert ultari.sandbox()["phase"] == "Stopped"


def test_the_api_launches_sandboxes_itself(ultari):
    ultari.call("gateway", "start").ok()
    curl = Gateway(ultari).curl
    body = {"name": "demo", "command": sh("umask >>masks; exec sleep 99"), "labels": {"a": "b"}}
    status, sandbox = curl("POST", "/v1/sandboxes", body)
    assert (status, sandbox["phase"]) == (200, "Ready")
    masks = ultari.files("demo") / "masks"
    wait_until(lambda: masks.exists() and masks.read_text())
    assert curl("POST", "/v1/sandboxes", body)[0] == 409
    assert curl("POST", "/v1/sandboxes/demo/stop")[1]["phase"] == "Stopped"
    assert curl("POST", "/v1/sandboxes/demo/start")[1]["phase"] == "Ready"
    wait_until(lambda: masks.read_text() == "0022\n0022\n")
    assert curl("DELETE", "/v1/sandboxes/demo") == (200, {"deleted": True})
    assert curl("GET", "/v1/sandboxes/demo")[0] == 404

    status, reply = curl("POST", "/v1/sandboxes", {"command": ["no-such-program"]})
    assert status == 409 and "no-such-program" in reply["error"]["message"]
    for wrong in ({"policy": "version: 2"}, {"workdir": "relative"}, {"env": ["bare"]}):
        assert curl("POST", "/v1/sandboxes", wrong)[0] == 400
    assert ultari.names() == []


def test_a_run_is_listed_while_it_runs(ultari):
    run = ultari.start(*sh("echo up; exec sleep 99"), name="demo", flags=("--label", "a=b"))
    run.stdout.readline()
    assert ultari.names("--selector", "a=b") == ["demo"]
    assert ultari.sandbox()["phase"] == "Ready"
    ultari.call("sandbox", "stop").ok()
    assert run.wait() == 128 + 15
    assert (ultari.names(), ultari.names("--all")) == ([], ["demo"])
    assert ultari.logs("PROC:LAUNCH")
    assert "was one 'ultari run'" in ultari.call("sandbox", "start").stderr
    ultari.create(name="demo").ok()


def test_a_run_stores_neither_command_nor_variables(ultari):
    ultari.run("true", "hunter2", env={"A": "hunter2"}).ok()
    assert ultari.sandbox()["phase"] == "Completed"
    assert all(b"hunter2" not in file.read_bytes() for file in ultari.state.glob("gateway.db*"))


def test_old_runs_are_pruned(ultari):
    ultari.create("true", name="lasting", flags=FOREGROUND).ok()
    for number in range(103):
        ultari.run("true", name=f"r{number}").ok()
    kept = ["lasting", *(f"r{number}" for number in range(3, 103))]
    assert ultari.names("--all") == kept
    assert sorted(folder.name for folder in ultari.state.glob("sandboxes/*")) == sorted(kept)


@pytest.mark.parametrize(
    "flags, terminal", [((), False), (("--tty",), True), (("--tty", "--no-tty"), False)]
)
def test_the_last_word_on_a_terminal_wins(ultari, flags, terminal):
    assert (ultari.create("test", "-t", "1", flags=flags).returncode == 0) == terminal
