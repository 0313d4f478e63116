"""A key reaches its server, and nothing that the workload can read."""

import base64
import contextlib
import gzip
import json
import subprocess
import threading
from urllib.parse import parse_qs, quote

import pytest

from rig import layout
from rig.keys import ATTACHED, HOST, KEY, profile, provide, rotate
from rig.policies import allow

URL = f"https://{HOST}"
SEND = f'curl -sS -H "X-Key: $KEY" {URL}'


def sh(ultari, script, **options):
    return ultari.sh(script, flags=ATTACHED, **options).ok()


def basic(text):
    return "Basic " + base64.b64encode(text.encode()).decode()


def describe(request):
    return f"{request.target}\n{request.headers}"


@pytest.mark.parametrize(
    "style, command, arrived",
    [
        (
            {"auth_style": "bearer", "header_name": "authorization"},
            f'-H "Authorization: Bearer $KEY" {URL}',
            f"Authorization: Bearer {KEY}\n",
        ),
        ({"auth_style": "basic"}, f'-u "me:$KEY" {URL}', basic(f"me:{KEY}")),
        ({"auth_style": "basic"}, f'-u "$KEY:" {URL}', basic(f"{KEY}:")),
        (
            {"auth_style": "query", "query_param": "key"},
            f'-G --data-urlencode "key=$KEY" {URL}',
            f"/?key={quote(KEY, safe='')}\n",
        ),
    ],
    ids=["header", "password", "user", "query"],
)
def test_a_key_is_swapped_in_and_its_echo_out(ultari, origin, style, command, arrived):
    provide(ultari, **style)
    origin.route("/")(lambda request: request.reply(describe(request)))
    echo = sh(ultari, f"curl -fsS {command}")
    assert arrived in describe(origin.requests[0])
    assert "User-Agent" in echo and arrived not in echo
    assert "0123456789" not in echo + "".join(ultari.logs())


def test_a_key_in_the_path_is_not_logged(ultari, origin):
    provide(ultari, {"KEY": "12345:AAsecret"}, auth_style="path", path_template="/bot{credential}")
    assert "AAsecret" not in sh(ultari, f"curl -fsS {URL}/bot$KEY/getMe")
    assert origin.seen == [f"GET {HOST}/bot12345:AAsecret/getMe"]
    assert ultari.logs(f"ALLOWED GET {URL}/bot[CREDENTIAL]/getMe")


def test_a_key_does_not_follow_a_redirect(ultari, origin):
    provide(ultari)
    origin.serve("/moved", status=302, headers={"Location": "https://other.example.com/"})
    answer = sh(ultari, f"{SEND}/moved -L", policy=allow("other.example.com"))
    assert json.loads(answer)["error"] == "credential_endpoint_mismatch"
    assert origin.seen == [f"GET {HOST}/moved"]
    assert ultari.logs("engine:credential-binding")


def test_a_binding_grants_no_access(ultari, origin):
    provide(ultari, document=profile() | {"binaries": ["/usr/bin/wget"]})
    assert ultari.sh(SEND, flags=ATTACHED).returncode != 0
    assert origin.seen == []


@pytest.mark.parametrize("address, sent", [(layout.PUBLIC, False), (layout.PRIVATE, True)])
def test_without_tls_a_key_goes_only_to_a_private_address(ultari, origin, address, sent):
    provide(ultari, endpoint={"host": address, "port": 80})
    answer = sh(ultari, f'curl -sS -H "X-Key: $KEY" http://{address}/')
    assert [request.headers["X-Key"] for request in origin.requests] == [KEY] * sent
    assert ("credential_endpoint_mismatch" in answer) != sent


def test_a_profile_without_endpoints_is_bound_by_the_policy(ultari, origin):
    provide(ultari, document=profile() | {"endpoints": []})
    assert sh(ultari, 'echo "[$KEY]"') == "[]\n"
    binding = {"credential_binding": {"provider": "acme"}}
    sh(ultari, SEND, policy=allow(HOST, protocol="rest", access="full", **binding))
    assert origin.requests[0].headers["X-Key"] == KEY


def test_a_quoted_placeholder_reaches_the_model_unchanged(ultari, origin):
    provide(ultari)
    body = '{\\"said\\": \\"$KEY openshell:resolve:env:OLD\\"}'
    shown = sh(ultari, f'{SEND} -f -o /dev/null --json "{body}"; printf %s "$KEY"')
    assert json.loads(origin.requests[0].body) == {"said": f"{shown} openshell:resolve:env:OLD"}


