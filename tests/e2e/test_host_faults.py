"""A full disk, no descriptors left, and a clock that jumps."""

import errno
import json
import os
import platform
import resource
import signal
import socket
import ssl
import time
from contextlib import chdir, closing, contextmanager, suppress
from http.client import HTTPConnection

import pytest

from rig import linux
from rig.census import Census
from rig.clock import Clock
from rig.gateway import Gateway, is_alive
from rig.inside import Refused
from rig.keys import ATTACHED, provide
from rig.policies import PYTHON, allow, policy, rule
from rig.product import wait_until

HOST, OTHER = "api.example.com", "other.example.com"
DAY = 86400
SIGNER = """return { id = "acme", display_name = "Acme", sign = function() end,
  credentials = { { name = "key", env_vars = { "KEY" } } } }"""


def statuses(ultari, *hosts):
    urls = [word for host in hosts for word in ("-o", "/dev/null", f"http://{host}/")]
    return ultari.exec("curl", "-s", "-w", "%{http_code} ", *urls).stdout.split()


def set_policy(ultari, rules):
    file = ultari.policy_file(rules)
    return ultari.call("policy", "set", ultari.name, "--wait", "--policy", file)


@contextmanager
def limited(pid, kind, soft):
    usual = resource.prlimit(pid, kind)
    resource.prlimit(pid, kind, (soft, usual[1]))
    try:
        yield
    finally:
        resource.prlimit(pid, kind, usual)


def unix_socket_in(folder, name):
    """The whole path may be too long for an address."""
    client = socket.socket(socket.AF_UNIX)
    with chdir(folder):
        client.connect(name)
    return client


@pytest.fixture
def small_disk(ultari):
    """The state folder, on a file system of its own."""
    ultari.state.mkdir()
    linux.mount("tmpfs", ultari.state, "tmpfs", options="size=16m,mode=700")
    yield ultari.state
    ultari.call("sandbox", "delete", "--all")
    ultari.call("gateway", "stop")
    ultari.host("umount", "--lazy", ultari.state).ok()


def fill(folder):
    with open(folder / "filler", "ab", buffering=0) as filler, pytest.raises(OSError) as raised:
        for _ in range(1000):
            filler.write(bytes(1 << 16))
    assert raised.value.errno == errno.ENOSPC


@pytest.mark.only_as("root")
def test_a_sandbox_that_fills_the_disk_can_be_cut_off_and_deleted(ultari, small_disk, origin):
    census = Census()
    ultari.create(policy=allow(HOST, 80)).ok()
    assert "No space left" in ultari.exec_sh("head -c 20M /dev/zero >big").stderr
    assert statuses(ultari, HOST, OTHER) == ["200", "403"]
    census.await_rest()
    set_policy(ultari, policy()).ok()
    assert statuses(ultari, HOST) == ["403"]
    Gateway(ultari).kill()
    ultari.call("sandbox", "stop", ultari.name).ok()
    fill(small_disk)
    ultari.call("sandbox", "delete", ultari.name).ok()
    ultari.run("true").ok()


@pytest.mark.only_as("root")
def test_a_full_store_refuses_changes_and_keeps_those_before(ultari, small_disk, origin):
    def bulky(number):
        binaries = [{"path": f"/opt/{number}/{each}/{'x' * 2000}"} for each in range(200)]
        rules = {f"n{number}": rule(OTHER) | {"binaries": binaries}}
        return policy(**rules, own=rule(f"n{number}.example.com", 80))

    census = Census()
    ultari.create(policy=allow(HOST, 80), name="demo").ok()
    fill(small_disk)
    results = ((number, set_policy(ultari, bulky(number))) for number in range(30))
    refused, result = next(each for each in results if each[1].returncode)
    assert "free some space" in result.stderr
    hosts = [f"n{number}.example.com" for number in (refused - 1, refused)]
    for _ in range(2):
        assert statuses(ultari, *hosts) == ["200", "403"]
        assert hosts[0] in ultari.call("policy", "get", "demo", "--base").ok()
        census.await_rest()
        Gateway(ultari).kill()

    (small_disk / "filler").unlink()
    set_policy(ultari, bulky(refused)).ok()
    assert statuses(ultari, *hosts) == ["403", "200"]
    ultari.await_logs(f"-> {hosts[0]}:80 [policy:-")


@pytest.mark.only_as("root")
def test_nothing_starts_on_a_disk_that_is_full(ultari, small_disk):
    fill(small_disk)
    result = ultari.run("touch", "ran")
    assert result.returncode == 1 and "space" in result.stderr
    assert not (ultari.work / "ran").exists()
    (small_disk / "filler").unlink()
    ultari.run("true").ok()


@pytest.mark.only_as("user")
@pytest.mark.parametrize("role", ["gateway", "supervisor", "warden"])
def test_with_no_descriptors_left_nothing_opens_and_all_recovers(ultari, inside, origin, role):
    def reaches(host):
        with suppress(OSError, Refused):
            return box.https(host).request().status == 200

    census = Census()
    box = inside(allow(HOST, binary=PYTHON))
    assert reaches(HOST)
    pid = census.roles(ultari.sandbox()["pid"])[role].pid
    with limited(pid, resource.RLIMIT_NOFILE, 3):
        words = ("--add-endpoint", "new.example.com:443", "--binary", PYTHON, "--wait")
        update = ultari.popen("policy", "update", box.name, *words)
        job = ultari.popen(*ultari.exec_arguments("true"))
        assert not reaches(OTHER)
        census.await_rest()

    assert update.wait() == 0, update.stderr.read()
    assert job.wait() == 0 or job.stderr.read()
    assert [reaches(host) for host in (HOST, "new.example.com", OTHER)] == [True, True, None]
    assert OTHER not in origin.server_names


