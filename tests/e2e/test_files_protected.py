"""Read-only names inside writable folders, while both sides change those folders."""

import json
import shutil

import pytest

from rig import layout
from rig.policies import files
from rig.product import wait_until
from rig.shell import Shell, which_succeed


def test_read_only_inside_writable_holds(ultari):
    (ultari.work / "a/b/keep/scratch").mkdir(parents=True)
    (ultari.work / "a/b/keep/file").touch()
    policy = files([ultari.work / "a/b/keep"], [ultari.work / "a/b/keep/scratch"])
    refused = ["touch a/b/keep/new", "rm a/b/keep/file", "mv a/b/keep k", "mv a/b a/c", "mv a z"]
    allowed = ["touch a/b/keep/scratch/new", "touch a/b/x"]
    allowed += ["python3 -c \"import os; os.rename('a/b/x', 'x')\""]
    assert which_succeed(ultari, refused + allowed, policy=policy) == allowed


def test_the_policy_file_is_read_only_also_behind_a_link(ultari):
    (ultari.work / "conf").mkdir()
    (ultari.work / "conf/real.yaml").write_text(json.dumps(files()))
    (ultari.work / "policy.yaml").symlink_to("conf/real.yaml")
    attempts = ["echo >> policy.yaml", "rm policy.yaml", "ln -sf x policy.yaml", "mv conf c"]
    attempts += ["rm conf/real.yaml", "test -s policy.yaml"]
    assert which_succeed(ultari, attempts, flags=["--policy", "policy.yaml"]) == attempts[-1:]


def test_the_executable_and_the_link_that_started_it_are_read_only(ultari):
    (ultari.work / "build").mkdir()
    shutil.copy(ultari.path, ultari.work / "build/ultari")
    ultari.path = ultari.work / "link"
    ultari.path.symlink_to("build/ultari")
    attempts = ["rm build/ultari", "chmod 777 build/ultari", "mv build b", "ln -sf x link"]
    assert which_succeed(ultari, [*attempts, "touch build/other"]) == ["touch build/other"]


def test_the_guests_kernel_is_read_only(ultari):
    (ultari.work / "vmlinuz").touch()
    setting = ["--key=vm_kernel", "--value", ultari.work / "vmlinuz"]
    ultari.call("settings", "set", "--global", "--yes", *setting).ok()
    attempts = ["echo >> vmlinuz", "rm vmlinuz", "touch other"]
    assert which_succeed(ultari, attempts, flags=["--driver", "bwrap"]) == ["touch other"]


def test_the_roots_that_the_supervisor_trusts_are_read_only(ultari):
    shutil.copy(layout.CA_BUNDLE, ultari.work / "roots.pem")
    (ultari.work / "certs").mkdir()
    ultari.environment |= {"SSL_CERT_FILE": "roots.pem", "SSL_CERT_DIR": "/etc/ssl/certs:certs"}
    attempts = ["echo >> roots.pem", "rm roots.pem", "touch certs/0.0", "mv certs c"]
    assert which_succeed(ultari, attempts) == []


def test_the_folder_of_trusted_roots_is_no_work_directory(ultari):
    ultari.environment["SSL_CERT_DIR"] = "."
    result = ultari.run("true")
    assert result.returncode != 0 and "SSL_CERT_DIR" in result.stderr


@pytest.mark.parametrize("folder", ["/usr/bin", "/usr/local"])
def test_a_folder_of_the_hosts_programs_is_no_work_directory(ultari, folder):
    result = ultari.run("true", cwd=folder)
    assert result.returncode != 0 and "a system folder" in result.stderr


@pytest.mark.drivers
@pytest.mark.shares_files
def test_protection_returns_when_the_host_replaces_a_file(ultari):
    (ultari.work / "kept").touch()
    shell = Shell(ultari, policy=files([ultari.work / "kept"]))
    for value in ("one", "two"):
        (ultari.work / "new").write_text(value)
        (ultari.work / "new").rename(ultari.work / "kept")
        wait_until(lambda: shell.can("! (true >> kept)"))
        assert shell.can(f"grep {value} kept")
        assert not shell.can("rm kept")
    assert shell.finish() == ""


def test_a_new_name_is_set_aside_when_it_appears(ultari):
    shell = Shell(ultari, policy=files([ultari.work / "settings"]))
    assert shell.can("mkdir s && echo planted > s/file && mv s settings")
    [aside] = wait_until(lambda: list(ultari.work.glob("settings.set-aside-*")))
    assert (aside / "file").read_text() == "planted\n"
    assert not (ultari.work / "settings").exists()
    assert aside.name in shell.finish()
    assert ultari.logs(aside.name)


def test_an_editor_may_move_the_policy_away_and_write_it_anew(ultari):
    policy = ultari.work / "policy.yaml"
    policy.write_text("version: 1\n")
    shell = Shell(ultari, policy=policy)
    backup = policy.rename(ultari.work / "policy.yaml~")
    policy.write_text("version: 1 # edited\n")
    backup.unlink()
    wait_until(lambda: shell.can("grep edited policy.yaml && ! test -w policy.yaml"))
    assert shell.finish() == ""


def test_a_missing_read_only_path_cannot_be_created(ultari):
    ultari.sh("echo planted > settings", policy=files([ultari.work / "settings"])).ok()
    assert [path.name[:18] for path in ultari.work.iterdir()] == ["settings.set-aside"]
