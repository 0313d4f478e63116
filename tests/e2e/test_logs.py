"""`logs`: filters, merging, following, floods and hostile text."""

import json
import re
import shutil
import time

import pytest

from rig.gateway import Gateway
from rig.policies import PYTHON, READ_ONLY, allow
from rig.product import TIMEOUT, wait_until
from rig.sanitized import memory_cap

ALLOWED = "NET:OPEN [INFO] ALLOWED"
DENIED = "NET:OPEN [MED] DENIED"


def line(seconds, text, source="sandbox", verdict=ALLOWED):
    return f"[{seconds:.3f}] [{source}] [OCSF ] [ocsf] {verdict} {text}\n"


def last_words(output):
    return [each.split()[-1] for each in output.splitlines()]


def append(path, text):
    with path.open("a") as file:
        file.write(text)


@pytest.fixture
def folder(ultari):
    """The folder of a sandbox named "demo", with the lines a to f."""
    folder = ultari.state / "sandboxes/demo"
    folder.mkdir(parents=True)
    ultari.state.chmod(0o700)
    now = time.time()
    append(folder / "sandbox.log.warnings", line(now - 9000, "a", verdict=DENIED))
    append(folder / "sandbox.log.1", line(now - 600, "b") + "damaged\n")
    append(folder / "gateway.log", line(now - 500, "c", "gateway", "CONFIG:FAILED [HIGH]"))
    append(folder / "sandbox.log", line(now - 30, "d", verdict="HTTP:PUT [INFO] AUDIT"))
    append(folder / "gateway.log", line(now - 20, "e", "gateway", "CONFIG:LOADED [INFO]"))
    append(folder / "sandbox.log", line(now - 10, "f"))
    return folder


@pytest.mark.parametrize(
    "options, expected",
    [
        ("", "abcdef"),
        ("-n 3", "def"),
        ("-n 0", ""),
        ("--since 5m", "def"),
        ("--since 2h", "bcdef"),
        ("--source gateway", "ce"),
        ("--source gateway --source sandbox", "abcdef"),
        ("--source sandbox -n 3", "bdf"),
        ("--level warn", "acd"),
        ("--level warn -n 2", "cd"),
        ("--level error", "c"),
        ("--level trace", "abcdef"),
    ],
)
def test_filters(ultari, folder, options, expected):
    append(folder / "sandbox.log", line(time.time(), "unfinished")[:-1])
    assert last_words(ultari.call("logs", "demo", *options.split()).ok()) == list(expected)


@pytest.mark.parametrize(
    "options, code, message",
    [
        ("demo --since 5", 2, "like 30s, 5m"),
        ("demo -n many", 2, "whole number"),
        ("demo -o json", 1, "ocsf_json_enabled"),
        ("absent", 1, "'absent' not found"),
    ],
)
def test_mistakes_are_explained(ultari, folder, options, code, message):
    result = ultari.call("logs", *options.split())
    assert (result.returncode, result.stdout) == (code, "")
    assert message in result.stderr


def test_the_api_reads_the_same(ultari, folder):
    gateway = Gateway(ultari)
    gateway.pid()
    _, reply = gateway.curl("GET", "/v1/sandboxes/demo/logs?level=warn&since=1h")
    found = [(each["source"], each["level"], each["line"][-1]) for each in reply["lines"]]
    assert found == [("gateway", "error", "c"), ("sandbox", "warn", "d")]
    assert gateway.curl("GET", "/v1/sandboxes/demo/logs?since=x")[0] == 400
    assert gateway.curl("GET", "/v1/sandboxes/..%2f/logs")[0] == 404


@pytest.mark.parametrize("through_api", [False, True])
def test_tail_follows_rotation_and_ends_with_the_sandbox(ultari, folder, through_api):
    if through_api:
        Gateway(ultari).pid()
        url = "http://ultari/v1/sandboxes/demo/logs?tail=true&lines=1"
        tail = ultari.spawn("curl", "-sN", "--unix-socket", "gateway.sock", url, cwd=ultari.state)
    else:
        tail = ultari.popen("logs", "demo", "--tail", "-n", "1")

    def next_word():
        text = tail.stdout.readline()
        return (json.loads(text)["line"] if through_api else text).split()[-1]

    assert next_word() == "f"
    for word in "gh":
        append(folder / "sandbox.log", line(time.time(), f"old-{word}"))
        (folder / "sandbox.log.1").rename(folder / "sandbox.log.2")
        (folder / "sandbox.log").rename(folder / "sandbox.log.1")
        append(folder / "sandbox.log", line(time.time(), word))
    assert [next_word() for _ in range(4)] == ["old-g", "g", "old-h", "h"]
    append(folder / "gateway.log", line(time.time(), "i", "gateway"))
    assert next_word() == "i"
    shutil.rmtree(folder)
    assert (tail.wait(TIMEOUT), tail.stdout.read()) == (0, "")


def test_tail_ends_when_its_reader_leaves(ultari, folder):
    script = '"$0" logs demo --tail | grep -m1 -c DENIED'
    assert ultari.host("sh", "-c", script, ultari.path).ok() == "1\n"


def test_a_million_lines_need_little_memory(ultari, folder):
    append(folder / "sandbox.log", line(time.time(), "x") * 1_000_000)
    script = f'prlimit --data={memory_cap(8 << 20)} "$0" logs demo -n 2000000 | wc -l'
    assert ultari.host("sh", "-c", script, ultari.path).ok() == "1000006\n"
    (folder / "sandbox.log").unlink()


