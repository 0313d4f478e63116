"""--allow and --allow-public, and the causes of refusals that the troubleshooting page explains."""

import re

from rig import layout
from rig.policies import PYTHON, allow, program

KEY = "sk-ant-api03-made-up-0123456789abcdefghijklmnopqrstuvwxyz"
STATUSES = """
    for url; do
        curl -so /dev/null -w '%{http_code} ' -H "x-api-key: $ANTHROPIC_API_KEY" "$url"
    done; true
"""


def statuses(ultari, expected, *flags):
    return dict(zip(expected, ultari.sh(STATUSES, *expected, flags=flags).ok().split()))


def test_allow_opens_one_host_for_one_run(ultari, origin):
    origin.listen(layout.PUBLIC, 8080)
    expected = {
        "https://a.example.com/": "200",
        "http://a.example.com/": "200",
        "http://a.example.com:8080/": "403",
        "http://x.b.example.com:8080/": "200",
        "http://x.b.example.com/": "403",
        "https://nas.lan/": "200",
    }
    flags = ("--allow", "A.example.com", "--allow", "*.b.example.com:8080", "--allow", "nas.lan")
    assert statuses(ultari, expected, *flags) == expected
    assert ultari.run("curl", "-f", "https://a.example.com/").returncode != 0
    causes = {"https://a.b": "URL", "a.b:0": "port", "localhost:1": "host.openshell", "": "name"}
    for text, cause in causes.items():
        result = ultari.run("true", flags=("--allow", text))
        assert result.returncode == 1 and cause in result.stderr


def test_allow_public_is_logged_and_leaves_keys_and_private_hosts_alone(ultari, origin):
    expected = {"https://a.example.com/": "200", "http://b.example.com/": "200"}
    expected |= {"http://nas.lan/": "403", f"http://{layout.PUBLIC}/": "200"}
    assert statuses(ultari, expected, "--allow-public") == expected
    assert any("a.example.com:443" in line for line in ultari.logs("[policy:allow_public"))

    origin.requests.clear()
    ultari.environment["ANTHROPIC_API_KEY"] = KEY
    expected = {
        "https://api.anthropic.com/v1/models": "200",
        "https://api.anthropic.com/v1/organizations/keys": "403",
        "https://a.example.com/": "403",
    }
    flags = ("--allow-public", "--provider", "anthropic", "--auto-providers")
    assert statuses(ultari, expected, *flags) == expected
    assert [(each.host, each.headers["x-api-key"]) for each in origin.requests] == [
        ("api.anthropic.com", KEY)
    ]


def test_a_setting_moves_the_addresses_that_a_wary_agent_refuses(ultari, origin):
    agent = """
        import http.client, ipaddress, socket
        address = socket.gethostbyname("a.example.com")
        assert ipaddress.ip_address(address).is_global, "refusing " + address
        connection = http.client.HTTPConnection(address)
        connection.request("GET", "/x", headers={"Host": "a.example.com"})
        print(connection.getresponse().read().decode())
    """
    flags = ("--allow", "a.example.com")
    assert "refusing 198.18." in ultari.python(agent, flags=flags).stderr
    page = (layout.CHECKOUT / "docs/troubleshooting.md").read_text()
    words = re.search(r"^ *ultari (settings set .*dns_address_range.*)", page, re.M)[1].split()
    ultari.call(*words).ok()
    assert ultari.python(agent, flags=flags).ok() == "GET a.example.com/x\n"
    for value in ("127.0.0.0/8", "224.0.0.0/15", "11.0.0.0/30", "2001:db8::/111", "many"):
        assert "give an IPv4 range" in ultari.call(*words[:-1], value).stderr


def test_listing_pip_names_the_interpreter_and_how_wide_that_is(ultari, origin):
    fetch = ("pip", "download", "--retries=0", "--index-url=https://index.example.com/", "x")
    result = ultari.run("true", policy=allow("index.example.com", binary="/usr/bin/pip"))
    assert f"list {PYTHON}, which lets every script that it runs use the rule" in result.stderr
    ultari.run(*fetch, policy=allow("index.example.com", binary=PYTHON))
    assert "GET index.example.com/x/" in origin.seen


def test_listing_npm_names_node(ultari):
    result = ultari.run("true", policy=allow("index.example.com", binary="/usr/bin/npm"))
    assert f"list {program('node')}, which lets every script that it runs" in result.stderr
