"""As srt: domain lists, request rules, --control-fd and masked credentials."""

import base64
import json
import os
import shutil
import socket
import subprocess

import pytest

from rig import layout
from rig.product import TIMEOUT, wait_until
from rig.srt import Srt, settings, write
from test_keys_signing import AWS, CLIENT, check_signature

pytestmark = pytest.mark.only_as("user")

SECRET = "made-up/secret+0123456789"
GET = "curl -sf --fail-early"


@pytest.fixture
def srt(ultari):
    return Srt(ultari)


def test_domain_lists(srt, origin, resolver, tcp_server):
    port = tcp_server(handler=lambda client: client.sendall(b"hello\n")).port
    resolver.set("own.a.test", layout.OWN_PRIVATE)
    srt.configure(
        {
            "allowedDomains": ["*.A.test", "b.test:443", "*.corp.lan", layout.PUBLIC],
            "deniedDomains": ["*.x.a.test", "y.a.test:80"],
            "deniedDomainReasons": {"*.x.a.test": "ask the team"},
        }
    )
    srt.check(
        works=[
            f"{GET} https://deep.er.a.test https://y.a.test https://b.test http://db.corp.lan",
            f"{GET} http://{layout.PUBLIC}",
            f"{GET} --noproxy '*' https://x.a.test",
            f"grep hello </dev/tcp/z.a.test/{port}",
            "curl -s http://w.x.a.test | grep 'ask the team'",
            "curl -s http://own.a.test | grep 'which the policy denies'",
            "curl -sv https://b.test 2>&1 | grep issuer | grep -vi ultari",
            "cp /usr/bin/curl $TMPDIR/c$$ && $TMPDIR/c$$ -sf https://b.test && rm $TMPDIR/c$$"
            " && cp /usr/bin/wget $TMPDIR/c$$ && $TMPDIR/c$$ -qO- https://b.test",
        ],
        fails=[
            f"{GET} https://a.test",
            f"{GET} http://b.test",
            f"{GET} http://y.a.test",
            f"{GET} --noproxy '*' https://w.x.a.test",
        ],
    )
    assert "w.x.a.test" not in resolver.queries


def test_nodes_fetch_works(srt, origin):
    srt.configure({"allowedDomains": ["a.test"], "tlsTerminate": {}})
    code = "fetch('https://a.test/x').then(reply => reply.text()).then(console.log)"
    node = shutil.which("node", path=layout.ENVIRONMENT["PATH"])
    assert srt.call(node, "-e", code).ok() == "GET a.test/x\n"


def test_request_rules(srt, origin, tcp_server):
    port = tcp_server(handler=lambda client: client.sendall(b"hello\n")).port
    origin.serve("/cookie", "", headers={"Set_Cookie": "a=b", "Kept": "yes"})
    srt.configure(
        {
            "allowedDomains": ["open.test", "api.test"],
            "deniedResolvedAddresses": ["10.0.0.0/8"],
            "tlsTerminate": {},
            "refuseOpaqueTunnels": True,
            "stripResponseHeaders": ["set-cookie"],
            "allowRead": ["api.test/repos", "docs.test", "private.lan"],
            "allowWrite": ["api.test/repos/*/issues", {"path": "api.test/maybe", "when": "x"}],
            "askWrite": ["open.test/ask"],
            "denyRead": [
                {"path": "*.test/admin", "unless": ["open.test/admin/up"], "reason": "no"}
            ],
        }
    )
    srt.check(
        works=[
            f"{GET} https://api.test/repos/a/b https://docs.test/x https://open.test/ask",
            f"{GET} -d x https://api.test/repos/a/issues https://open.test/admin/up",
            "curl -s https://open.test/Admin.json | grep 'blocked by deny rule: no'",
            "curl -si https://open.test/cookie | grep -i '^kept: yes'",
        ],
        fails=[
            "curl -si https://open.test/cookie | grep -i '^set.cookie'",
            f"{GET} https://api.test/other",
            f"{GET} https://api.test/maybe",
            f"{GET} https://private.lan",
            f"{GET} -d x https://docs.test/x",
            f"{GET} -d x -X GET https://docs.test/x",
            f"{GET} -H 'X-HTTP-Method-Override: PUT' https://open.test/ask",
            f"{GET} -d x https://api.test/repos/a/b/issues",
            f"{GET} --path-as-is https://docs.test/x/../admin",
            f"exec 3<>/dev/tcp/open.test/{port}; printf 'SSH-2.0\\0\\n' >&3; grep hello <&3",
        ],
    )
    assert len(origin.requests) == 7


def test_a_parent_proxy_carries_the_traffic(srt, origin, tcp_server):
    asked = []

    def refuse(client):
        asked.append(client.recv(4096).split()[0])
        client.sendall(b"HTTP/1.1 403 No\r\n\r\n")

    url = f"http://127.0.0.1:{tcp_server('127.0.0.1', handler=refuse).port}"
    parent = {"http": url, "noProxy": "b.test"}
    srt.configure({"allowedDomains": ["a.test", "b.test"], "parentProxy": parent})
    srt.check(works=[f"{GET} https://b.test"], fails=[f"{GET} https://a.test", f"env | grep {url}"])
    assert (asked, origin.seen) == ([b"CONNECT"], ["GET b.test/"])


