"""Sandboxes while gateways, supervisors and commands are killed."""

import fcntl
import http.client
import json
import os
import shutil
import signal
import socket
import time
from contextlib import closing, suppress
from pathlib import Path

import pytest

from rig.advisor import Reviewer
from rig.census import descendants
from rig.gateway import Gateway, is_alive, parent_of
from rig.keys import ATTACHED, KEY, provide
from rig.policies import allow
from rig.product import wait_until

HOST = "api.github.com"
FETCHING = f"while curl -sf https://{HOST}/zen >/dev/null; do echo >>fetched; sleep .02; done"
SETTING = ("--key", "ocsf_json_enabled", "--value", "true")


def sh(script):
    return "/bin/sh", "-c", script


def kill_and_await(pids):
    for pid in pids:
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
    wait_until(lambda: not any(map(is_alive, pids)), "them to die")


def await_more_traffic(ultari):
    before = len(wait_until(lambda: ultari.read("fetched")))
    wait_until(lambda: len(ultari.read("fetched")) > before + 1, "more requests to succeed")


def folders(ultari):
    return sorted(each.name for each in ultari.state.glob("sandboxes/*"))


class Ticket:
    """Asks to launch a sandbox itself, as the commands do."""

    def __init__(self, ultari, path, **body):
        ultari.call("gateway", "start").ok()
        self._connection = http.client.HTTPConnection("ultari")
        self._connection.sock = socket.socket(socket.AF_UNIX)
        self._connection.sock.connect(str(ultari.state / "gateway.sock"))
        self._connection.request("POST", path, json.dumps(body | {"launcher": "client"}))
        self._reply = self._connection.getresponse()
        self.text = self._reply.readline().decode()

    def close(self):
        self._reply.close()
        self._connection.close()


def test_traffic_goes_on_without_a_gateway_and_the_next_reattaches(ultari, origin):
    ultari.create(*sh(FETCHING), policy=allow(HOST)).ok()
    supervisor, gateway = ultari.sandbox()["pid"], Gateway(ultari).pid()
    kill_and_await([parent_of(gateway), gateway])
    await_more_traffic(ultari)

    wait_until(lambda: ultari.sandbox()["pid"] == supervisor, "it to reattach")
    assert ultari.sandbox()["phase"] == "Ready"
    ultari.call("settings", "set", *SETTING).ok()
    wait_until(lambda: list(ultari.files().parent.glob("sandbox*.jsonl")), "the push to arrive")
    ultari.call("sandbox", "stop").ok()
    wait_until(lambda: not is_alive(supervisor))


def test_a_run_outlives_the_gateway(ultari):
    run = ultari.start(*sh("echo up; read line; exit 3"), stdin=-1)
    run.stdout.readline()
    Gateway(ultari).kill()
    assert ultari.names() == [ultari.name]
    assert run.communicate("\n") == ("", "") and run.returncode == 3
    assert ultari.sandbox()["exit_code"] == 3


def test_an_end_is_known_though_no_gateway_saw_it(ultari):
    script = "until [ -e go ]; do sleep .01; done; exit 5"
    ultari.create(*sh(script), name="kept").ok()
    ultari.create(*sh(script), name="passing", flags=("--detach", "--no-keep")).ok()
    supervisors = [ultari.sandbox(name)["pid"] for name in ("kept", "passing")]
    ultari.call("gateway", "stop").ok()
    for name in ("kept", "passing"):
        (ultari.files(name) / "go").touch()
    wait_until(lambda: not any(map(is_alive, supervisors)))
    assert ultari.names() == ["kept"]
    assert ultari.sandbox("kept")["exit_code"] == 5


@pytest.mark.drivers
def test_losing_the_supervisor_ends_the_workload_and_start_recovers(ultari, origin):
    ultari.create(*sh(f"setsid sleep 99 & {FETCHING}"), policy=allow(HOST)).ok()
    await_more_traffic(ultari)
    supervisor = ultari.sandbox()["pid"]
    inside = descendants(supervisor)
    kill_and_await([supervisor])
    sandbox = ultari.sandbox()
    assert (sandbox["phase"], sandbox["reason"]) == ("Error", "SupervisorLost")
    wait_until(lambda: not any(map(is_alive, inside)), "the workload to end")
    if ultari.cluster:
        ultari.cluster.await_none("pods")

    size = len(ultari.read("fetched"))
    ultari.call("sandbox", "start").ok()
    await_more_traffic(ultari)
    assert len(ultari.read("fetched")) > size