def test_a_form_is_swapped_where_the_endpoint_asks(ultari, origin):
    provide(ultari, endpoint={"request_body_credential_rewrite": True})
    sh(
        ultari,
        f"""
        curl -fsS --data-urlencode "token=$KEY" {URL}
        {{ printf 'token=%.30s' "$KEY"; sleep 0.1; echo "$KEY" | cut -c 31- | tr -d '\\n'; }} |
            curl -fsS -T . -X POST -H 'Content-Type: application/x-www-form-urlencoded' {URL}
        """,
    )
    forms = [parse_qs(request.body.decode()) for request in origin.requests]
    assert forms == [{"token": [KEY]}] * 2


@pytest.mark.parametrize("prefix", ["sk-acme-", "eyJhbGciOiJub25lIn0.e30."])
def test_a_placeholder_can_have_a_keys_shape(ultari, origin, prefix):
    provide(ultari, placeholder=prefix + "{token}")
    shown = sh(ultari, f'{SEND} -f -o /dev/null; printf %s "$KEY"')
    assert shown.startswith(prefix) and shown.removeprefix(prefix).isalnum()
    assert origin.requests[0].headers["X-Key"] == KEY


@pytest.mark.parametrize("padding", [0, 300_000])
@pytest.mark.parametrize("encode", [bytes, gzip.compress])
def test_a_later_echo_shows_the_placeholder(ultari, origin, padding, encode):
    provide(ultari)
    text = f"{'.' * padding}<{KEY}>"
    headers = {"X-Seen": KEY} | ({} if encode is bytes else {"Content-Encoding": "gzip"})
    origin.serve("/", encode(text.encode()), headers=headers)
    script = f'echo "$KEY"; curl -fsS --compressed -w "\\n%header{{x-seen}}" {URL}'
    placeholder, body, header = sh(ultari, script).split("\n")
    assert (body, header) == (text.replace(KEY, placeholder), placeholder)
    assert origin.requests[0].headers["Accept-Encoding"] == "identity"


def test_an_encoding_that_cannot_be_searched_is_refused(ultari, origin):
    provide(ultari)
    origin.serve("/", KEY, headers={"Content-Encoding": "br"})
    assert "Content-Encoding 'br'" in json.loads(sh(ultari, SEND))["detail"]


def test_each_event_arrives_before_the_next_is_sent(ultari, origin):
    provide(ultari)
    read = threading.Semaphore(0)

    @origin.route("/")
    def stream(request):
        request.start_chunks(headers={"Content-Type": "text/event-stream"})
        for event in (f"data: {KEY[:9]}\n\n", f"data: {KEY}\n\n"):
            for byte in event.encode():
                request.send_chunk(bytes([byte]))
            read.acquire()
        request.send_chunk(b"")

    client = ultari.start("sh", "-c", f'echo "$KEY"; {SEND} -N', flags=ATTACHED)
    placeholder = client.stdout.readline().strip()
    for expected in (KEY[:9], placeholder):
        assert client.stdout.readline() + client.stdout.readline() == f"data: {expected}\n\n"
        read.release()
    assert client.wait() == 0


@pytest.mark.drivers(always_boot=True)
def test_rotating_and_detaching_under_a_running_process(ultari, origin):
    provide(ultari)
    ultari.create("sleep", "999", flags=("--detach", *ATTACHED), policy=allow("other.test")).ok()
    origin.serve("/old", KEY + "\n")
    origin.route("/endless")(lambda request: (request.start_chunks(), request.send_chunk(b"on\n")))
    script = f'echo "$KEY"; while read -r path; do {SEND}$path -N || echo cut; done'
    shell = ultari.popen(*ultari.exec_arguments("sh", "-c", script), stdin=subprocess.PIPE)
    placeholder = shell.stdout.readline()

    def fetch(path):
        print(path, file=shell.stdin, flush=True)
        return shell.stdout.readline()

    assert fetch("/old") == placeholder
    rotate(ultari, "the-second-key")
    assert fetch("/old") == placeholder
    assert [request.headers["X-Key"] for request in origin.requests] == [KEY, "the-second-key"]
    assert fetch("/endless") == "on\n"
    ultari.call("sandbox", "provider", "detach", ultari.name, "acme", "--wait").ok()
    assert shell.stdout.readline() == "cut\n"

    ultari.call("sandbox", "provider", "attach", ultari.name, "acme", "--wait").ok()
    assert json.loads(fetch("/old"))["error"] == "credential_unavailable"
    assert len(origin.requests) == 3