def test_the_control_descriptor_changes_the_network_alone(srt, origin):
    reading, writing = os.pipe()
    script = 'while read -r line; do eval "$line" >/dev/null 2>&1; echo $?; done'
    process = srt.start(
        "--control-fd", reading, "-c", script, pass_fds=[reading], stdin=subprocess.PIPE
    )
    os.close(reading)

    def works(line):
        print(line, file=process.stdin, flush=True)
        return process.stdout.readline() == "0\n"

    with open(writing, "w", buffering=1) as control:
        assert not works(f"{GET} https://a.test") and not works(f"true <&{reading}")
        opened = settings({"allowedDomains": ["a.test"]}, {"allowWrite": ["."]})
        print(json.dumps(opened), file=control)
        wait_until(lambda: works(f"{GET} https://a.test"))
        print("{broken", file=control)
        assert "ignored invalid settings" in process.stderr.readline()
        assert works(f"{GET} https://a.test") and not works("touch x")

        refused = settings({"allowedDomains": ["a.test"], "httpProxyPort": 1})
        print(json.dumps(refused), file=control)
        assert "closing the network" in process.stderr.readline()
        wait_until(lambda: not works(f"{GET} https://a.test"))
        control.write(json.dumps(settings({"allowedDomains": ["b.test"]})))
    wait_until(lambda: works(f"{GET} https://b.test"))
    process.stdin.close()
    assert process.wait(TIMEOUT) == 0


def masking(srt, filesystem=None, **credentials):
    network = {"allowedDomains": ["api.test", "other.test", "*.amazonaws.com"], "tlsTerminate": {}}
    srt.configure(network, filesystem, credentials=credentials)


def test_a_masked_variable_becomes_real_only_at_its_hosts(srt, ultari, origin):
    ultari.environment |= {"TOKEN": SECRET, "GONE": SECRET, "TZ": SECRET}
    origin.serve("/echo", f"you sent {SECRET}")
    denied = [{"name": name, "mode": "deny"} for name in ("GONE", "TZ")]
    masking(srt, envVars=[{"name": "TOKEN", "mode": "mask", "injectHosts": ["api.test"]}, *denied])
    script = """
        echo $TOKEN; env; cat /proc/[0-9]*/environ
        for url in https://api.test/echo https://other.test http://api.test; do
            curl -s "$url?q=$TOKEN" -H "Cookie: a=$TOKEN; b" -u "me:$TOKEN" --json "[\\"$TOKEN\\"]"
        done
    """
    output = srt.call("-c", script).stdout
    mask = output.split()[0]
    assert SECRET not in output and "GONE" not in output and f"you sent {mask}" in output
    assert len(origin.requests) == 3
    for request, sent in zip(origin.requests, [SECRET, mask, mask], strict=True):
        assert request.headers["Cookie"] == f"a={sent}; b" and json.loads(request.body) == [sent]
        assert base64.b64decode(request.headers["Authorization"][6:]).decode() == f"me:{sent}"
        assert request.query == f"q={mask}"
    stored = [path for path in ultari.state.rglob("*") if path.is_file()]
    assert not any(SECRET.encode() in path.read_bytes() for path in stored)


def test_masked_files(srt, ultari, origin):
    hosts = f"user: me\ntoken: {SECRET}\n# was {SECRET}\n"
    write(ultari.home, {".config/gh/hosts.yml": hosts, ".config/gh/other": SECRET})
    write(ultari.home, dict.fromkeys(["unmatched", "shown", "denied", "closed/file"], SECRET))
    write(ultari.work, {"conf/whole": f"{SECRET}\n"})
    extract = {"mode": "mask", "extract": r"(?:token|key):\s*(\S+)"}
    files = [
        {"path": "~/.config/gh/hosts.yml", "maskDuplicates": True} | extract,
        {"path": "conf/whole", "mode": "mask"},
        {"path": "~/closed/file", "mode": "mask"},
        {"path": "~/absent", "mode": "mask"},
        {"path": "~/unmatched"} | extract,
        {"path": "~/shown", "onExtractNoMatch": "warn"} | extract,
        {"path": "~/denied", "mode": "deny"},
    ]
    masking(srt, {"allowWrite": ["."], "denyRead": ["~/closed"]}, files=files)
    srt.check(
        works=[
            "grep -x 'user: me' ~/.config/gh/hosts.yml",
            f'{GET} https://api.test -H "A: $(cat conf/whole)"'
            """ -H "B: $(sed -n 's/token: //p' ~/.config/gh/hosts.yml)" """,
            f"[ \"$(grep -rlF {SECRET} ~ .)\" = ~/shown ]",
        ],
        fails=["cat ~/closed/file", "echo >conf/whole", "mv conf moved"],
    )
    assert [origin.requests[0].headers[name] for name in "AB"] == [SECRET, SECRET]

    masking(srt, files=[{"path": "~/unmatched", "onExtractNoMatch": "error"} | extract])
    result = srt.call("true")
    assert result.returncode == 1 and "nothing to mask in ~/unmatched" in result.stderr