def test_losing_the_fence_is_an_error(ultari):
    ultari.create("sleep", "99").ok()
    kill_and_await(descendants(ultari.sandbox()["pid"])[1:3])
    assert ultari.await_phase("Error")["reason"] == "RuntimeFailed"


def test_after_a_reboot_status_is_true_and_nothing_is_lost(ultari, origin):
    ultari.create(name="stopped").ok()
    ultari.call("sandbox", "stop").ok()
    ultari.create(*sh(FETCHING), name="demo", policy=allow(HOST)).ok()
    ultari.call("settings", "set", *SETTING).ok()
    await_more_traffic(ultari)
    before, gateway = ultari.sandbox(), Gateway(ultari).pid()
    kill_and_await([parent_of(gateway), gateway, before["pid"], *descendants(before["pid"])])

    assert [ultari.sandbox(name)["phase"] for name in ("stopped", "demo")] == ["Stopped", "Error"]
    assert (ultari.files() / "fetched").exists()
    ultari.call("sandbox", "start").ok()
    await_more_traffic(ultari)
    assert [ultari.sandbox()[key] for key in ("id", "policy")] == [before["id"], before["policy"]]
    assert "ocsf_json_enabled = true" in ultari.call("settings", "get").ok()


def test_approvals_and_keys_outlast_a_reboot(ultari, origin):
    provide(ultari)
    ultari.create(flags=(*ATTACHED, "--detach"), policy=allow("other.test")).ok()
    assert ultari.exec_sh(f"echo $KEY >saved; curl https://{HOST}/").returncode == 56
    reviewer = Reviewer(ultari)
    reviewer.approve(reviewer.await_chunk()["id"])
    supervisor, gateway = ultari.sandbox()["pid"], Gateway(ultari).pid()
    kill_and_await([parent_of(gateway), gateway, supervisor, *descendants(supervisor)])

    ultari.call("sandbox", "start").ok()
    keyed = '-H "X-Key: $(cat saved)" https://api.example.com/v1'
    ultari.exec_sh(f"curl -f https://{HOST}/ && curl -f {keyed}").ok()
    assert [request.headers["X-Key"] for request in origin.requests] == [None, KEY]


@pytest.mark.only_as("user")
def test_a_supervisor_that_hangs_is_killed_by_a_stop(ultari):
    ultari.create().ok()
    supervisor = ultari.sandbox()["pid"]
    os.kill(supervisor, signal.SIGSTOP)
    ultari.call("sandbox", "stop").ok()
    assert ultari.sandbox()["phase"] == "Stopped"
    wait_until(lambda: not is_alive(supervisor))


def test_a_launcher_that_leaves_takes_the_new_sandbox_along(ultari):
    with closing(Ticket(ultari, "/v1/sandboxes", name="demo")):
        assert ultari.sandbox("demo")["phase"] == "Provisioning"
    wait_until(lambda: ultari.names() == [])
    assert folders(ultari) == []


def test_an_earlier_generation_is_refused(ultari):
    ultari.create(*sh("echo >>starts"), name="demo", flags=()).ok()
    with closing(Ticket(ultari, "/v1/sandboxes/demo/start")) as earlier:
        pass
    ultari.await_phase("Error")
    with closing(Ticket(ultari, "/v1/sandboxes/demo/start")):
        ultari.call("sandbox", "launch", input=earlier.text).ok()
    assert "earlier start" in ultari.await_phase("Error")["message"]
    assert (ultari.files() / "starts").read_text() == "\n"
    ultari.call("sandbox", "start").ok()


def test_a_start_fails_at_once_if_its_gateway_dies(ultari):
    ultari.create().ok()
    ultari.call("sandbox", "stop").ok()
    folder = os.open(ultari.files().parent, os.O_RDONLY)
    fcntl.flock(folder, fcntl.LOCK_EX)
    start = ultari.popen("sandbox", "start", ultari.name)
    wait_until(lambda: descendants(start.pid), "it to have its ticket")
    Gateway(ultari).kill()
    ultari.await_phase("Error")
    os.close(folder)
    assert "the gateway went away" in start.communicate()[1]
    ultari.call("sandbox", "start").ok()


