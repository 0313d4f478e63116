"""What one rule does, as a user sees it: in the client, in the log and at the end of the run."""

import json
import re

import pytest

from rig.policies import CURL, PYTHON, READ_ONLY, allow
from rig.product import without_notice

POLICY = """\
    version: 1
    network_policies:
      github_api:
        endpoints:
          - host: api.github.com
            port: 443
            protocol: rest
            access: read-only
        binaries:
          - path: /usr/bin/curl
    """

ZEN = "https://api.github.com/zen"


def without_pids(lines):
    return [re.sub(r"\(\d+\) ->", "(PID) ->", line) for line in lines]


def denied_connection(ultari, binary, destination):
    """Checks that this is the log's one denial, and returns its reason."""
    (line,) = without_pids(ultari.logs("DENIED"))
    start = f"NET:OPEN [MED] DENIED {binary}(PID) -> {destination} [policy:- engine:opa] [reason:"
    assert line.startswith(start) and line.endswith("]")
    return line[len(start) : -1]


@pytest.mark.drivers(always_boot=True)
def test_a_listed_get_is_served_and_logged(ultari, origin):
    result = ultari.run("curl", "-sS", "-w", " %{http_code}", ZEN, policy=POLICY)
    assert (result.ok(), without_notice(result.stderr)) == ("GET api.github.com/zen 200", "")
    assert without_pids(ultari.logs("ALLOWED")) == [
        f"NET:OPEN [INFO] ALLOWED {CURL}(PID) -> api.github.com:443 [policy:github_api engine:opa]",
        f"HTTP:GET [INFO] ALLOWED GET {ZEN} [policy:github_api engine:l7]",
    ]


def test_a_post_gets_a_json_403_and_never_leaves(ultari, origin):
    url = "https://api.github.com/user/repos"
    output = ultari.run("curl", "-si", "-d", "{}", url, policy=POLICY).ok()
    head, _, body = output.rpartition("\n\n")
    assert "HTTP/2 403" in head
    assert "x-openshell-policy: github_api" in head.splitlines()
    assert "content-type: application/json" in head
    request = {"layer": "l7", "method": "POST", "path": "/user/repos"}
    request |= {"host": "api.github.com", "port": 443, "binary": CURL}
    assert json.loads(body) == request | {
        "error": "policy_denied",
        "policy": "github_api",
        "rule": "POST /user/repos",
        "detail": "POST /user/repos not permitted by policy",
        "protocol": "rest",
        "rule_missing": request | {"type": "rest_allow"},
        "next_steps": [],
    }
    assert origin.requests == []
    (line,) = ultari.logs("DENIED")
    assert line.startswith(f"HTTP:POST [MED] DENIED POST {url} [policy:github_api engine:l7] ")
    assert "POST /user/repos not permitted by policy" in line.partition("[reason:")[2]


def test_another_binary_is_refused_at_the_tunnel(ultari, origin, resolver):
    result = ultari.python(f"import urllib.request as u; u.urlopen('{ZEN}')", policy=POLICY)
    assert "Tunnel connection failed: 403" in result.stderr
    assert "binar" in denied_connection(ultari, PYTHON, "api.github.com:443")
    assert (origin.connections, resolver.queries) == (0, [])


def test_another_host_is_refused_at_the_tunnel(ultari, origin, resolver):
    result = ultari.run("curl", "-s", "-w", "%{http_connect}", "https://example.com", policy=POLICY)
    assert (result.returncode, result.stdout) == (56, "403")
    reason = denied_connection(ultari, CURL, "example.com:443")
    assert "host" in reason and "binar" not in reason
    assert (origin.connections, resolver.queries) == (0, [])


def test_another_port_is_refused_at_the_tunnel(ultari, origin):
    assert ultari.run("curl", "https://api.github.com:8443", policy=POLICY).returncode == 56
    assert "port" in denied_connection(ultari, CURL, "api.github.com:8443")


def test_the_default_policy_has_no_network(ultari, origin):
    assert ultari.run("curl", ZEN).returncode == 56
    assert denied_connection(ultari, CURL, "api.github.com:443")
    assert origin.connections == 0


def test_a_run_with_denials_ends_with_a_short_summary(ultari, origin):
    result = ultari.run("curl", "-s", "https://example.com/[1-100]", policy=POLICY)
    assert result.stdout == ""
    assert "example.com:443" in result.stderr
    assert f"ultari logs {ultari.name}" in result.stderr
    assert len(result.stderr.splitlines()) <= 6


def test_the_summary_says_plainly_why_a_request_was_denied(ultari, origin):
    policy = allow("api.github.com", **READ_ONLY)
    result = ultari.run("curl", "-sd", "x", "https://api.github.com/a", policy=policy)
    assert "POST https://api.github.com/a: POST /a not permitted by policy\n" in result.stderr


def test_queries_stay_out_of_logs_and_summary(ultari, origin):
    url = f"{ZEN}?token=hunter2"
    result = ultari.sh(f"curl -s {url}; curl -s -d x {url}", policy=POLICY)
    assert origin.seen == ["GET api.github.com/zen?token=hunter2"]
    assert len(ultari.logs("HTTP:")) == 2
    assert "hunter2" not in "".join(ultari.logs()) + result.stderr


def test_a_misspelt_key_stops_the_run_and_names_the_line(ultari):
    result = ultari.run("touch", "ran", policy=POLICY.replace("access:", "acess:"))
    assert result.returncode != 0
    assert re.search(r"\.yaml:8:9: .*acess.*access", result.stderr, re.DOTALL)
    assert not (ultari.work / "ran").exists()


@pytest.mark.parametrize("emptied", ["binaries", "endpoints"])
def test_an_empty_list_allows_nothing(ultari, origin, emptied):
    policy = allow("api.github.com", **READ_ONLY)
    policy["network_policies"]["test"][emptied] = []
    assert ultari.run("curl", ZEN, policy=policy).returncode == 56
    assert origin.connections == 0


@pytest.mark.parametrize("rules", [[], [{"allow": {}}]])
def test_empty_request_rules_allow_nothing(ultari, origin, rules):
    policy = allow("api.github.com", protocol="rest", rules=rules)
    assert ultari.run("curl", "-f", ZEN, policy=policy).returncode != 0
    assert origin.requests == []
