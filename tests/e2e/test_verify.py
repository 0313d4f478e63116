"""`doctor verify`, which also carries the checks of the fence that run on every driver."""

import json
import re
import signal
from contextlib import suppress
from pathlib import Path

import pytest

from floor import kernel_fixture  # noqa: F401
from rig import layout
from rig.product import TIMEOUT, wait_until

SECURITY = (layout.CHECKOUT / "docs/security.md").read_text()


@pytest.fixture
def temporary(ultari):
    folder = ultari.folder / "a temporary földer"
    folder.mkdir()
    ultari.environment["TMPDIR"] = str(folder)
    return folder


def verify(ultari, *flags):
    result = ultari.call("doctor", "verify", "-o", "json", *flags, timeout=4 * TIMEOUT)
    assert result.stdout, result.stderr
    return result.returncode, json.loads(result.stdout)


def not_passed(report):
    return {c["name"]: c["detail"] for c in report["checks"] if c["result"] != "passed"}


def processes_in(folder):
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if (process / "cwd").readlink().is_relative_to(folder):
                found.append((process / "cmdline").read_text())
    # Rootless Podman keeps one idle process for all of a user's containers.
    return [line for line in found if not line.endswith("podman\0")]


def assert_nothing_is_left(temporary):
    assert list(temporary.iterdir()) == []
    wait_until(lambda: not processes_in(temporary), "the last process to end")


@pytest.mark.drivers(always_boot=True)
def test_every_promise_holds(ultari, temporary, resolver):
    code, report = verify(ultari)
    assert (not_passed(report), report["error"], code) == ({}, None, 0)
    assert report["driver"] == ultari.driver and report["passed"] == len(report["checks"]) > 35
    assert resolver.queries == [] and ultari.names() == []
    assert_nothing_is_left(temporary)


def test_the_table_on_this_kernel_and_an_older_one(ultari, temporary, kernel):
    table = ultari.call("doctor", "verify", umask=0o077).ok().splitlines()
    assert table[0].split() == ["CHECK", "RESULT", "PROMISE"]
    assert table[-1] == f"On bwrap: {len(table) - 2} passed, 0 failed, 0 not run."
    assert not ultari.state.exists() and list(ultari.home.iterdir()) == []
    assert_nothing_is_left(temporary)


def test_the_users_gateway_is_left_as_it_was(ultari, temporary):
    closed = ultari.policy_file({"version": 1})
    ultari.call("policy", "set", "--global", "--yes", "--policy", closed).ok()

    def status():
        return ultari.call("status", "--no-start", "-o", "json")

    before = json.loads(status().ok())["pid"]
    assert verify(ultari)[0] == 0
    assert json.loads(status().ok())["pid"] == before
    ultari.call("gateway", "stop").ok()
    assert verify(ultari)[0] == 0
    assert status().returncode == 1
    store = ultari.state / "gateway.db"
    kept = store.rename(ultari.folder / "kept")
    store.write_text("no gateway could start on this")
    assert verify(ultari, "--driver", "bwrap")[0] == 0
    kept.rename(store)
    assert "verify" not in ultari.call("provider", "list").ok()


def test_a_driver_that_cannot_start_passes_nothing(ultari, temporary):
    ultari.environment["DOCKER_HOST"] = f"unix://{ultari.folder}/absent.sock"
    code, report = verify(ultari, "--driver", "docker")
    assert code == 1 and "docker" in report["error"]
    assert {check["result"] for check in report["checks"]} == {"not-run"}
    assert (report["passed"], report["not_run"]) == (0, len(report["checks"]))
    assert_nothing_is_left(temporary)


def test_without_a_fence_the_probe_fails_and_a_broken_control_is_no_pass(ultari):
    """Only checks of files are run, on decoys laid out as the command does."""
    for name in ("shown", "hidden"):
        (ultari.folder / name).mkdir()
    (ultari.folder / "shown/targets").write_bytes(bytes(256))
    (ultari.folder / "hidden/secret").write_text("decoy\n")
    assert ultari.call("verify-probe", "file-unlisted").stdout.split()[1] == "not-run"
    (ultari.folder / "shown/note").write_text("decoy\n")
    for check in ("unlisted", "symlink", "hard-link", "rename"):
        assert ultari.call("verify-probe", f"file-{check}").stdout.split()[1] == "failed"


def test_an_interrupt_leaves_nothing(ultari, temporary):
    command = ultari.popen("doctor", "verify")
    wait_until(lambda: list(temporary.glob("*/shown/state/gateway.sock")) or command.poll() == 0)
    command.send_signal(signal.SIGINT)
    stdout, stderr = command.communicate(timeout=TIMEOUT)
    assert "interrupted" in stderr or "0 not run" in stdout
    assert_nothing_is_left(temporary)


def test_an_unusable_temporary_folder_is_named(ultari):
    ultari.environment["TMPDIR"] = str(ultari.folder / "absent")
    code, report = verify(ultari)
    assert code == 1 and report["passed"] == 0 and "set TMPDIR" in report["error"]


def test_the_probe_does_nothing_without_its_decoys(ultari):
    result = ultari.call("verify-probe")
    assert (result.returncode, result.stdout) == (1, "") and "doctor verify" in result.stderr


def test_each_promise_names_a_test_that_exists():
    promises = SECURITY.split("\n## Promises\n")[1].split("\n## ")[0]
    rows = [row for row in promises.splitlines() if re.match(r"\| (?!Promise )", row)]
    assert len(rows) > 40
    for row in rows:
        named = re.findall(r"`([\w/]+\.(?:py|c)):(\w+)`", row)
        assert named and len(named) == row.split("|")[-2].count("`") // 2, row
        for file, name in named:
            folder, start = ("e2e", "def test_") if file.endswith(".py") else ("unit", "TEST(")
            source = (layout.CHECKOUT / "tests" / folder / file).read_text()
            assert re.search(rf"^{re.escape(start)}{name}\b", source, re.M), f"{file}:{name}"


def test_the_page_and_the_probe_have_the_same_checks():
    sources = "".join(path.read_text() for path in layout.CHECKOUT.glob("cli/verify/probe_*.c"))
    cells = re.findall(r"^\|[^|]+\|([^|]+)\|[^|]+:[^|]+\|$", SECURITY, re.M)
    on_the_page = set(re.findall(r"`([a-z0-9-]+)`", "".join(cells)))
    assert on_the_page == set(re.findall(r'^    \{"([a-z0-9-]+)", "', sources, re.M))
