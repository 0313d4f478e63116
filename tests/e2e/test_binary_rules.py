"""A rule names an executable or an ancestor, and holds it to its content at first use."""

import os
import shutil

import pytest

from rig.policies import CURL, PYTHON, allow, policy, rule
from rig.sanitized import memory_bound

HOST = "api.example.com"
URL = f"https://{HOST}"


def copy_of(ultari, original):
    return shutil.copy(original, ultari.work / "tool")


def test_descendants_share_an_ancestors_rights(ultari, origin):
    script = f"curl {URL}/alone; timeout 60 sh -c 'curl {URL}/descendant; true'"
    ultari.sh(script, policy=allow(HOST, binary="/usr/bin/timeout")).ok()
    assert origin.seen == [f"GET {HOST}/descendant"]


def test_a_copy_of_a_listed_binary_is_not_listed(ultari, origin):
    tool = copy_of(ultari, CURL)
    assert ultari.run(tool, URL, policy=allow(HOST)).returncode == 56
    assert ultari.logs(f"DENIED {tool}(")


def test_a_rule_holds_through_a_merged_usr(ultari, origin):
    assert os.path.realpath("/bin/curl") == CURL
    ultari.run(CURL, "-f", URL, policy=allow(HOST, binary="/bin/curl")).ok()
    assert ultari.logs(f"ALLOWED {CURL}(")


def test_a_glob_lists_binaries(ultari, origin):
    copy_of(ultari, CURL)
    ultari.sh(f"curl {URL}/a; ./tool {URL}/b", policy=allow(HOST, binary=f"{ultari.work}/*")).ok()
    assert origin.seen == [f"GET {HOST}/b"]


CHANGES = {
    "appended": "echo >> tool",
    "replaced": "cp tool new && echo >> new && mv new tool",
    "same-size-and-time": """cp -p tool old && printf x |
        dd of=tool bs=1 seek=$(($(stat -c %s tool) - 1)) conv=notrunc && touch -r old tool""",
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_binary_that_changed_after_first_use_is_denied(ultari, origin, change):
    tool = str(copy_of(ultari, CURL))
    script = f"./tool {URL}/before && {CHANGES[change]} && ./tool {URL}/after"
    assert ultari.sh(script, policy=allow(HOST, binary=tool)).returncode == 56
    assert origin.seen == [f"GET {HOST}/before"]
    assert "changed" in ultari.logs("DENIED")[0]


def test_an_ancestor_is_pinned_too(ultari, origin):
    tool = str(copy_of(ultari, "/usr/bin/timeout"))
    script = f"./tool 60 curl {URL}/before && echo >> tool && ./tool 60 curl {URL}/after"
    assert ultari.sh(script, policy=allow(HOST, binary=tool)).returncode == 56
    assert origin.seen == [f"GET {HOST}/before"]


def test_a_program_that_updates_itself_goes_on_working(ultari, origin):
    tool = str(copy_of(ultari, "/usr/bin/bash"))
    script = f"""
        curl {URL}/before
        cp tool new && echo >> new && mv new tool
        ./tool -c 'curl {URL}/new; exit' && exit 1
        curl {URL}/after; exit"""
    ultari.run(tool, "-c", script, policy=allow(HOST, binary=tool)).ok()
    assert origin.seen == [f"GET {HOST}/before", f"GET {HOST}/after"]


def test_a_binary_reinstalled_unchanged_still_works(ultari, origin):
    tool = str(copy_of(ultari, CURL))
    script = f"./tool {URL} && cp tool new && mv new tool && ./tool {URL}"
    ultari.sh(script, policy=allow(HOST, binary=tool)).ok()
    assert len(origin.requests) == 2


@pytest.mark.slow
@pytest.mark.only_as("root")  # nobody else may see what the supervisor has read
def test_a_large_binary_is_hashed_once_and_holds_nobody_up(ultari, inside, origin):
    size = 150_000_000
    tool = str(copy_of(ultari, CURL))
    os.truncate(tool, size)
    box = inside(policy(large=rule(HOST, binary=tool), python=rule("example.com", binary=PYTHON)))
    other = box.https("example.com")
    other.request()
    memory = ultari.peak_memory()

    # Returns when the client has connected, which is when hashing starts.
    box.evaluate(f"""[
        client := load('subprocess').Popen([{tool!r}, '-sv', '{URL}'], stderr=-1),
        next(line for line in client.stderr if b'CONNECT' in line),
    ] and None""")
    other.request("GET", "/meanwhile")
    assert box.evaluate("client.wait()") == 0
    assert origin.seen[1:] == ["GET example.com/meanwhile", f"GET {HOST}/"]
    assert ultari.peak_memory() - memory < memory_bound(size / 20)

    assert box.evaluate(f"load('subprocess').call([{tool!r}, '-s', '{URL}'])") == 0
    assert size < sum(ultari.process_figures("io", "rchar")) < 2 * size
