"""The gateway's process and socket, `status` and `gateway`."""

import email.utils
import json
import os
import re
import shutil
import signal
import socket
import sqlite3
import stat
from contextlib import closing
from pathlib import Path

import pytest

from rig.gateway import Gateway, is_alive, parent_of
from rig.product import wait_until

MODE = "policy_load_failure_mode"


@pytest.fixture
def gateway(ultari):
    return Gateway(ultari)


def set_global(ultari, key, value):
    return ultari.call("settings", "set", "--global", "--yes", "--key", key, "--value", value)


def global_value(gateway, key):
    return gateway.curl("GET", "/v1/settings")[1]["settings"][key]["value"]


def exchange(ultari, request):
    """Sends raw bytes and returns all that comes back."""
    with socket.socket(socket.AF_UNIX) as client:
        client.connect(str(ultari.state / "gateway.sock"))
        client.sendall(request)
        client.shutdown(socket.SHUT_WR)
        return client.makefile("rb").read()


def test_status_starts_a_gateway_whose_files_are_private(ultari):
    shown = ultari.call("status", umask=0).ok()
    for line in ("Gateway: local", "Status: Connected", "Authentication: ", "Version: "):
        assert line in shown
    assert f"Server: unix://{ultari.state}/gateway.sock\n" in shown
    assert stat.S_IMODE(ultari.state.stat().st_mode) == 0o700
    files = {file.name: stat.S_IMODE(file.stat().st_mode) for file in ultari.state.iterdir()}
    assert {"gateway.sock", "gateway.db"} <= files.keys()
    assert files.pop("trash") == 0o700
    assert set(files.values()) == {0o600}
    assert "status: connected\n" in ultari.call("status", "-o", "yaml").ok()


def test_stop_and_start(ultari, gateway):
    assert "not running" in ultari.call("gateway", "stop").ok()
    assert not ultari.state.exists()
    ultari.call("gw", "start").ok()
    first = gateway.pid()
    ultari.call("gateway", "start").ok()
    assert gateway.pid() == first
    keeper = parent_of(first)
    assert "stopped" in ultari.call("gateway", "stop").ok()
    wait_until(lambda: not is_alive(first) and not is_alive(keeper), "both processes to end")
    down = ultari.call("status", "--no-start")
    assert down.returncode == 1 and "Status: Disconnected" in down.stdout
    assert not (ultari.state / "gateway.sock").exists()


def test_twenty_commands_at_once_start_one(ultari):
    clients = [ultari.popen("status", "-o", "json") for _ in range(20)]
    assert len({json.loads(client.communicate()[0])["pid"] for client in clients}) == 1


def test_commands_succeed_while_gateways_stop_under_them(ultari):
    script = 'for i in $(seq 15); do "$0" "$@" || exit; done'
    change = ("settings", "set", "--global", "--yes", "--key", MODE, "--value", "fail_closed")
    loops = [
        ultari.spawn("sh", "-c", script, ultari.path, *words)
        for words in (("gateway", "stop"), ("gateway", "stop"), change, change, ("status",))
    ]
    for loop in loops:
        errors = loop.communicate()[1]
        assert (loop.returncode, errors) == (0, "")


def test_it_keeps_nothing_of_the_command_that_started_it(ultari, gateway):
    reader, writer = os.pipe()
    ultari.call("gateway", "start", pass_fds=[writer]).ok()
    os.close(writer)
    with open(reader, "rb") as pipe:
        assert pipe.read() == b""
    assert os.getsid(gateway.pid()) != os.getsid(0)


@pytest.mark.only_as("root")
def test_its_environment_and_folder_are_clean(ultari, gateway):
    ultari.environment["SOME_KEY"] = "made-up"
    process = Path(f"/proc/{gateway.pid()}")
    assert (process / "environ").read_text() == f"ULTARI_HOME={ultari.state}\0"
    assert os.readlink(process / "cwd") == "/"