@pytest.mark.only_as("user")
def test_a_start_brings_back_a_gateway_that_went_with_its_keeper(ultari):
    ultari.create().ok()
    ultari.call("sandbox", "stop").ok()
    gateway, folder = Gateway(ultari).pid(), os.open(ultari.files().parent, os.O_RDONLY)
    fcntl.flock(folder, fcntl.LOCK_EX)
    start = ultari.popen("sandbox", "start", ultari.name)
    wait_until(lambda: descendants(start.pid), "it to have its ticket")
    os.kill(gateway, signal.SIGSTOP)
    os.close(folder)
    log = ultari.files().parent / "sandbox.log"
    wait_until(lambda: log.read_text().count("LIFECYCLE:START") == 2, "the fence")
    kill_and_await([parent_of(gateway), gateway])
    assert start.wait() == 0, start.stderr.read()


@pytest.mark.parametrize("victim", ["command", "gateway"])
def test_kills_during_create_and_delete_leave_nothing_half_made(ultari, victim):
    def interrupt(delay_ms, *arguments):
        gateway = Gateway(ultari).pid()
        command = ultari.popen("sandbox", *arguments)
        time.sleep(delay_ms / 1000)
        os.kill(command.pid if victim == "command" else gateway, signal.SIGKILL)
        command.wait()

    def settled():
        listed = json.loads(ultari.call("sandbox", "list", "-o", "json").ok())["sandboxes"]
        whole = sorted(each["name"] for each in listed) == folders(ultari)
        return whole and all(each["phase"] == "Ready" for each in listed)

    for delay_ms in range(0, 24, 2):
        interrupt(delay_ms, "create", "--name", f"box-{delay_ms}")
        wait_until(settled, "the create to be whole or undone")
    ultari.call("sandbox", "delete", "--all").ok()
    for delay_ms in range(0, 12, 2):
        ultari.create().ok()
        interrupt(delay_ms, "delete", ultari.name)
        wait_until(settled, "the delete to be whole or undone")
    wait_until(lambda: not list(ultari.state.glob("trash/*")), "the files to be removed")


def test_starts_and_stops_leak_nothing_in_the_gateway(ultari):
    def descriptors():
        return int(status.read_text().partition("FDSize:")[2].split()[0])

    status = Path(f"/proc/{Gateway(ultari).pid()}/status")
    before = descriptors()
    for _ in range(before + 8):
        ultari.run("true").ok()
    assert descriptors() == before


def test_a_restart_finds_nothing_left_of_the_run_before(ultari):
    script = "cat /proc/[0-9]*/comm | grep -c sleep >>found; setsid sleep 99 & sleep .05; exit 1"
    ultari.create(*sh(script), flags=("--detach", "--restart-policy", "always")).ok()
    wait_until(lambda: ultari.sandbox()["restarts"] >= 2)
    assert (ultari.files() / "found").read_text().startswith("0\n0\n")


def test_the_policy_file_stays_out_of_reach_on_every_start(ultari):
    policy = ultari.work / "policy.yaml"
    policy.write_text("version: 1\n")
    script = "echo '#' >>policy.yaml; mv policy.yaml moved; echo >>tried"
    ultari.create(*sh(script), policy="version: 1", flags=("--workdir", ".")).ok()
    assert not policy.exists(), "another file is not protected"

    policy.write_text("version: 1\n")
    ultari.create(*sh(script), policy=policy, flags=("--workdir", ".")).ok()
    ultari.call("sandbox", "start").ok()
    ultari.await_phase("Completed")
    assert (ultari.work / "tried").read_text() == "\n\n\n"
    assert policy.read_text() == "version: 1\n"


def test_files_that_the_store_has_forgotten_are_not_handed_on(ultari):
    ultari.create("touch", "private", name="demo", flags=()).ok()
    ultari.call("gateway", "stop").ok()
    for file in ultari.state.glob("gateway.db*"):
        file.unlink()
    assert "move that folder away" in ultari.create(name="demo").stderr
    assert (ultari.files() / "private").exists()


def test_removing_the_state_folder_leaves_no_sandbox_running(ultari):
    ultari.create().ok()
    supervisor = ultari.sandbox()["pid"]
    ultari.call("gateway", "stop").ok()
    shutil.rmtree(ultari.state, ignore_errors=True)  # its last log line may land meanwhile
    wait_until(lambda: not is_alive(supervisor), "the sandbox to stop")


def test_a_run_does_not_start_without_its_gateway(ultari):
    ultari.state.mkdir(0o700)
    (ultari.state / "gateway.db").write_text("this is no database" * 99)
    result = ultari.run("touch", "ran")
    assert result.returncode == 1 and "gateway.db" in result.stderr
    assert not (ultari.work / "ran").exists()
