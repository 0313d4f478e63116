"""`sandbox create --cpu` and `--memory`."""

import re
from pathlib import Path

import pytest

from rig.census import living
from rig.product import wait_until

WARDEN = ["/run/ultari", "warden", "--gated"]
HOG = "b'x' * (300 << 20)"


def groups(ultari):
    """The folders of the cgroups that were made for the last sandbox's warden."""
    processes = living(int(folder.name) for folder in Path("/proc").glob("[0-9]*"))
    pid = next(pid for pid, process in processes.items() if process.words == WARDEN)
    found = re.findall(r":([\w,]*):(.*/ultari-\w+)$", Path(f"/proc/{pid}/cgroup").read_text(), re.M)
    return [Path(f"/sys/fs/cgroup/{controller}{path}") for controller, path in found]


def create_limited(ultari, *command, flags):
    result = ultari.create(*command, flags=flags)
    if "cannot enforce" in result.stderr:
        pytest.skip("no cgroup is delegated here")
    return result


@pytest.mark.only_as("root")
def test_limits_hold_the_fence_and_go_with_it(ultari):
    create_limited(ultari, flags=("--cpu", "1500m", "--memory", "64Mi")).ok()
    for _ in range(2):
        folders = groups(ultari)
        names = ("cpu.cfs_quota_us", "cpu.max", "memory.limit_in_bytes", "memory.max")
        files = [folder / name for folder in folders for name in names]
        values = {file.read_text().split()[0] for file in files if file.exists()}
        assert values == {"150000", str(64 << 20)}
        result = ultari.exec("python3", "-c", HOG)
        assert result.returncode == 137 and "ran out of memory" in result.stderr
        assert ultari.exec("false").stderr == ""
        ultari.call("sandbox", "stop", ultari.name).ok()
        wait_until(lambda gone=folders: not any(folder.exists() for folder in gone))
        ultari.call("sandbox", "start", ultari.name).ok()


@pytest.mark.only_as("root")
def test_a_main_command_that_runs_out_of_memory(ultari):
    result = create_limited(ultari, "python3", "-c", HOG, flags=("--memory", "64Mi"))
    assert result.returncode == 137 and "ran out of memory" in result.stderr
    assert "ran out of memory" in str(ultari.await_phase("Error"))


@pytest.mark.only_as("user")
def test_a_limit_that_cannot_be_enforced_is_refused(ultari):
    result = ultari.create("touch", "ran", flags=("--memory", "64Mi", "--workdir", "."))
    assert result.returncode == 1 and "cannot enforce" in result.stderr
    assert not (ultari.work / "ran").exists()


@pytest.mark.parametrize(
    "flags",
    [("--cpu", "0"), ("--cpu", "-1"), ("--cpu", "1e3"), ("--memory", "512"), ("--memory", "1Gb")],
)
def test_bad_quantities(ultari, flags):
    result = ultari.create(flags=flags)
    assert result.returncode == 2 and flags[0] in result.stderr
