"""What is particular to Docker and Podman. The tests marked `drivers` cover the rest."""

import base64
import json
import os
import signal
from contextlib import suppress
from pathlib import Path

import pytest

from rig import drivers, engines, layout
from rig.gateway import is_alive
from rig.image_registry import PAIR, Registry, basic_auth
from rig.images import FOLDER, Entry, Image, link, program, system, tar, with_folders
from rig.policies import files
from rig.product import wait_until

on_engines = pytest.mark.drivers(*drivers.ENGINES)
DETACH = ("--detach", "--from")


def load(ultari, content=None, **settings):
    layer = tar(with_folders(content or {}))
    return ultari.engine.load(Image(system(), layer, packing=None, **settings))


def leases(ultari):
    return [*ultari.state.glob("engines/*/ultari-*")]


def container_of(ultari):
    (lease,) = leases(ultari)
    return lease.name


def holder_of(lease):
    """The attendant."""
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            for held in (process / "fd").iterdir():
                with suppress(OSError):
                    if held.readlink() == lease:
                        return int(process.name)
    raise AssertionError("nobody holds the lease")


def keeper_of(supervisor):
    return int(Path(f"/proc/{supervisor}/task/{supervisor}/children").read_text())


def await_no_container(ultari, name):
    wait_until(lambda: name not in ultari.engine.containers(), "the container to go")


@on_engines
def test_the_container_is_closed_labelled_and_gone_after_a_stop(ultari):
    ultari.create("sleep", "99").ok()
    name = container_of(ultari)
    assert name in ultari.engine.containers()
    (found,) = json.loads(ultari.engine.client("inspect", name))
    host = found["HostConfig"]
    assert host["NetworkMode"] == "none" and not host["Privileged"]
    assert "no-new-privileges" in host["SecurityOpt"]
    assert not any(mount["RW"] for mount in found["Mounts"])
    status = ultari.exec_sh("grep -E '^Cap(Eff|Prm)' /proc/self/status; cut -d: -f1 /proc/net/dev")
    assert status.ok().count("0" * 16) == 2 and status.stdout.split()[-1] == "lo"
    ultari.call("sandbox", "stop", ultari.name).ok()
    assert name not in ultari.engine.containers() and not leases(ultari)


@on_engines
def test_an_engine_is_chosen_for_its_image_and_the_user_owns_what_is_made(ultari):
    image = ultari.engine.load(Image(tar({"tool": program(ultari.path)}), packing=None))
    ultari.call("settings", "delete", "--global", "--yes", "--key", "default_driver").ok()
    script = ["/tool", "--version"]
    ultari.run(*script, flags=("--from", image), policy=files(["/"])).ok()
    assert ultari.sandbox()["driver"] == ultari.driver
    assert ultari.sh("id -u; : > made", flags=("--from", load(ultari))).ok() == (
        f"{os.geteuid() or 1000}\n"
    )
    assert (ultari.work / "made").stat().st_uid == os.geteuid()


@on_engines
def test_no_file_of_the_images_takes_the_place_of_ultari(ultari):
    """An engine follows the image's links to where it mounts things, and its volumes come last."""
    content = {".openshell/ultari": program("/bin/false"), "a/b/volume": link("/.openshell")}
    image = load(ultari, content, Volumes={"/a/b/volume": {}})
    assert ultari.sh("echo ran", flags=("--from", image)).ok() == "ran\n"


@on_engines
def test_the_images_user_and_its_changes_across_a_stop(ultari):
    content = {"etc/passwd": "node:x:1234:1234::/n:/bin/sh\n", "opt/deep": FOLDER}
    content |= {"sandbox/notes": "image\n", "srv/own": Entry(mode=0o600, data=b"own", owner=1234)}
    image, policy = load(ultari, content, User="node"), files(["/srv"], ["/opt"])
    ultari.create("sleep", "99", flags=(*DETACH, image), policy=policy).ok()
    ultari.exec_sh("echo here > new && echo there > /opt/deep/new").ok()
    ultari.call("sandbox", "stop", ultari.name).ok()
    ultari.call("sandbox", "start", ultari.name).ok()
    seen = ultari.exec_sh("id -u; id -un; cat notes new /opt/deep/new").ok()
    assert seen.split() == ["1234", "node", "image", "here", "there"]
    if os.geteuid() == 0 or ultari.driver == "podman":
        assert ultari.exec("cat", "/srv/own").ok() == "own"
    ultari.call("sandbox", "delete", ultari.name).ok()
    wait_until(lambda: not [*ultari.state.glob("sandboxes/*"), *ultari.state.glob("trash/*")])


@on_engines
def test_limits_are_enforced_or_refused(ultari, driver):
    hog = ["python3", "-c", "b'x' * (300 << 20)"]
    result = ultari.create(*hog, flags=("--memory", "64Mi", "--cpu", "1"))
    rootless = os.geteuid() != 0 and driver != "docker"
    if rootless and result.returncode == 1:
        assert "did not apply --memory" in result.stderr or "says" in result.stderr
        assert not leases(ultari)
    else:
        assert result.returncode == 137 and "ran out of memory" in result.stderr