@pytest.mark.only_as("user")
def test_it_is_not_dumpable(gateway):
    assert Path(f"/proc/{gateway.pid()}/status").stat().st_uid != os.geteuid()


def test_it_comes_back_after_a_kill_with_what_it_acknowledged(ultari, gateway):
    for seconds in ("100", "200", "300"):
        set_global(ultari, "gateway_idle_seconds", seconds).ok()
        gateway.kill()
        assert global_value(gateway, "gateway_idle_seconds") == seconds


def test_a_stale_socket_is_replaced(ultari, gateway):
    set_global(ultari, MODE, "retain_last_valid").ok()
    first = gateway.pid()
    os.kill(parent_of(first), signal.SIGKILL)
    os.kill(first, signal.SIGKILL)
    assert gateway.pid() != first
    assert global_value(gateway, MODE) == "retain_last_valid"


def test_sigterm_to_the_keeper_stops_it(ultari, gateway):
    server = gateway.pid()
    keeper = parent_of(server)
    os.kill(keeper, signal.SIGTERM)
    wait_until(lambda: not is_alive(server) and not is_alive(keeper), "both processes to end")
    assert not (ultari.state / "gateway.sock").exists()


@pytest.mark.slow
def test_it_exits_when_idle_but_not_under_a_client(ultari, gateway):
    server = gateway.pid()
    with socket.socket(socket.AF_UNIX) as client:
        client.connect(str(ultari.state / "gateway.sock"))
        set_global(ultari, "gateway_idle_seconds", "1").ok()
        client.settimeout(1.3)
        with pytest.raises(TimeoutError):
            client.recv(1)
    wait_until(lambda: not is_alive(server), "the idle gateway to exit")


@pytest.mark.parametrize("remove", [shutil.rmtree, lambda path: path.rename(f"{path}.old")])
def test_it_exits_when_its_folder_goes(ultari, gateway, remove):
    set_global(ultari, MODE, "retain_last_valid").ok()
    first = gateway.pid()
    remove(ultari.state)
    second = gateway.pid()
    wait_until(lambda: not is_alive(first), "the gateway to exit")
    assert gateway.pid() == second
    assert global_value(gateway, MODE) == "fail_closed"


def test_an_upgraded_executable_takes_over(ultari, gateway):
    original = ultari.path
    ultari.path = shutil.copy(original, ultari.folder / "ultari")
    set_global(ultari, MODE, "retain_last_valid").ok()
    old = gateway.pid()
    os.replace(shutil.copy(original, ultari.folder / "new"), ultari.path)
    new = gateway.pid()
    assert new != old
    assert global_value(gateway, MODE) == "retain_last_valid"
    ultari.path = original
    assert gateway.pid() == new


def test_a_store_from_a_newer_version_is_refused_untouched(ultari):
    ultari.call("gateway", "start").ok()
    ultari.call("gateway", "stop").ok()
    store = ultari.state / "gateway.db"
    with closing(sqlite3.connect(store)) as db:
        db.execute("PRAGMA user_version = 999")
    before = store.read_bytes()
    refused = ultari.call("status")
    assert refused.returncode == 1 and "a newer Ultari" in refused.stderr
    ultari.call("gateway", "stop")
    assert store.read_bytes() == before


def test_a_damaged_store_is_named_and_kept(ultari):
    ultari.state.mkdir()
    store = ultari.state / "gateway.db"
    store.write_text("not a database\n" * 100)
    refused = ultari.call("settings", "get", "--global")
    assert refused.returncode == 1 and str(store) in refused.stderr
    assert store.read_text() == "not a database\n" * 100


def test_a_state_folder_open_to_all_is_refused(ultari):
    ultari.state.mkdir()
    ultari.state.chmod(0o777)
    refused = ultari.call("status")
    assert refused.returncode == 1 and "chmod it 700" in refused.stderr
    assert not list(ultari.state.iterdir())


def test_the_state_folder_may_have_a_long_path(ultari):
    ultari.state = ultari.folder / ("long " * 40) / "state"
    ultari.environment["ULTARI_HOME"] = str(ultari.state)
    assert "Connected" in ultari.call("status").ok()


