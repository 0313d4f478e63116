"""Real clients, with no flags: each trusts the proxy, and each gets the same checks."""

import base64
import hashlib
import os

import pytest

from rig import layout
from rig.git import IDENTITY, serve_repository
from rig.policies import READ_ONLY, allow, allow_program, program

FETCH = "fetch('%s').then(reply => reply.text()).then(console.log)"
AXIOS = f"require('{layout.CLIENTS}/node_modules/axios').get('%s').then(r => console.log(r.data))"
NODE_HTTPS = "require('https').get('%s', reply => reply.pipe(process.stdout))"
URLLIB = "import urllib.request as u; print(u.urlopen('%s').read().decode())"
REQUESTS = "from pip._vendor import requests; print(requests.get('%s').text)"


def client(name, *command, marks=()):
    """The URL takes the place of %s."""
    return pytest.param(command, id=name, marks=marks)


slow = pytest.mark.slow

CLIENTS = [
    client("curl", "curl", "-fsS", "%s"),
    client("curl-without-proxy", "curl", "-fsS", "--noproxy", "*", "%s"),
    client("wget", "wget", "-nv", "-O-", "%s"),
    client("urllib", "python3", "-c", URLLIB),
    client("requests", "python3", "-c", REQUESTS, marks=slow),
    client("node-fetch", "node", "-e", FETCH),
    client("node-https", "node", "-e", NODE_HTTPS, marks=slow),
    client("axios", "node", "-e", AXIOS, marks=slow),
    client("bun", "bun", "-e", FETCH, marks=slow),
    client("deno", "deno", "eval", FETCH, marks=slow),
    client("go", "go-fetch", "%s", marks=slow),
    client("java", "java", "-cp", str(layout.CLIENTS), "Fetch", "%s", marks=slow),
]


def fetch(ultari, command, url):
    policy = allow_program(command[0], "api.github.com", **READ_ONLY)
    arguments = [word.replace("%s", url) for word in command[1:]]
    return ultari.run(program(command[0]), *arguments, policy=policy)


@pytest.mark.parametrize("command", CLIENTS)
def test_a_listed_host_works_and_is_inspected(ultari, origin, command):
    result = fetch(ultari, command, "https://api.github.com/zen")
    assert result.ok().strip() == "GET api.github.com/zen"
    assert [request.tls for request in origin.requests] == [True]
    assert ultari.logs("HTTP:GET [INFO] ALLOWED GET https://api.github.com/zen")


@pytest.mark.parametrize("command", CLIENTS)
def test_an_unlisted_host_is_denied_by_name(ultari, origin, resolver, command):
    assert fetch(ultari, command, "https://example.com/").returncode != 0
    denials = ultari.logs(f"NET:OPEN [MED] DENIED {program(command[0])}(")
    assert any("-> example.com:443 [policy:- engine:opa]" in line for line in denials)
    assert (origin.connections, resolver.queries) == (0, [])


@slow
def test_a_client_with_its_own_proxy_logic_gets_the_rules_for_requests(ultari, origin):
    script = f"""
        const axios = require('{layout.CLIENTS}/node_modules/axios')
        axios.post('https://api.github.com/zen').catch(e => console.log(e.response.data.detail))"""
    policy = allow_program("node", "api.github.com", **READ_ONLY)
    output = ultari.run("node", "-e", script, policy=policy).ok()
    assert (output, origin.requests) == ("POST /zen not permitted by policy\n", [])


def echo_one_websocket_frame(request):
    key = request.headers["Sec-WebSocket-Key"] + "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"
    accept = base64.b64encode(hashlib.sha1(key.encode()).digest()).decode()
    request.send_head(101, {
        "Upgrade": "websocket", "Connection": "Upgrade", "Sec-WebSocket-Accept": accept
    })
    kind, length, *mask = request.reader.read(6)
    masked = request.reader.read(length & 0x7F)
    request.send(bytes([kind, len(masked), *(b ^ mask[i % 4] for i, b in enumerate(masked))]))
    request.close()


@slow
def test_a_websocket_client_needs_no_settings(ultari, origin):
    origin.route("/socket")(echo_one_websocket_frame)
    script = f"""
        const WebSocket = require('{layout.CLIENTS}/node_modules/ws')
        const socket = new WebSocket('wss://chat.example.com/socket')
        socket.on('open', () => socket.send('ping'))
        socket.on('message', text => console.log(String(text)))
        new WebSocket('wss://example.com/socket').on('error', error => console.log(error.code))"""
    policy = allow_program("node", "chat.example.com")
    output = ultari.run("node", "-e", script, policy=policy).ok()
    assert sorted(output.split()) == ["EACCES", "ping"]
    assert "-> example.com:443 " in ultari.logs(f"DENIED {program('node')}(")[0]
    assert origin.seen == ["GET chat.example.com/socket"]


REPOSITORY = "https://github.com/project.git"
COMMIT_AND_PUSH = f"git add . && git {' '.join(IDENTITY)} commit -qm Add && git push origin @:new"


def test_git_clones_but_cannot_push_under_a_fetch_rule(ultari, origin):
    remote = serve_repository(ultari, origin, "project", {"README": "hello"})
    rules = [
        {"allow": {"method": "GET", "path": "/project.git/info/refs"}},
        {"allow": {"method": "POST", "path": "/project.git/git-upload-pack"}},
    ]
    policy = allow("github.com", binary="/usr/bin/git", protocol="rest", rules=rules)
    script = f"git clone {REPOSITORY} && cd project && touch file && {COMMIT_AND_PUSH}"
    assert "403" in ultari.sh(script, policy=policy).stderr
    assert (ultari.work / "project/README").read_text() == "hello"
    assert ultari.logs("DENIED POST https://github.com/project.git/git-receive-pack")
    assert ultari.host("git", "branch", cwd=remote).ok() == "* main\n"


@slow
def test_git_pushes_50_mb_intact(ultari, origin):
    remote = serve_repository(ultari, origin, "project", {"README": "hello"})
    ultari.host("git", "config", "receive.unpackLimit", "1", cwd=remote).ok()
    content = os.urandom(50_000_000)
    (ultari.work / "large").write_bytes(content)
    policy = allow("github.com", binary="/usr/bin/git", protocol="rest", access="read-write")
    clone = f"git clone -c core.compression=0 {REPOSITORY}"
    ultari.sh(f"{clone} && mv large project && cd project && {COMMIT_AND_PUSH}", policy=policy).ok()
    assert origin.requests[-1].headers["Transfer-Encoding"] == "chunked"
    assert ultari.host("git", "show", "new:large", cwd=remote, text=False).ok() == content