@on_engines
def test_a_container_that_is_removed_from_outside(ultari):
    ultari.create("sleep", "99").ok()
    ultari.engine.client("kill", container_of(ultari))
    assert ultari.await_phase("Error")["reason"] == "RuntimeFailed"
    assert not leases(ultari)


@pytest.mark.only_as("root")
@on_engines
@pytest.mark.parametrize("victims", ["keeper", "keeper attendant", "attendant keeper supervisor"])
def test_no_container_outlasts_a_crash(ultari, victims):
    ultari.create("sleep", "99").ok()
    name, supervisor = container_of(ultari), ultari.sandbox()["pid"]
    pids = {"supervisor": supervisor, "keeper": keeper_of(supervisor)}
    pids["attendant"] = holder_of(leases(ultari)[0])
    for number in (signal.SIGSTOP, signal.SIGKILL):
        for victim in victims.split():
            os.kill(pids[victim], number)
    ultari.await_phase("Error")
    await_no_container(ultari, name)
    wait_until(lambda: not is_alive(pids["attendant"]))
    ultari.call("driver", "list").ok()
    assert not leases(ultari)


@on_engines
def test_a_container_that_never_started_is_reconciled_and_others_are_left(ultari):
    image, lost, other = load(ultari), "ultari-0123456789abcdef", "ultari-fedcba9876543210"
    for name in (lost, other):
        ultari.engine.client("create", "--name", name, "--label=ultari=sandbox", image, "/bin/sh")
    folder = ultari.state / "engines" / ultari.driver
    folder.mkdir(parents=True)
    (folder / lost).touch()
    ultari.run("true").ok()
    left = ultari.engine.containers()
    ultari.engine.client("rm", other)
    assert other in left and lost not in left and not leases(ultari)


@on_engines
def test_a_pull_shows_progress_and_uses_the_saved_login(ultari, driver):
    motd = f"{driver} {ultari.folder.name}"
    layer = tar(with_folders({"etc/motd": motd}))
    Registry(ultari).push("team/app", "latest", Image(system(), layer))
    registry = Registry(ultari, auth=basic_auth(ultari))
    engines.allow_plain_http(ultari.home, registry.host)
    flags = ("--from", f"{registry.host}/team/app")
    refused = ultari.run("cat", "/etc/motd", flags=flags)
    assert refused.returncode == 1 and "cannot pull" in refused.stderr
    login = {"auths": {registry.host: {"auth": base64.b64encode(PAIR.encode()).decode()}}}
    (ultari.home / ".docker").mkdir()
    (ultari.home / ".docker/config.json").write_text(json.dumps(login))
    pulled = ultari.run("cat", "/etc/motd", flags=flags)
    assert pulled.ok() == motd and "Download complete" in pulled.stderr
    assert ultari.run("cat", "/etc/motd", flags=flags).stderr == ""


@pytest.mark.drivers("docker")
@pytest.mark.parametrize(
    "image, message",
    [("./app.tar", "docker load"), ("../containers", "docker load"), ("a/../b\x1b[2J", "\\u{1b}")],
)
def test_what_is_no_image_of_the_engines(ultari, image, message):
    result = ultari.run("true", flags=("--from", image))
    assert result.returncode == 1 and message in result.stderr and "\x1b" not in result.stderr


@on_engines
def test_doctor_builds_a_container(ultari):
    assert f"Driver       ok  {ultari.driver}" in ultari.call("doctor", "check").ok()
    assert not leases(ultari)


def listed(ultari):
    rows = json.loads(ultari.call("driver", "list", "-o", "json").ok())["drivers"]
    return {row["name"]: row for row in rows}


def set_default(ultari, name):
    setting = ["--key=default_driver", "--value", name]
    ultari.call("settings", "set", "--global", "--yes", *setting).ok()


@pytest.mark.parametrize(
    "name, variable", [("docker", "DOCKER_HOST"), ("podman", "CONTAINER_HOST")]
)
def test_a_driver_that_cannot_start_is_never_replaced(ultari, name, variable):
    ultari.environment[variable] = f"unix://{ultari.folder}/absent"
    results = [ultari.run("touch", "ran", flags=("--driver", name))]
    set_default(ultari, name)
    results += [ultari.run("touch", "ran"), ultari.create("true"), ultari.call("doctor", "check")]
    assert all(result.returncode and variable in result.stderr for result in results)
    assert not (ultari.work / "ran").exists()
    row = listed(ultari)[name]
    assert row["default"] and not row["available"] and variable in row["reason"]
    ultari.run("true", flags=("--driver", "bwrap")).ok()


def test_a_remote_engine_is_refused(ultari):
    ultari.environment["DOCKER_HOST"] = f"tcp://{layout.PRIVATE}:2375"
    assert "names no Unix socket" in ultari.run("true", flags=("--driver", "docker")).stderr


def test_a_sandbox_keeps_its_driver_when_the_default_changes(ultari):
    ultari.create().ok()
    ultari.call("sandbox", "stop", ultari.name).ok()
    set_default(ultari, "docker")
    ultari.call("sandbox", "start", ultari.name).ok()
    assert ultari.sandbox()["driver"] == "bwrap" and listed(ultari)["bwrap"]["available"]