@pytest.mark.only_as("root")
def test_another_user_is_not_served_even_if_the_socket_is_opened_up(ultari, gateway):
    gateway.pid()
    ultari.state.chmod(0o755)
    (ultari.state / "gateway.sock").chmod(0o666)
    client = """if True:
        import contextlib, socket
        client = socket.socket(socket.AF_UNIX)
        client.connect("gateway.sock")
        with contextlib.suppress(ConnectionError):
            client.sendall(b"GET /v1/status HTTP/1.0\\r\\n\\r\\n")
            print(client.recv(12).decode(), end="")
    """
    for user, answer in ((0, "HTTP/1.1 200"), (4242, "")):
        got = ultari.host("/usr/bin/python3", "-c", client, cwd=ultari.state, user=user)
        assert got.ok() == answer


@pytest.mark.parametrize(
    "method, path, body, status, code, words",
    [
        ("GET", "/v1/nothing", None, 404, "not_found", "no route"),
        ("POST", "/v1/status", None, 405, "invalid", "use GET"),
        ("GET", "/v1/status?colour=red", None, 400, "invalid", "'colour' is unknown"),
        ("GET", "/v1/sandboxes/a%00/settings", None, 400, "invalid", "%00"),
        ("GET", "/v1/sandboxes/%ff/settings", None, 404, "not_found", "\\x{ff}"),
        ("PUT", f"/v1/settings/{MODE}", "{", 400, "invalid", "invalid JSON"),
        ("PUT", f"/v1/settings/{MODE}", "[]", 400, "invalid", "JSON object"),
        ("PUT", f"/v1/settings/{MODE}", "{}", 400, "invalid", "'value' is required"),
        ("PUT", f"/v1/settings/{MODE}", '{"valu":"x"}', 400, "invalid", "'valu' is unknown"),
        ("PUT", f"/v1/settings/{MODE}", '{"value":"open"}', 400, "invalid", "fail_closed"),
    ],
)
def test_errors_have_one_shape(gateway, method, path, body, status, code, words):
    gateway.pid()
    got, reply = gateway.curl(method, path, body)
    assert (got, reply["error"]["code"]) == (status, code)
    assert words in reply["error"]["message"]


def test_large_bodies(gateway):
    gateway.pid()
    path, chunked = "/v1/settings/ocsf_json_enabled", ("-H", "Transfer-Encoding: chunked")
    for framing in ((), chunked):
        assert gateway.curl("PUT", path, '{"value":true}' + " " * (2 << 20), *framing)[0] == 200
        assert gateway.curl("PUT", path, " " * (17 << 20), *framing)[0] == 413
    assert global_value(gateway, "ocsf_json_enabled") == "true"


def test_pipelined_and_malformed_requests(ultari, gateway):
    server = gateway.pid()
    request = b"GET /v1/status HTTP/1.1\r\nHost: x\r\n\r\n"
    assert exchange(ultari, request * 200).count(b"HTTP/1.1 200 OK") == 200
    whole_url = exchange(ultari, b"GET http://x/v1/status HTTP/1.1\r\n\r\n")
    assert whole_url.startswith(b"HTTP/1.1 200")
    (date,) = re.findall(rb"\r\nDate: (.* GMT)\r\n", whole_url)
    assert email.utils.parsedate_to_datetime(date.decode()).year >= 1970
    assert b"\r\nAllow: GET\r\n" in exchange(ultari, b"PUT /v1/status HTTP/1.1\r\n\r\n")
    assert exchange(ultari, b"\x16\x03\x01").startswith(b"HTTP/1.1 400")
    assert exchange(ultari, b"GET /" + b"a" * 70000).startswith(b"HTTP/1.1 431")
    cut_short = b"POST /v1/gateway/stop HTTP/1.1\r\nContent-Length: 5\r\n\r\n{}"
    assert exchange(ultari, cut_short) == b""
    assert gateway.pid() == server
