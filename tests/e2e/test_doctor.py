"""Hosts that cannot build a fence: `doctor check` and `run` give the same cause and remedy.

Each fault is arranged in namespaces, or under a filter, of the test's own.
"""

import sys

import pytest

from floor import older_kernel

# Runs a command with landlock_create_ruleset failing with the given errno.
WITHOUT_LANDLOCK = """
import ctypes, os, struct, sys
steps = [(0x20, 0, 0, 0), (0x15, 0, 1, 444), (6, 0, 0, 0x50000 | int(sys.argv[1]))]
steps.append((6, 0, 0, 0x7FFF0000))
code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
program = struct.pack("HP", len(steps), ctypes.addressof(code))
libc = ctypes.CDLL(None)
assert libc.prctl(38, 1, 0, 0, 0) == 0 and libc.prctl(22, 2, program, 0, 0) == 0
os.execv(sys.argv[2], sys.argv[2:])
"""

NO_USER_NAMESPACES = "echo 0 > /proc/sys/user/max_user_namespaces"


def after(script):
    return ["unshare", "--map-root-user", "--mount", "sh", "-ec", f'{script}; exec "$@"', "sh"]


def assert_refused(ultari, prefix, *words):
    for command in (["doctor", "check"], ["run", "--", "touch", "ran"]):
        result = ultari.host(*prefix, ultari.path, *command)
        assert result.returncode == 1
        assert all(word in result.stderr for word in words), result.stderr
        assert "All checks passed" not in result.stdout
    assert not (ultari.work / "ran").exists()


def test_a_good_host_passes_from_any_folder(ultari):
    for folder in (ultari.work, ultari.home, "/"):
        assert ultari.call("doctor", "check", cwd=folder).ok().endswith("\nAll checks passed.\n")
    assert list(ultari.work.iterdir()) == []


@pytest.mark.parametrize("errno, remedy", [(38, "Linux 6.2"), (95, "lsm=")])
def test_no_landlock(ultari, errno, remedy):
    assert_refused(ultari, [sys.executable, "-c", WITHOUT_LANDLOCK, errno], "Landlock", remedy)


@pytest.mark.only_as("user")
def test_the_landlock_of_linux_6_1(ultari):
    assert_refused(ultari, [older_kernel(ultari.folder, abi=2)], "ABI 2", "6.2", "--driver vm")


@pytest.mark.only_as("user")
def test_user_namespaces_switched_off(ultari):
    assert_refused(ultari, after(NO_USER_NAMESPACES), "sysctl user.max_user_namespaces")


@pytest.mark.only_as("user")
def test_user_namespaces_restricted_by_apparmor(ultari):
    setting = "/proc/sys/kernel/apparmor_restrict_unprivileged_userns"
    script = f"{NO_USER_NAMESPACES}; mount -t tmpfs none /proc/sys/kernel; echo 1 > {setting}"
    assert_refused(ultari, after(script), "AppArmor", f'"{ultari.path}"', "userns,")


@pytest.mark.only_as("user")
def test_a_yama_that_would_stop_every_connection_is_named(ultari):
    setting = "/proc/sys/kernel/yama/ptrace_scope"
    for scope in 1, 2:
        script = f"mount -t tmpfs none /proc/sys/kernel; mkdir $(dirname {setting})"
        prefix = after(f"{script}; echo {scope} > {setting}")
        shown = ultari.host(*prefix, ultari.path, "doctor", "check").stdout
        assert ("set kernel.yama.ptrace_scope to 1" in shown) == (scope == 2)


def test_no_bwrap(ultari):
    script = 'for b in $(which -a bwrap); do mount --bind /dev/null "$b"; done'
    assert_refused(ultari, after(script), "install the bubblewrap package")


@pytest.mark.only_as("user")
def test_old_bwrap(ultari):
    old = ultari.folder / "bwrap"
    old.write_text("#!/bin/sh\necho 'bwrap: Unknown option --disable-userns' >&2; exit 1\n")
    old.chmod(0o755)
    assert_refused(ultari, after(f'mount --bind {old} "$(which bwrap)"'), "too old", "0.8.0")


@pytest.mark.only_as("user")
def test_a_container_that_masks_proc(ultari):
    assert_refused(ultari, after("mount --bind /dev/null /proc/uptime"), "systempaths=unconfined")


@pytest.mark.only_as("root")
def test_root_that_cannot_drop_its_rights(ultari):
    assert_refused(ultari, after("true"), "as an ordinary user")


def test_a_bwrap_on_the_path_is_never_run(ultari):
    planted = ultari.work / "bwrap"
    planted.write_text(f"#!/bin/sh\n: > {ultari.work}/escaped\n")
    planted.chmod(0o755)
    ultari.environment["PATH"] = f"{ultari.work}:{ultari.environment['PATH']}"
    ultari.run("true").ok()
    assert not (ultari.work / "escaped").exists()
