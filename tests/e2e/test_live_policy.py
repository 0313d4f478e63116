"""Policy changes as a running sandbox feels them."""

import json
import queue
import threading

import pytest

from rig import drivers
from rig.advisor import Reviewer
from rig.gateway import Gateway
from rig.inside import ENTRIES, Refused
from rig.policies import PYTHON, READ_ONLY, files, policy, rule
from rig.product import TIMEOUT, wait_until

A, B = "a.example.com", "b.example.com"


def for_python(*hosts):
    return policy(**{host[0]: rule(host, binary=PYTHON, **READ_ONLY) for host in hosts})


def update(ultari, box, *flags):
    ultari.call("policy", "update", box.name, *flags, "--wait").ok()


def add(ultari, box, host):
    update(ultari, box, "--add-endpoint", f"{host}:443:read-only", "--binary", PYTHON)


def set_policy(ultari, text, *flags):
    return ultari.call("policy", "set", "--policy", ultari.policy_file(text), *flags)


def reaches(box, host):
    try:
        return box.https(host).request().status == 200
    except Refused:
        return False


def shown(ultari, box):
    return json.loads(ultari.call("policy", "get", box.name, "-o", "json").ok())


def await_status(ultari, box, source, status):
    def settled():
        now = shown(ultari, box)
        return (now["policy_source"], now["status"]) == (source, status)

    wait_until(settled, f"{source} policy {status}")


@pytest.mark.drivers("bwrap", *drivers.ENGINES)  # `inside` passes descriptors out of the fence
def test_a_rule_is_in_force_when_wait_returns(ultari, inside, origin):
    box = inside(policy())
    assert not reaches(box, A)
    add(ultari, box, A)
    assert reaches(box, A)
    assert box.https(A).request("POST", "/x").status == 403
    scope = ["--rule-name", "allow_a_example_com_443", "--binary", PYTHON]
    update(ultari, box, "--add-allow", f"{A}:443:post:/x", "--add-deny", f"{A}:443:GET:/y", *scope)
    requests = [("POST", "/x"), ("POST", "/y"), ("GET", "/x"), ("GET", "/y")]
    assert [box.https(A).request(*each).status for each in requests] == [200, 403, 200, 403]
    logs = "\n".join(box.logs("CONFIG:"))
    assert f"CONFIG:MERGED [INFO] gateway merged incremental policy op: add-endpoint {A}" in logs
    assert "CONFIG:LOADED [INFO] Policy reloaded successfully [version:v3 hash:" in logs


def test_a_link_in_a_new_rule_is_resolved(ultari, inside, origin):
    box = inside(policy())
    update(ultari, box, "--add-endpoint", f"{A}:443", "--binary", "/usr/bin/python3")
    assert reaches(box, A)


def test_only_streams_that_lost_permission_close(ultari, inside, origin):
    chunks = {A: queue.Queue(), B: queue.Queue()}

    @origin.route("/stream")
    def stream(request):
        request.start_chunks()
        for chunk in iter(chunks[request.host].get, b""):
            request.send_chunk(chunk)

    box = inside(for_python(A, B))
    connections, replies = {host: box.https(host) for host in chunks}, {}
    for host, connection in connections.items():
        connection.send_request("GET", "/stream")
        replies[host] = connection.begin_reply()
    add(ultari, box, "c.example.com")
    box.refusal("d.example.com")
    Reviewer(ultari).approve(Reviewer(ultari).await_chunk()["id"])
    assert reaches(box, "d.example.com")
    for host in chunks:
        chunks[host].put(b"one")
        assert replies[host].read(3) == b"one"
    update(ultari, box, "--remove-rule", "b")
    for host in chunks:
        chunks[host].put(b"two")
        chunks[host].put(b"")
    assert replies[A].read(3) == b"two"
    assert b"two" not in connections[B].read_to_end()


@pytest.mark.parametrize("at_first", [{}, {"protocol": "rest", "access": "full"}])
def test_a_request_under_way_is_judged_again_by_its_override(ultari, inside, origin, at_first):
    release = threading.Event()

    @origin.route("/stream")
    def stream(request):
        request.start_chunks()
        release.wait(TIMEOUT)
        request.send_chunk(b"late")
        request.send_chunk(b"")

    box = inside(policy(a=rule(A, binary=PYTHON, **at_first)))
    kept, lost = box.https(A), box.https(A)
    kept.send_request("GET", "/stream?_method=HEAD")
    lost.send_request("GET", "/stream", {"X-HTTP-Method-Override": "DELETE"})
    reply, _ = kept.begin_reply(), lost.begin_reply()
    set_policy(ultari, for_python(A), box.name, "--wait").ok()
    release.set()
    assert reply.read(4) == b"late"
    assert b"late" not in lost.read_to_end()


@pytest.mark.parametrize("entry", ENTRIES)
def test_a_kept_connection_gets_the_new_verdict(ultari, inside, origin, entry):
    box = inside(for_python(A))
    connection = box.https(A, entry=entry)
    assert connection.request().status == 200
    update(ultari, box, "--remove-endpoint", f"{A}:443")
    assert connection.request("GET", "/again").refusal == (403, "policy_denied")
    assert origin.seen == [f"GET {A}/"]