@pytest.mark.only_as("user")
def test_a_gateway_with_no_descriptors_left_keeps_its_hold_on_a_sandbox(ultari):
    def call(method, path, body=None):
        api.request(method, f"/v1/sandboxes/{ultari.name}{path}", body)
        return json.load(api.getresponse())

    provide(ultari, document=SIGNER)
    script = "trap '' TERM; echo > up; until [ -e done ]; do sleep 0.05; done"
    ultari.create("sh", "-c", script, flags=("--detach", *ATTACHED)).ok()
    wait_until(lambda: ultari.read("up"), "the command")
    with closing(HTTPConnection("ultari")) as api:
        api.sock = unix_socket_in(ultari.state, "gateway.sock")
        assert call("GET", "")["phase"] == "Ready"
        with limited(Gateway(ultari).pid(), resource.RLIMIT_NOFILE, 3):
            assert call("GET", "")["phase"] == "Ready"
            # No host for the signer can be started, so this cannot be pushed.
            call("PUT", "/settings/hold_denials", '{"value": true}')
    assert "being stopped" in ultari.await_logs("CONFIG:FAIL_CLOSED")[0]
    (ultari.files() / "done").touch()
    ultari.await_phase("Stopped")


@pytest.mark.only_as("user")
def test_an_end_that_could_not_be_stored_is_stored_later(ultari):
    ultari.create().ok()
    supervisor = ultari.sandbox()["pid"]
    with limited(Gateway(ultari).pid(), resource.RLIMIT_FSIZE, 0):
        os.kill(supervisor, signal.SIGKILL)
        refusal = wait_until(lambda: ultari.call("sandbox", "start", ultari.name).stderr)
        assert "the store failed" in refusal
    assert ultari.await_phase("Error")["reason"] == "SupervisorLost"


@pytest.mark.only_as("user")
def test_a_start_with_too_few_descriptors_fails_cleanly(ultari):
    census = Census()
    script = 'ulimit -n "$1"; exec "$0" run -- cat /proc/self/status'
    assert "raise 'ulimit -Hn'" in ultari.host("sh", "-c", script, ultari.path, 12).stderr
    ultari.call("gateway", "start").ok()
    results = [ultari.host("sh", "-c", script, ultari.path, count) for count in range(4, 48)]
    for result in results:
        assert "Seccomp:\t2" in result.stdout if result.returncode == 0 else result.stderr
        assert result.returncode >= 0
    assert results[0].returncode and ultari.run("true").returncode == 0
    ultari.call("gateway", "stop").ok()
    wait_until(lambda: not census.processes(), "every process to end")


@pytest.mark.only_as("root")
@pytest.mark.skipif(platform.machine() != "x86_64", reason="the clock is moved by x86-64 code")
def test_a_clock_that_jumps_forward_and_back(ultari, inside, origin, authority):
    def expiry_of_certificate():
        stream = box.stream(HOST, 443)
        der = box.secure(stream, HOST, unverified).getpeercert(True)
        dates = ultari.host("openssl", "x509", "-inform=DER", "-noout", "-enddate", input=der)
        return ssl.cert_time_to_seconds(dates.ok().decode().partition("=")[2].strip())

    def chunks(status):
        words = ("rule", "get", box.name, "--status", status, "-o", "json")
        return json.loads(ultari.call(*words).ok())["chunks"]

    census, unverified = Census(), ssl._create_unverified_context()
    origin.contexts[OTHER] = authority.context(OTHER, days=(-1, 30))
    box = inside(policy(a=rule(HOST, binary=PYTHON), b=rule(OTHER, binary=PYTHON)))
    box.refusal("brief.example.com")
    [draft] = wait_until(lambda: chunks("pending"), "the draft")
    ultari.call("rule", "approve", box.name, "--chunk-id", draft["id"], "--for", "1h").ok()
    lasting, brief = box.https(HOST), box.https("brief.example.com")
    assert lasting.request().status == brief.request().status == 200
    roles = census.roles(ultari.sandbox()["pid"])
    clock = Clock([process.pid for process in roles.values()])

    census.await_rest()
    clock.move(400 * DAY)
    ultari.await_logs("CONFIG:EXPIRED")
    assert box.refusal("brief.example.com").status == 403
    assert lasting.request().status == 200
    assert expiry_of_certificate() > time.time() + 400 * DAY
    assert box.https(OTHER, context=unverified).request().status == 502

    census.await_rest()
    clock.move(-400 * DAY)
    assert box.refusal("brief.example.com").status == 403
    assert {each.request().status for each in (lasting, box.https(HOST), box.https(OTHER))} == {200}
    words = ("--add-endpoint", "new.example.com:443", "--binary", PYTHON, "--wait")
    ultari.call("policy", "update", box.name, *words).ok()
    box.refusal("last.example.com")
    wait_until(lambda: "last.example.com" in str(chunks("pending")), "a draft after the jump")
    ultari.await_logs("last.example.com")
    census.await_rest()
    assert all(is_alive(process.pid) for process in roles.values())