def test_a_stream_from_before_the_attachment_cannot_echo_the_key(ultari, origin):
    provide(ultari)
    ultari.create(policy=allow(HOST, protocol="rest", access="full")).ok()
    attached = threading.Event()

    @origin.route("/log")
    def tail(request):
        request.start_chunks()
        request.send_chunk(b"on\n")
        attached.wait(20)
        with contextlib.suppress(OSError):
            request.send_chunk(f"{KEY}\n".encode())

    reader = ultari.popen(*ultari.exec_arguments("sh", "-c", f"curl -sN {URL}/log || echo cut"))
    assert reader.stdout.readline() == "on\n"
    ultari.call("sandbox", "provider", "attach", ultari.name, "acme", "--wait").ok()
    attached.set()
    assert reader.stdout.readline() == "cut\n"
    assert ultari.await_logs("after the request began")


@pytest.mark.drivers
def test_variables_and_files_follow_the_attachment(ultari):
    file = {"path": "in/a.toml", "content": "team = '{{config.team}}'", "env_var": "ACME_FILE"}
    provide(ultari, document=profile() | {"files": [file]}, flags=("--config", "team=blue"))
    ultari.create("sleep", "999").ok()
    ultari.call("sandbox", "provider", "attach", ultari.name, "acme", "--wait").ok()
    shown = ultari.exec_sh('echo "$ACME_FILE ${KEY%%:*}"; cat "$ACME_FILE"').ok()
    assert shown == "/run/openshell/providers/acme/in/a.toml openshell\nteam = 'blue'"
    for change in ('chmod u+w "$ACME_FILE"; echo >"$ACME_FILE"', 'rm -f "$ACME_FILE"'):
        assert "Permission denied" in ultari.exec_sh(change).stderr
    ultari.call("sandbox", "provider", "detach", ultari.name, "acme", "--wait").ok()
    assert ultari.exec_sh('printf %s "$KEY"; ls -A /run/openshell/providers').ok() == ""


GATHER = f"""
    import os, subprocess, sys
    out = sys.stdout.buffer
    for how in (["-H", "X-Key: " + os.environ["KEY"]], ["-u", "me:" + os.environ["KEY"]]):
        out.write(subprocess.check_output(["curl", "-fsSi", *how, "{URL}"]))
    out.write(repr(os.environ).encode())

    def copy(path, start=0, size=1 << 22):
        try:
            fd = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
            try:
                out.write(os.pread(fd, size, start))
            finally:
                os.close(fd)
        except (OSError, OverflowError):
            pass

    # The host's system folders are shared as they are; all else is the sandbox's own.
    skipped = ("/usr", "/etc/alternatives", "/opt", "/proc/sys", "/proc/irq", "/proc/bus")
    for folder, folders, files in os.walk("/"):
        folders[:] = [name for name in folders if os.path.join(folder, name) not in skipped]
        for path in (os.path.join(folder, name) for name in files):
            if folder != "/proc" and os.path.isfile(path) and not os.path.islink(path):
                copy(path, size=1 << 16 if path.endswith("pagemap") else 1 << 25)
    for line in open("/proc/self/maps").readlines():
        start, end = (int(number, 16) for number in line.split()[0].split("-"))
        copy("/proc/self/mem", start, min(end - start, 1 << 24))
"""


def test_nothing_that_the_workload_can_read_has_the_key(ultari, origin):
    provide(ultari)

    @origin.route("/")
    def echo(request):
        request.reply(describe(request), headers={"X-Seen": json.dumps(dict(request.headers))})

    # The launcher has the key in its own environment, as after `provider create --from-existing`.
    ultari.environment = ultari.environment | {"KEY": KEY}
    everything = ultari.python(GATHER, flags=ATTACHED, text=False).ok()
    assert origin.requests[0].headers["X-Key"] == KEY
    assert b"x-seen" in everything and b"KEY=openshell:resolve:env:" in everything
    for form in (KEY[8:], quote(KEY, safe=""), origin.requests[1].headers["Authorization"][14:]):
        assert everything.count(form.encode()) == 0
