"""Read-only names inside writable folders, while both sides change those folders."""

import json
import shutil
import subprocess

import pytest

from rig import layout, vm
from rig.policies import files
from rig.product import wait_until

GIT = ["git", "-c", "user.name=Test", "-c", "user.email=test@example.com"]


@pytest.fixture
def repository(ultari):
    ultari.host("git", "init", "-q").ok()
    return ultari.work / ".git"


class Shell:
    """A running sandbox that takes one command at a time."""

    def __init__(self, ultari, **options):
        self.process = ultari.start("sh", stdin=subprocess.PIPE, **options)
        assert self.can("true")

    def can(self, command):
        self.process.stdin.write(f"({command}) >/dev/null 2>&1; echo $?\n")
        self.process.stdin.flush()
        return int(self.process.stdout.readline()) == 0

    def finish(self):
        return vm.without_notice(self.process.communicate()[1])


def which_succeed(ultari, commands, **options):
    script = 'for c; do (eval "$c") 2>/dev/null && echo "$c"; done; true'
    return ultari.sh(script, *commands, **options).ok().splitlines()


@pytest.mark.drivers
def test_git_works_but_hooks_and_config_are_read_only(ultari, repository):
    config = (repository / "config").read_text()
    attempts = ["echo >> .git/config", "git config core.pager x", "touch .git/hooks/pre-commit"]
    attempts += ["rm .git/config", "mv .git/hooks h", "mv .git g", "ln .git/config c"]
    attempts += ["chmod 777 .git/config"]
    assert which_succeed(ultari, attempts) == []
    ultari.sh('echo a > a; git add a; "$@" commit -qm first', *GIT).ok()
    assert ultari.host("git", "log", "--format=%s").ok() == "first\n"
    assert (repository / "config").read_text() == config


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


def test_the_git_file_of_a_linked_worktree_is_read_only(ultari):
    (ultari.work / ".git").write_text("gitdir: /elsewhere\n")
    assert which_succeed(ultari, ["echo >> .git", "rm .git"]) == []


@pytest.mark.parametrize("is_repository", [True, False])
def test_no_litter_during_a_run_or_after_a_kill(ultari, is_repository):
    if is_repository:
        ultari.host("git", "init", "-q", "--template=").ok()
    before = set(ultari.work.rglob("*"))
    shell = Shell(ultari)
    assert set(ultari.work.rglob("*")) == before
    shell.process.kill()
    shell.finish()
    assert set(ultari.work.rglob("*")) == before


@pytest.mark.drivers
def test_protection_returns_when_the_host_replaces_a_file(ultari, repository):
    shell = Shell(ultari)
    for value in ("one", "two"):
        ultari.host("git", "config", "user.name", value).ok()
        wait_until(lambda: shell.can("! (true >> .git/config)"))
        assert shell.can(f"grep {value} .git/config")
        assert not shell.can("rm .git/config")
    assert shell.finish() == ""


def test_an_editor_may_move_the_policy_away_and_write_it_anew(ultari):
    policy = ultari.work / "policy.yaml"
    policy.write_text("version: 1\n")
    shell = Shell(ultari, policy=policy)
    backup = policy.rename(ultari.work / "policy.yaml~")
    policy.write_text("version: 1 # edited\n")
    backup.unlink()
    wait_until(lambda: shell.can("grep edited policy.yaml && ! test -w policy.yaml"))
    assert shell.finish() == ""


@pytest.mark.drivers
def test_new_hooks_are_set_aside_when_they_appear(ultari):
    ultari.host("git", "init", "-q", "--template=").ok()
    shell = Shell(ultari)
    assert shell.can("mkdir h && echo evil > h/pre-commit && mv h .git/hooks")
    [aside] = wait_until(lambda: list(ultari.work.glob(".git/hooks.set-aside-*")))
    assert (aside / "pre-commit").read_text() == "evil\n"
    assert not (ultari.work / ".git/hooks").exists()
    assert aside.name in shell.finish()
    assert ultari.logs(aside.name)


@pytest.mark.parametrize(
    "command, name",
    [
        ("git init -q; git config core.pager less", ".git/config"),
        ("git init -q; git config remote.origin.url ./folder", ".git/config"),
        ("git init -q; ln .git/config second-name", ".git/config"),
        ("git init -q; touch .git/hooks/pre-commit", ".git/hooks"),
        ("mkdir -p g/hooks; touch g/hooks/update; mv g .git", ".git/hooks"),
        ("mkdir -p g/hooks; ln -s g .git", ".git"),
        ("echo gitdir: g > .git", ".git"),
    ],
)
def test_a_repository_made_in_the_sandbox_keeps_no_controls(ultari, command, name):
    result = ultari.sh(command)
    result.ok()
    assert not (ultari.work / name).exists()
    [aside] = ultari.work.glob(f"{name}.set-aside-*")
    assert aside.name in result.stderr


def test_an_ordinary_new_repository_stays_whole(ultari):
    result = ultari.sh("""
        set -e
        git init -q --object-format=sha256
        git config user.name Test; git config user.email test@example.com
        git remote add origin git@example.com:team/project.git
        git commit -qm first --allow-empty
    """)
    assert (result.returncode, result.stderr) == (0, "")
    assert ultari.host("git", "log", "--format=%an %s").ok() == "Test first\n"
    assert ultari.host("git", "remote").ok() == "origin\n"
    assert which_succeed(ultari, ["git config user.name x", "touch .git/hooks/x"]) == []


def test_a_new_config_that_is_changed_in_place_is_set_aside_during_the_run(ultari):
    shell = Shell(ultari)
    assert shell.can("git init -q")
    assert shell.can("echo 'pager = less' >> .git/config")
    [aside] = wait_until(lambda: list(ultari.work.glob(".git/config.set-aside-*")))
    assert aside.name in shell.finish()


def test_a_new_name_is_set_aside_even_after_a_kill(ultari):
    shell = Shell(ultari)
    assert shell.can("mkdir -p .git/hooks; touch .git/hooks/update")
    shell.process.kill()
    wait_until(lambda: list(ultari.work.glob(".git/hooks.set-aside-*")))


def test_a_missing_read_only_path_cannot_be_created(ultari):
    ultari.sh("echo planted > settings", policy=files([ultari.work / "settings"])).ok()
    assert [path.name[:18] for path in ultari.work.iterdir()] == ["settings.set-aside"]
