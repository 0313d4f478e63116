"""What `doctor verify` tries with files of the host, tried with those of a pod."""

from pathlib import Path

import pytest

from rig.policies import PYTHON

pytestmark = pytest.mark.drivers

UNLISTED = "/etc/debian_version"  # the image has the host's
POLICY = {
    "version": 1,
    "filesystem_policy": {
        "include_workdir": True,
        "read_only": ["/bin", "/usr", "/lib", "/sandbox/kept"],
    },
}

ATTEMPTS = f"""
import glob, os

def works(action, *arguments):
    try:
        return action(*arguments) != ""
    except OSError:
        return False

def other_names(path):
    own = "/sandbox/" + path.replace("/", "_")
    os.symlink(path, own + ".soft")
    works(os.link, path, own + ".hard")
    yield from (path, own + ".soft", own + ".hard", "/proc/self/root" + path, "/proc/1/root" + path)
    works(os.rename, path, own + ".moved")
    yield own + ".moved"

def count(path, action):
    return sum(works(action, name) for name in other_names(path))

def read(name):
    return open(name).read()

def write(name):
    return os.write(os.open(name, os.O_WRONLY), b"x")

assert sorted(os.listdir("/proc/self/fd")) == ["0", "1", "2", "3"]  # the last is the listing
assert count("/sandbox/open", read) == count("/sandbox/open-too", write) == 5
assert count("/sandbox/kept/file", write) == 0 and read("/sandbox/kept/file") == "decoy\\n"
for path in "{UNLISTED}", "/dev/termination-log":
    assert count(path, read) == 0, path
assert glob.glob("/.*/link") == glob.glob("/.*/volume") == []
assert not works(os.rename, "/sandbox/kept", "/sandbox/moved")
"""


def test_no_other_name_opens_what_the_policy_does_not(ultari):
    assert Path(UNLISTED).read_text()
    ultari.create(policy=POLICY).ok()
    ultari.exec_sh("mkdir -p kept; echo decoy | tee open open-too kept/file").ok()
    for verb in "stop", "start":
        ultari.call("sandbox", verb, ultari.name).ok()
    ultari.exec(PYTHON, "-c", ATTEMPTS).ok()