def encode(part):
    return base64.urlsafe_b64encode(json.dumps(part).encode()).decode().rstrip("=")


def claims_of(token):
    return json.loads(base64.urlsafe_b64decode(token.split(".")[1] + "=="))


def test_a_masked_token_keeps_its_shape(srt, ultari, origin):
    token = f"{encode({'alg': 'RS256'})}.{encode({'key': SECRET, 'plan': 'pro'})}.c2lnbmVk"
    ultari.environment |= {"JWT": token, "URL": f"db://me:{SECRET}@host/x"}
    write(ultari.home, {"auth.json": json.dumps({"token": token, "other": "eyJ4.eyJ4.x"})})
    masking(
        srt,
        envVars=[
            {"name": "JWT", "mode": "mask", "decode": "jwt", "maskClaims": ["key"]},
            {"name": "URL", "mode": "mask", "extract": "://[^:]+:([^@]+)@"},
        ],
        files=[{"path": "~/auth.json", "mode": "mask", "decode": "jwt"}],
    )
    script = f"""
        echo $JWT $URL; cat ~/auth.json
        saved=$(cut -d '"' -f 4 ~/auth.json)
        {GET} -o /dev/null https://api.test -H "A: Bearer $JWT" -H "B: $saved"
    """
    variable, url, file = srt.call("-c", script).ok().split(maxsplit=2)
    assert claims_of(variable)["plan"] == "pro" and SECRET not in claims_of(variable)["key"]
    assert url.startswith("db://me:fake_value_") and url.endswith("@host/x")
    saved = json.loads(file)
    assert "key" not in claims_of(saved["token"]) and saved["other"] == "eyJ4.eyJ4.x"
    assert [origin.requests[0].headers[name] for name in "AB"] == [f"Bearer {token}", token]


@pytest.mark.parametrize("prefix", ["", "MY_"])
def test_aws_requests_are_signed_again(srt, ultari, origin, prefix):
    names = [prefix + name for name in AWS]
    ultari.environment |= dict(zip(names, AWS.values(), strict=True))
    slots = ["accessKeyIdVar", "secretAccessKeyVar", "sessionTokenVar"]
    pair = dict(zip(slots, names, strict=True))
    variables = [{"name": name, "mode": "mask"} for name in names]
    masking(srt, envVars=variables, awsPairs=[pair] if prefix else [])
    origin.serve("/", "")
    code = f"""if True:
    import os
    os.environ.update({{name: os.environ["{prefix}" + name] for name in {list(AWS)}}})
    secret = os.environ["AWS_SECRET_ACCESS_KEY"]
    {CLIENT}
    client("s3", addressing_style="path").put_object(Bucket="b", Key="k", Metadata={{"s": secret}})
    """
    srt.call("/usr/bin/python3", "-c", code).ok()
    check_signature(origin.requests[0], "s3")
    assert origin.requests[0].headers["x-amz-meta-s"].startswith("fake_value_")


def test_extra_roots_and_safe_directories_reach_the_command(srt, ultari):
    key = "-----BEGIN PRIVATE KEY-----\nmade-up\n-----END PRIVATE KEY-----\n"
    root = "-----BEGIN CERTIFICATE-----\nZXh0cmE=\n-----END CERTIFICATE-----\n"
    write(ultari.home, {"ca.pem": key + root})
    ultari.environment |= {"GIT_CONFIG_COUNT": "1"}
    ultari.environment |= {"GIT_CONFIG_KEY_0": "safe.directory", "GIT_CONFIG_VALUE_0": "/a"}
    network = {"tlsTerminate": {"extraCaCertPaths": ["~/ca.pem"]}}
    srt.configure(network, git={"safeDirectories": ["/b"]})
    output = srt.call("-c", "git config --get-all safe.directory; cat $SSL_CERT_FILE").ok()
    assert output.startswith("/a\n/b\n") and root in output and "made-up" not in output
    (ultari.home / "ca.pem").unlink()
    assert "extraCaCertPaths" in srt.call("true").stderr


def test_a_control_descriptor_that_fails_ends_the_command(srt):
    ours, theirs = socket.socketpair()
    with ours, theirs:
        arguments = ("--control-fd", theirs.fileno(), "-c", "echo ready; exec sleep 600")
        process = srt.start(*arguments, pass_fds=[theirs.fileno()])
        assert process.stdout.readline() == "ready\n"
        theirs.send(b"unread, so that closing the other end is a reset")
    assert "cannot be obeyed" in process.communicate(timeout=TIMEOUT)[1]
    assert process.returncode != 0
