"""SOCKS5, ssh, psql and `ultari tunnel`."""

import os
import signal
from pathlib import Path

import pytest

from rig import keys, layout
from rig.daemons import await_port, start_sshd
from rig.git import IDENTITY
from rig.policies import PYTHON, READ_ONLY, allow, files, policy, program, rule
from rig.product import wait_until

SOCKS = "socks5h://127.0.0.1:3128"
SHELL = os.path.realpath("/bin/sh")


def test_socks_enters_the_same_pipeline(ultari, origin):
    script = f"""
        get() {{ curl -s -o /dev/null -w '%{{http_code}} %{{exitcode}}\\n' "$@"; }}
        get -x {SOCKS} https://api.example.com/a
        get -x {SOCKS} -d x https://api.example.com/b
        get -x {SOCKS} https://other.example.com/c
        get -x socks5://127.0.0.1:3128 https://api.example.com/d; true"""
    output = ultari.sh(script, policy=allow("api.example.com", **READ_ONLY)).ok()
    assert output.splitlines() == ["200 0", "403 0", "000 97", "000 97"]
    assert origin.seen == ["GET api.example.com/a"]
    assert any("other.example.com:443" in line for line in ultari.logs("DENIED"))
    assert ultari.logs("use socks5h://")


def test_socks_gets_keys_swapped_and_scrubbed(ultari, origin):
    keys.provide(ultari)
    origin.route("/a")(lambda request: request.reply(request.headers["X-Key"]))
    script = f'echo "$KEY"; curl -fsS -x {SOCKS} -H "X-Key: $KEY" https://{keys.HOST}/a'
    placeholder, echoed = ultari.sh(script, flags=keys.ATTACHED).ok().split()
    assert origin.requests[0].headers["X-Key"] == keys.KEY != echoed == placeholder


def test_socks_waits_for_its_draft(ultari, origin):
    ultari.call("settings", "set", "--global", "--yes", "--key=hold_denials", "--value=on").ok()
    curl = ultari.start("curl", "-fsS", "-x", SOCKS, "https://other.example.com/a", policy=policy())
    pending = ("rule", "get", ultari.name, "--status", "pending")
    wait_until(lambda: "other.example.com" in ultari.call(*pending).stdout, "the draft")
    ultari.call("rule", "approve-all", ultari.name, "--include-security-flagged").ok()
    assert curl.wait() == 0 and origin.seen == ["GET other.example.com/a"]


def test_socks_in_pieces_with_a_password_and_bad_requests(ultari, tcp_server):
    port = tcp_server().port
    code = f"""
        import socket
        def talk(data):
            with socket.create_connection(("127.0.0.1", 3128)) as s:
                s.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                for byte in data:
                    s.send(bytes([byte]))
                s.shutdown(socket.SHUT_WR)
                print(s.makefile("rb").read().hex())
        place = b"\\0\\3\\x0edb.example.com" + ({port}).to_bytes(2, "big")
        talk(b"\\5\\1\\2" + b"\\1\\1u\\2pw" + b"\\5\\1" + place + b"hi")
        talk(b"\\5\\1\\0" + b"\\5\\3" + place)
        talk(b"\\5\\1\\1")
        talk(b"\\5\\1\\0" + b"\\5\\1\\0\\x09")"""
    output = ultari.python(code, policy=allow("db.example.com", port, PYTHON, protocol="tcp")).ok()
    bound = "0001000000000000"
    assert output.split() == [
        f"050201000500{bound}6869",
        f"05000507{bound}",
        "05ff",
        f"05000501{bound}",
    ]


@pytest.mark.only_as("user")
def test_ssh_scp_sftp_and_git_need_only_a_tcp_rule(ultari, tcp_server):
    """The name "forge" comes from a drop-in that root owns."""
    options = " ".join(start_sshd(ultari, tcp_server)) + " -i key"
    remote = ultari.folder / "remote"
    ultari.host("git", "init", "-q", "--bare", remote).ok()
    script = f"""
        set -e
        ssh {options} forge echo hello
        head -c 3000000 /dev/urandom > sent
        scp {options} sent forge:{remote}/file
        echo get {remote}/file back | sftp {options} -b - forge > /dev/null
        cmp sent back
        export GIT_SSH_COMMAND="ssh {options.replace('-i key', '-i $PWD/key')}"
        git clone -q forge:{remote} clone
        git -C clone {' '.join(IDENTITY)} commit -qm Pushed --allow-empty
        git -C clone push -q origin @:refs/heads/new
        ! ssh {options} other.example.com true"""
    rules = allow("git.example.com", 22, program("ssh"), protocol="tcp")
    assert ultari.sh(script, policy=rules).ok() == "hello\n"
    assert ultari.host("git", "log", "--format=%s", "new", cwd=remote).ok() == "Pushed\n"