def test_a_flood_is_counted_and_hides_no_other_denial(ultari):
    code = """
        import socket
        for i in range(600):
            socket.socket().connect_ex(("rare.test" if i == 300 else "often.test", 443))
        """
    ultari.python(code).ok()
    often = ultari.logs("-> often.test")
    counts = [re.search(r" \[count:(\d+)\]|$", each)[1] for each in often]
    assert len(often) < 60
    assert sum(int(count or 1) for count in counts) == 599
    assert len(ultari.logs("-> rare.test")) == 1


HOSTILE = r"""
    import os, shutil, socket, subprocess
    forged = b"\n[1.000] [gateway] [OCSF ] [ocsf] NET:OPEN [INFO] ALLOWED forged"
    noise = b"\x1b]0;title\x07\x1b[2J\r\x7f\xc2\x9b\xe2\x80\xae\xff\"\\"
    name = b"/tmp/" + noise + forged
    shutil.copy(b"/bin/bash", name)
    subprocess.run([name, "-c", "echo >/dev/tcp/example.com/443"], stderr=subprocess.DEVNULL)

    def send(address, head):
        with socket.create_connection(address) as connection:
            connection.sendall(head + b" HTTP/1.1\r\nHost: api.github.com\r\n\r\n")
            connection.recv(1)

    host, port = os.environ["HTTP_PROXY"].split("/")[2].split(":")
    for text in (noise, b"\xc2\x9b\xe2\x80\xae\xff", b"%0a%1b[2J]", b"x][policy:forged]"):
        send(("api.github.com", 80), b"PUT /" + text)
        send((host, port), b"CONNECT " + text + b":443")
    """


def run_hostile(ultari):
    result = ultari.python(HOSTILE, policy=allow("api.github.com", 80, PYTHON, **READ_ONLY))
    result.ok()
    return result


def test_a_workload_can_neither_forge_a_line_nor_drive_the_terminal(ultari, origin):
    summary = run_hostile(ultari).stderr
    log = ultari.call("logs", ultari.name, text=False).ok()
    assert re.fullmatch(rb"[ -~\n]+", log + summary.encode())
    assert b"\n[1.000]" not in b"\n" + log
    assert b"ALLOWED forged" not in log and b"[policy:forged]" not in log
    assert ultari.logs(r"DENIED /tmp/\u{1b}\]0;title\u{7}")
    assert len(ultari.logs("DENIED")) == 9


ALWAYS = {"class_uid", "category_uid", "activity_id", "type_uid", "time", "severity_id", "metadata"}
ALWAYS |= {"class_name", "category_name", "activity_name", "type_name", "severity"}
BY_CLASS = {
    4001: {"src_endpoint"},
    4002: {"http_request"},
    1007: {"process", "actor", "device"},
    2004: {"finding_info"},
    5019: {"device"},
    6002: {"app"},
}


def set_json(ultari, value, *scope):
    ultari.call("settings", "set", *scope, "--key", "ocsf_json_enabled", "--value", value).ok()


def records(ultari, name, *options):
    text = ultari.call("logs", name, "-o", "json", *options).ok()
    assert re.fullmatch(r"[ -~\n]*", text)
    found = [json.loads(each) for each in text.splitlines()]
    for record in found:
        assert record.keys() >= ALWAYS | BY_CLASS[record["class_uid"]]
        assert record["type_uid"] == record["class_uid"] * 100 + record["activity_id"]
        assert record["category_uid"] == record["class_uid"] // 1000
        assert record["metadata"]["version"] == "1.8.0" and record["metadata"]["product"]["name"]
        assert record["container"]["name"] == name and record["container"]["uid"]
    assert len({record["metadata"]["uid"] for record in found}) == len(found)
    return found


def test_every_line_has_a_record_even_with_hostile_text(ultari, origin):
    set_json(ultari, "true", "--global", "--yes")
    run_hostile(ultari)
    found = records(ultari, ultari.name, "--source", "sandbox")
    text = ultari.call("logs", ultari.name, "--source", "sandbox").ok()
    assert len(found) == len(text.splitlines())
    assert {record["class_uid"] for record in found} >= {1007, 4001, 4002, 6002}
    denied = [record for record in found if record.get("action") == "Denied"]
    assert denied == records(ultari, ultari.name, "--level", "warn", "-n", str(len(denied)))
    assert denied[0]["actor"]["process"]["name"].startswith("/tmp/\x1b]0;title\x07")
    assert denied[0]["dst_endpoint"] == {"domain": "example.com", "port": 443}
    assert denied[0]["firewall_rule"] == {"name": "-", "type": "opa"}


def test_a_running_sandbox_is_followed_and_takes_up_json(ultari):
    def attempt(host):
        (ultari.work / host).touch()
        while host not in (text := tail.stdout.readline()):
            assert text

    script = """for host in before.test during.test after.test; do
        until [ -e $host ]; do sleep 0.01; done; curl https://$host; done"""
    flags = ["--name", "demo", "--detach", "--workdir", ultari.work]
    ultari.call("sandbox", "create", *flags, "--", "sh", "-c", script).ok()
    tail = ultari.popen("logs", "--tail")
    assert tail.stdout.readline(), tail.stderr.read()
    attempt("before.test")
    set_json(ultari, "true", "demo")
    attempt("during.test")
    set_json(ultari, "false", "demo")
    attempt("after.test")
    found = wait_until(lambda: records(ultari, "demo"))
    denied = [each["dst_endpoint"]["domain"] for each in found if each.get("action") == "Denied"]
    assert denied == ["during.test"]
    assert 5019 in {each["class_uid"] for each in found}
    changes = ultari.call("logs", "--source", "gateway").ok()
    assert "[phase:Provisioning]" in changes
    assert "[phase:Ready]" in changes and "key:ocsf_json_enabled value:false]" in changes
    ultari.call("sandbox", "delete", "demo").ok()
    assert tail.wait(TIMEOUT) == 0
