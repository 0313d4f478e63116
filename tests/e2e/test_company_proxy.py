"""A company proxy between the supervisor and the servers: squid, and OpenSSH for SOCKS5."""

import json
import socket
import ssl

import pytest

from rig import keys, layout, websocket
from rig.certificates import Authority
from rig.daemons import Squid, await_port, start_sshd
from rig.policies import READ_ONLY, allow, policy, program, rule

pytestmark = pytest.mark.only_as("user")

URL = "https://api.example.com/a"
RULES = allow("api.example.com", **READ_ONLY)
BY_ADDRESS = f"CONNECT {layout.PUBLIC}:443 alice 200"


def configure(ultari, key, value):
    return ultari.call("settings", "set", "--global", "--yes", "--key", key, "--value", value)


def fetch(ultari, rules=RULES, url=URL):
    """What curl printed; a failed CONNECT leaves its cause in the log."""
    return ultari.run("curl", "-sS", url, policy=rules).stdout + "".join(ultari.logs("FAIL"))


def test_the_hosts_proxy_gets_the_checked_address_and_its_password_stays_outside(ultari, origin):
    squid = Squid(ultari)
    ultari.environment["HTTPS_PROXY"] = Squid.URL
    script = f"curl -fsS {URL}; env; cat /proc/*/environ /proc/*/cmdline; true"
    assert "s3cret" not in ultari.sh(script, policy=RULES).ok()
    assert origin.seen == ["GET api.example.com/a"]
    assert "Proxy-Authorization" not in origin.requests[0].headers
    squid.await_line(BY_ADDRESS)


def test_plain_http_takes_its_own_variable_and_a_tunnel(ultari, origin):
    squid = Squid(ultari, "acl web port 80\nhttp_access deny !web")
    ultari.environment |= {"HTTP_PROXY": Squid.URL, "HTTPS_PROXY": "127.0.0.1:1"}
    fetch(ultari, allow("api.example.com", 80, **READ_ONLY), "http://api.example.com/a")
    assert origin.seen == ["GET api.example.com/a"]
    squid.await_line(f"CONNECT {layout.PUBLIC}:80 alice 200")
    refused = fetch(ultari, allow("api.example.com", 81), "http://api.example.com:81/a")
    assert "it must allow tunnels to port 81" in refused


@pytest.mark.slow
def test_a_websocket_passes(ultari, authority, resolver):
    squid = Squid(ultari)
    ultari.environment["HTTPS_PROXY"] = Squid.URL
    server = websocket.start_server(ultari, authority.issue("api.example.com"))
    rules = allow("api.example.com", binary=program("node"), protocol="websocket", access="full")
    client = websocket.start_client(ultari, "wss://api.example.com/chat", rules)
    assert "open" in client.next() and client.ask("hi") == {"text": "hi"}
    server.end()
    assert client.next()["close"] == 1006
    squid.await_line(BY_ADDRESS)


def test_the_setting_hides_its_password(ultari, origin):
    squid = Squid(ultari)
    shown = configure(ultari, "upstream_proxy", Squid.URL).ok()
    fetch(ultari)
    squid.await_line(BY_ADDRESS)
    shown += ultari.call("settings", "get", "--global", "--json").ok()
    assert "http://***@127.0.0.1:8118" in shown and "s3cret" not in shown

    configure(ultari, "upstream_proxy", "http://alice:s3cret-typo@127.0.0.1:8118").ok()
    assert "refused the user name and password" in fetch(ultari)
    refused = configure(ultari, "upstream_proxy", "ftp://alice:s3cret@proxy")
    assert "scheme" in refused.stderr and "s3cret" not in refused.stderr
    logs = [path for path in ultari.state.rglob("*.log") if path.is_file()]
    assert logs and not any(b"s3cret" in path.read_bytes() for path in logs)


def test_a_proxy_that_needs_names(ultari, origin, resolver):
    rules = "acl known dstdomain -n .example.com\nhttp_access deny !known"
    squid = Squid(ultari, rules, hosts=f"{layout.PUBLIC} api.example.com\n")
    ultari.environment["https_proxy"] = Squid.URL
    assert "upstream_proxy_by_name" in fetch(ultari)
    resolver.set("api.example.com")
    assert "upstream_proxy_by_name" in fetch(ultari)
    assert not origin.seen

    configure(ultari, "upstream_proxy_by_name", "true").ok()
    fetch(ultari)
    squid.await_line("CONNECT api.example.com:443 alice 200")
    assert "allowed_ips" in fetch(ultari, allow("api.example.com", allowed_ips=["10.0.0.0/8"]))
    resolver.set("api.example.com", layout.PRIVATE)
    fetch(ultari, allow("*.example.com"))
    assert ultari.logs("engine:ssrf")
    assert origin.seen == ["GET api.example.com/a"]