@pytest.mark.only_as("user")
def test_an_ssh_agent_is_granted_alone(ultari, tcp_server):
    options = start_sshd(ultari, tcp_server)
    agent = ultari.folder / "agent/socket"
    agent.parent.mkdir()
    ultari.spawn("ssh-agent", "-D", "-a", agent)
    wait_until(agent.exists)
    key = (ultari.work / "key").rename(agent.parent / "key")
    env = {"SSH_AUTH_SOCK": str(agent)}
    ultari.host("ssh-add", key, env=ultari.environment | env).ok()
    network = allow("git.example.com", 22, program("ssh"), protocol="tcp")
    script = f"ssh {' '.join(options)} forge echo in && ls {agent.parent}"
    granted = files(read_write=[agent], **network)
    assert ultari.sh(script, policy=granted, env=env).ok() == "in\nsocket\n"
    assert "Permission denied" in ultari.sh(script, policy=network, env=env).stderr


THROUGH_TUNNEL = """
    mkfifo /tmp/ready
    ultari tunnel 4000 "$1" > /tmp/ready &
    read line < /tmp/ready
    echo "$line"
    shift
    "$@"
"""


@pytest.mark.drivers
def test_a_tunnel_lends_its_callers_rights(ultari, origin):
    fetch = ["curl", "-sS", "-H", "Host: api.example.com", "http://127.0.0.1:4000/a"]
    rules = allow("api.example.com", 80, SHELL, **READ_ONLY)
    output = ultari.sh(THROUGH_TUNNEL, "api.example.com:80", *fetch, policy=rules).ok()
    assert output.startswith("127.0.0.1:4000 -> api.example.com:80\n")
    assert origin.seen == ["GET api.example.com/a"]


@pytest.mark.parametrize("binary", ["/usr/bin/curl", "/run/ultari"])
def test_a_tunnel_has_no_other_rights(ultari, origin, binary):
    rules = allow("api.example.com", 80, binary)
    result = ultari.sh(THROUGH_TUNNEL, "api.example.com:80", "curl", "127.0.0.1:4000", policy=rules)
    assert result.returncode != 0 and not origin.seen
    assert "the policy must allow the program that started this tunnel" in result.stderr
    assert SHELL in ultari.logs("DENIED")[0]


def test_a_tunnel_loses_the_rights_of_a_caller_that_has_ended(ultari, origin):
    code = """
        import subprocess
        start = "ultari tunnel 4000 api.example.com:80 & read line"
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        caller = subprocess.Popen(["sh", "-c", start], **pipes)
        caller.stdout.readline()
        fetch = ["curl", "-s", "-H", "Host: api.example.com"]
        subprocess.run([*fetch, "127.0.0.1:4000/during"])
        caller.stdin.close()
        caller.wait()
        subprocess.run([*fetch, "127.0.0.1:4000/after"])"""
    ultari.python(code, policy=allow("api.example.com", 80, SHELL)).ok()
    assert origin.seen == ["GET api.example.com/during"]
    assert ultari.logs("DENIED")


def test_tunnel_refuses_misuse(ultari):
    assert "inside a sandbox" in ultari.call("tunnel", "1", "a.example.com:1").stderr
    assert ultari.call("tunnel", "x", "a.example.com:1").returncode == 2
    assert ultari.call("tunnel", "1", "a.example.com").returncode == 2


@pytest.mark.slow
@pytest.mark.only_as("user")
def test_psql_directly_and_through_a_tunnel(ultari, authority, resolver):
    resolver.set("db.lan", layout.OWN_PRIVATE)
    tools = max(Path("/usr/lib/postgresql").glob("*/bin/postgres")).parent
    data, certificate = ultari.folder / "data", authority.issue("db.lan")
    ultari.host(tools / "initdb", "--no-sync", "-U", "app", data).ok()
    (data / "pg_hba.conf").write_text("hostssl all all all trust\n")
    tls = ["-l", f"--ssl_cert_file={certificate}", f"--ssl_key_file={certificate}"]
    server = ultari.spawn(tools / "postgres", "-D", data, "-k", "", "-h", layout.OWN_PRIVATE, *tls)
    try:
        await_port(5432, layout.OWN_PRIVATE)
        wait_until(lambda: "ready" in (data / "postmaster.pid").read_text())
        psql = [tools / "psql", "-U", "app", "-At", "-c", "select 6 * 7", "postgres", "-h"]
        rules = policy(db=rule("db.lan", 5432, SHELL, protocol="tcp"))
        assert ultari.sh('"$@"; true', *psql, "db.lan", policy=rules).ok() == "42\n"
        local = ["db.lan:5432", *psql, "127.0.0.1", "-p", "4000"]
        assert ultari.sh(THROUGH_TUNNEL, *local, policy=rules).ok().endswith("\n42\n")
    finally:
        server.send_signal(signal.SIGQUIT)
        server.wait()