def test_a_file_of_network_rules_keeps_the_static_sections(ultari, inside, origin):
    def static():
        reply = ultari.call("policy", "get", box.name, "--base", "-o", "json").ok()
        return json.loads(reply)["policy"]["filesystem_policy"]

    box = inside(for_python(A))
    before = static()
    only_rules = {"network_policies": for_python(B)["network_policies"]}
    set_policy(ultari, only_rules, box.name, "--wait").ok()
    assert (reaches(box, A), reaches(box, B)) == (False, True)
    assert static() == before and before["read_write"]


def test_added_paths_are_kept_for_a_new_sandbox(ultari):
    def get(*flags):
        return ultari.call("policy", "get", "old", *flags).ok()

    added = ultari.folder / "added"
    added.mkdir()
    ultari.create(name="old", policy=files()).ok()
    assert "is saved" in set_policy(ultari, files(read_only=[added]), "old", "--wait").stderr
    ultari.call("policy", "update", "old", "--add-endpoint", f"{A}:443", "--any-binary").ok()
    assert str(added) in get("--base") and str(added) not in get("--full")
    ultari.await_logs(f"successfully [version:v3 hash:{get().split()[3][:12]}")
    for verb in ("stop", "start"):
        ultari.call("sandbox", verb, "old").ok()
    assert ultari.exec("ls", added).returncode != 0

    ultari.create(policy=get("--base")).ok()
    ultari.exec("ls", added).ok()
    set_policy(ultari, get("--base", "--rev", 1), "old", "--wait").ok()
    assert str(added) not in get("--base")


@pytest.mark.parametrize("form", ["table", "json", "yaml"])
def test_rollback(ultari, inside, origin, form):
    box = inside(for_python(A))
    first = shown(ultari, box)["hash"]
    set_policy(ultari, for_python(B), box.name, "--wait").ok()
    saved = ultari.call("policy", "get", box.name, "--rev", 1, "--base", "-o", form).ok()
    set_policy(ultari, saved, box.name, "--wait").ok()
    assert (reaches(box, A), reaches(box, B)) == (True, False)
    now = shown(ultari, box)
    assert (now["version"], now["active_version"], now["hash"]) == (3, 3, first)


def test_a_large_policy_loads_while_requests_go_on(ultari, inside, origin):
    box = inside(for_python(A))
    large = for_python(A, B)
    large["network_policies"] |= {f"r{n}": rule(f"h{n}.example.org") for n in range(3000)}
    connection = box.https(A)
    file = ultari.policy_file(large)
    loading = ultari.popen("policy", "set", box.name, "--policy", file, "--wait")
    while loading.poll() is None:
        assert connection.request().status == 200
    assert loading.returncode == 0 and reaches(box, B)


def test_a_change_survives_the_gateway(ultari, inside, origin):
    box = inside(policy())
    ultari.call("policy", "update", box.name, "--add-endpoint", f"{A}:443", "--any-binary").ok()
    Gateway(ultari).kill()
    add(ultari, box, B)
    assert reaches(box, A) and reaches(box, B)


def test_the_global_policy_replaces_and_blocks(ultari, inside, origin):
    box = inside(for_python(A))
    set_policy(ultari, for_python(B), "--global", "--yes").ok()
    await_status(ultari, box, "global", "Loaded")
    later = inside(for_python(A))
    for each in (box, later):
        assert (reaches(each, A), reaches(each, B)) == (False, True)
    refused = set_policy(ultari, for_python(A, B), box.name)
    assert refused.returncode == 1 and "policy delete --global" in refused.stderr
    own, full = (ultari.call("policy", "get", box.name, v).ok() for v in ("--base", "--full"))
    assert (A in own, B in own, A in full, B in full) == (True, False, False, True)

    ultari.call("policy", "delete", "--global", "--yes").ok()
    for each in (box, later):
        await_status(ultari, each, "sandbox", "Loaded")
        assert (reaches(each, A), reaches(each, B)) == (True, False)


def test_a_new_sandbox_gets_the_global_files(ultari):
    secret = ultari.folder / "shared" / "note"
    secret.parent.mkdir()
    secret.write_text("text")
    own = files([secret.parent])
    assert ultari.run("cat", secret, policy=own).ok() == "text"
    set_policy(ultari, files(), "--global", "--yes").ok()
    result = ultari.sh('cat "$1" || echo hidden', secret, policy=own)
    assert result.ok() == "hidden\n" and "a global policy is in force" in result.stderr


def test_a_fence_wider_than_the_global_policy_fails_closed(ultari, inside, origin):
    def set_mode(mode):
        key = "policy_load_failure_mode"
        ultari.call("settings", "set", box.name, "--key", key, "--value", mode).ok()

    box = inside(for_python(A))
    set_policy(ultari, files(**for_python(A, B)), "--global", "--yes").ok()
    await_status(ultari, box, "global", "Failed")
    assert "takes away" in shown(ultari, box)["error"]
    assert (reaches(box, A), reaches(box, B)) == (False, False)

    set_mode("retain_last_valid")
    wait_until(lambda: shown(ultari, box)["active_version"] == 1, "the last valid policy")
    assert (reaches(box, A), reaches(box, B)) == (True, False)
    set_mode("fail_closed")
    wait_until(lambda: shown(ultari, box)["active_version"] == 0, "traffic to be blocked")
    assert not reaches(box, A)

    ultari.call("policy", "delete", "--global", "--yes").ok()
    await_status(ultari, box, "sandbox", "Loaded")
    assert reaches(box, A)
    logs = "\n".join(box.logs("CONFIG:"))
    assert "CONFIG:FAIL_CLOSED [HIGH]" in logs and "CONFIG:RETAINED_PREVIOUS_POLICY" in logs