@pytest.mark.parametrize(
    "bypass, direct",
    [
        ("other.com, .example.com", True),
        ("example.com:443", True),
        ("192.88.99.0/24", True),
        ("*", True),
        ("ample.com,example.com:80,10.0.0.0/8", False),
    ],
)
def test_no_proxy(ultari, origin, bypass, direct):
    ultari.environment |= {"HTTPS_PROXY": "127.0.0.1:1", "NO_PROXY": bypass}
    assert ("the company proxy 127.0.0.1:1" not in fetch(ultari)) == direct == bool(origin.seen)


def test_an_unusable_proxy_lets_nothing_out_until_it_is_overruled(ultari, origin):
    ultari.environment["HTTPS_PROXY"] = "socks4://proxy.example.com"
    assert "HTTPS_PROXY is unusable" in fetch(ultari) and not origin.seen
    configure(ultari, "upstream_proxy", "none").ok()
    fetch(ultari)
    assert origin.seen


def test_the_hosts_loopback_is_reached_directly(ultari, origin):
    origin.listen("127.0.0.1", 8080)
    ultari.environment["ALL_PROXY"] = "127.0.0.1:1"
    door = "host.openshell.internal"
    fetch(ultari, policy(model=rule(door, 8080)), f"http://{door}:8080/a")
    assert origin.seen == [f"GET {door}:8080/a"]


def test_socks5(ultari, origin, tcp_server):
    options = start_sshd(ultari, tcp_server)
    ultari.environment["ALL_PROXY"] = "socks5://127.0.0.1:1080"
    assert "company proxy" in fetch(ultari)
    options += ["-o", "UserKnownHostsFile=/dev/null", "-F", "none", "-i", "key"]
    ultari.spawn("ssh", *options, "-N", "-D", "127.0.0.1:1080", layout.PUBLIC)
    await_port(1080)
    fetch(ultari)
    assert origin.seen == ["GET api.example.com/a"]


def test_socks5_with_a_password(ultari, tcp_server):
    heard = []

    def serve(connection):
        for answer in b"\5\2", b"\1\0", b"\5\0\0\1\0\0\0\0\0\0greeting":
            heard.append(connection.recv(100))
            connection.sendall(answer)

    port = tcp_server("127.0.0.1", 0, serve).port
    ultari.environment["ALL_PROXY"] = f"socks5://u:pw@127.0.0.1:{port}"
    rules = allow("db.example.com", 23, protocol="tcp")
    assert fetch(ultari, rules, "gopher://db.example.com:23") == "greeting"
    assert heard[1:] == [b"\1\1u\2pw", b"\5\1\0\1" + socket.inet_aton(layout.PUBLIC) + b"\0\x17"]


def test_a_proxy_that_speaks_tls_and_presents_its_own_ca(ultari, tcp_server):
    company = Authority("Company root")
    outer, inner = company.context("proxy.example.com"), company.context("api.example.com")

    def serve(connection):
        tunnel = outer.wrap_socket(connection, server_side=True)
        tunnel.recv(1000)
        tunnel.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
        received, sent = ssl.MemoryBIO(), ssl.MemoryBIO()
        session = inner.wrap_bio(received, sent, server_side=True)
        while received.write(tunnel.recv(65536)):
            try:
                session.read()
                session.write(b"HTTP/1.1 200 OK\r\nContent-Length: 6\r\n\r\nbumped")
            except ssl.SSLWantReadError:
                pass
            tunnel.sendall(sent.read())

    port = tcp_server(handler=serve).port
    ultari.environment["HTTPS_PROXY"] = f"https://proxy.example.com:{port}"
    assert "upstream_ca_file" in fetch(ultari)
    bundle = ultari.folder / "company.pem"
    bundle.write_text("nothing")
    assert "no PEM certificate" in configure(ultari, "upstream_ca_file", bundle).stderr
    bundle.write_text(company.pem)
    configure(ultari, "upstream_ca_file", bundle).ok()
    assert fetch(ultari) == "bumped"


@pytest.mark.parametrize("source", ["environment", "setting"])
def test_our_own_requests_use_it(ultari, origin, source):
    squid = Squid(ultari)
    if source == "setting":
        configure(ultari, "upstream_proxy", Squid.URL).ok()
    else:
        ultari.environment["HTTPS_PROXY"] = Squid.URL
    origin.route("/acme.json")(lambda request: request.reply(json.dumps(keys.profile())))
    ultari.call("profile", "import", "--url", "https://example.com/acme.json").ok()
    squid.await_line(BY_ADDRESS)
