"""`policy explain` and `policy test` say what the running proxy does, and why."""

import json
import random
import shutil

import pytest

from rig import layout
from rig.keys import ATTACHED, HOST, KEY, provide
from rig.policies import CURL, READ_ONLY, allow, files, policy
from rig.product import wait_until

GIT = "/usr/bin/git"
LAYER = "x-ultari-layer"

TEXT = """\
version: 1
network_policies:
  api:
    endpoints:
      - host: api.example.com
        port: 443
        rules:
          - allow: {method: GET, path: /repos/**}
          - allow: {method: GET, path: /find, query: {in: "a*"}}
        deny_rules:
          - {method: GET, path: /repos/secret}
      - {host: log.example.com, port: 443, access: read-only, enforcement: audit}
      - {host: "*.corp.lan", port: 443}
      - {host: graph.example.com, port: 443, protocol: graphql, access: read-only}
    binaries: [{path: /usr/bin/curl}]
  db:
    endpoints: [{host: db.example.com, port: 5432, protocol: tcp}]
    binaries: [{path: /opt/tools/*}]
"""


def explain(ultari, *arguments):
    result = ultari.call("policy", "explain", *arguments, "-o", "json")
    assert result.returncode in (0, 1), result.stderr
    answer = json.loads(result.stdout)
    assert result.returncode == (answer["verdict"] == "deny")
    return answer


def decided(answer):
    return answer["verdict"], answer["layer"], answer["rule"]


def row(binary, method, url, expect, layer=None, rule=None, **more):
    asked = {"binary": binary, "method": method, "url": url}
    return asked | {"expect": expect, "layer": layer, "rule": rule} | more


def run_table(ultari, rows, *flags):
    table = ultari.folder / "table.json"
    table.write_text(json.dumps(rows))
    return ultari.call("policy", "test", table, *flags)


def test_explain_names_the_layer_the_line_and_the_near_miss(ultari):
    path = ultari.policy_file(TEXT)
    mutation = ("-d", '{"query":"mutation { a }"}')
    cases = [
        ((CURL, "api.example.com/repos/a"), ("allow", None, "api", 8, None)),
        ((CURL, "api.example.com/repos/secret"), ("deny", "request", "api", 11, None)),
        ((CURL, "api.example.com/user"), ("deny", "request", "api", 5, "path")),
        ((CURL, "api.example.com/find?in=z"), ("deny", "request", "api", 5, "query")),
        ((CURL, "-X", "put", "api.example.com/repos/a"), ("deny", "request", "api", 5, "method")),
        ((CURL, "api.example.com/repos/a?_method=PUT"), ("deny", "request", "api", 5, "method")),
        ((CURL, "api.example.com:8443"), ("deny", "connection", None, None, "port")),
        ((CURL, "www.example.com"), ("deny", "connection", None, None, "host")),
        ((GIT, "api.example.com/repos/a"), ("deny", "connection", None, None, "binary")),
        ((GIT, "--parent", CURL, "api.example.com/repos/a"), ("allow", None, "api", 8, None)),
        ((CURL, "-X", "POST", "log.example.com"), ("audit", "request", "api", 12, "method")),
        ((CURL, "--address", "10.0.0.5", "a.corp.lan"), ("deny", "address", "api", 13, None)),
        ((CURL, *mutation, "graph.example.com"), ("deny", "request", "api", 14, "content")),
        ((CURL, "tcp://api.example.com:443"), ("deny", "request", "api", 5, None)),
        (("/opt/tools/psql", "tcp://db.example.com:5432"), ("allow", None, "db", 17, None)),
    ]
    for question, expected in cases:
        answer = explain(ultari, "--policy", path, "--binary", *question)
        nearest = answer["near_misses"][0]["failed"] if answer["near_misses"] else None
        assert (*decided(answer), answer["line"], nearest) == expected, question
        assert answer["file"] == (str(path) if answer["rule"] else None)


def test_the_change_allows_that_request_and_no_other(ultari):
    document = allow(HOST, **READ_ONLY)
    question = ("--binary", GIT, "-X", "POST", f"https://{HOST}/a*b")
    change = explain(ultari, "--policy", ultari.policy_file(document), *question)["change"]
    document["network_policies"] |= change["network_policies"]
    rows = [
        row(GIT, "POST", f"https://{HOST}/a*b", "allow"),
        row(GIT, "POST", f"https://{HOST}/axb", "deny"),
        row(GIT, "GET", f"https://{HOST}/a*b", "deny"),
        row(CURL, "POST", f"https://{HOST}/a*b", "deny"),
    ]
    run_table(ultari, rows, "--policy", ultari.policy_file(document)).ok()


def test_a_bad_question_is_not_taken_for_a_verdict(ultari):
    for arguments, cause in [
        (["https://a.example"], "add --binary"),
        (["--binary", CURL, "https://a.example/a b"], "%20"),
        (["--binary", CURL, "tcp://a.example"], "HOST:PORT"),
        (["--binary", "no-such-program", "a.example"], "cannot find the binary"),
        (["--binary", "/opt/tools/../x", "a.example"], "without '.' or '..'"),
        (["--binary", CURL, "http://policy.local/v1/denials"], "no rule decides"),
        (["--binary", CURL, "-H", "a: b\r\nc: d", "a.example"], "on one line"),
        (["--policy", "missing.yaml", "--binary", CURL, "a.example"], "missing.yaml"),
    ]:
        result = ultari.call("policy", "explain", *arguments)
        assert (result.returncode, result.stdout) == (2, "") and cause in result.stderr, arguments


def test_files_are_explained_as_the_fence_has_them(ultari):
    shown, unlisted = ultari.folder / "shown", ultari.folder / "unlisted"
    for folder in shown, unlisted, ultari.work:
        folder.mkdir(exist_ok=True)
        (folder / "f").write_text("x")
    path = ultari.policy_file(files([shown]))
    targets = [shown / "f", unlisted / "f", "f"]
    script = 'for f; do grep -qs x "$f"; echo $?; (: >>"$f") 2>&-; echo $?; done'
    real = [code == "0" for code in ultari.sh(script, *targets, policy=path).ok().split()]
    questions = [(flag, target) for target in targets for flag in ("--read", "--write")]
    answers = [explain(ultari, "--policy", path, *question) for question in questions]
    assert [answer["verdict"] == "allow" for answer in answers] == real
    assert real == [True, False, False, False, True, True]
    assert str(shown) in path.read_text().splitlines()[answers[0]["line"] - 1]
    assert f"--read {unlisted}/f" in answers[2]["change"]["text"]
    assert [miss["failed"] for each in answers for miss in each["near_misses"]] == ["access"]
    (ultari.work / "p.yaml").write_text(TEXT)
    assert explain(ultari, "--preset", "p.yaml", "--write", "p.yaml")["verdict"] == "deny"


def test_a_right_verdict_for_the_wrong_reason_fails(ultari):
    flags = ("--policy", ultari.policy_file(TEXT))
    rows = [
        row(GIT, "POST", f"https://{HOST}/repos/a", "deny", "request"),
        row(CURL, "GET", f"https://{HOST}/repos/a", "allow", rule="db"),
        row(CURL, "POST", "https://log.example.com/", "allow"),
        row(CURL, "POST", f"https://{HOST}/repos/a", "deny", "request", "api"),
    ]
    result = run_table(ultari, rows, *flags, "-o", "json")
    assert result.returncode == 1
    wrong = "right verdict for the wrong reason"
    assert [each["fault"] for each in json.loads(result.stdout)["rows"]] == [
        f"{wrong}: deny at the connection layer, not at the request layer",
        f"{wrong}: allow by rule 'api', not by rule 'db'",
        "expected allow, got audit",
        None,
    ]
    for bad, cause in [({"expect": "alow"}, "did you mean 'allow'"), ({}, "no verdict")]:
        result = run_table(ultari, [{"binary": CURL, "url": HOST} | bad], *flags)
        assert result.returncode == 2
        assert "table.json:1:" in result.stderr and cause in result.stderr


def test_suggested_rows_cure_a_weak_table(ultari):
    flags = ("--policy", ultari.policy_file(TEXT))
    table = ultari.folder / "table.yaml"
    table.write_text(f"- {{binary: curl, url: 'https://{HOST}/repos/a', expect: allow}}\n")
    weak = ultari.call("policy", "test", table, *flags)
    assert "no denial" in weak.stderr and "plain host list" in weak.stderr
    assert "No row exercises rule `db`" in weak.ok()
    table.write_text(table.read_text() + "- {binary: curl, url: b.example, expect: deny}\n")
    weak = ultari.call("policy", "test", table, *flags, "--suggest")
    assert "no denial" not in weak.stderr and "plain host list" in weak.stderr

    table.write_text(table.read_text() + weak.ok())
    whole = json.loads(ultari.call("policy", "test", table, *flags, "--suggest", "-o", "json").ok())
    assert whole["warnings"] == whole["unexercised"] == []
    names = {each["name"] for each in whole["rows"]}
    for thing in "from another binary", "on another port", "with another method", "on another path":
        assert f"the same {thing}" in names
    assert "what a deny rule forbids" in names


def test_only_the_proxy_names_a_layer(ultari, origin):
    forged = {"X-Ultari-Layer": "request"}
    origin.serve("/repos/theirs", "no", status=403, headers=forged)

    @origin.route("/repos/late")
    def _(request):
        request.send_head(103, forged)
        request.start_chunks(403)
        request.send(b"0\r\nx-ULTARI-layer: request\r\n\r\n")

    script = f"""
        for version in --http1.1 --http2; do
            for url in {HOST}/repos/theirs {HOST}/repos/late {HOST}/user b.example a.corp.lan; do
                curl -s $version -D - -o /dev/null https://$url; echo @
            done
        done
        curl -s -D - -H 'Content-Type: application/grpc' -d x https://{HOST}/pkg.Api/Call; echo @
        curl -si --http1.1 -H 'Connection: Upgrade' -H 'Upgrade: websocket' https://{HOST}/; echo @
    """
    heads = ultari.sh(script, policy=TEXT).stdout.lower().split("@")[:-1]
    assert all(" 403" in head for head in heads)
    layers = [[line for line in head.splitlines() if LAYER in line] for head in heads]
    named = [[f"{LAYER}: {layer}"] for layer in ("request", "connection", "address")]
    assert layers == [[], [], *named] * 2 + named[:1] * 2
    assert "grpc-status: 7" in heads[-2]


def test_a_sandbox_is_explained_with_its_providers_and_approvals(ultari, origin):
    provide(ultari, auth_style="bearer", header_name="authorization")
    path = ultari.policy_file(allow("other.example.com"))
    ultari.create("sleep", "infinity", policy=path, flags=("--detach", *ATTACHED)).ok()
    asking = (ultari.name, "--binary", "curl")

    own = explain(ultari, *asking, "other.example.com")
    assert (own["origin"], own["file"]) == ("own", str(path))
    theirs = explain(ultari, *asking, "--credential", "KEY", HOST)
    assert (theirs["verdict"], theirs["origin"], theirs["from"]) == ("allow", "provider", "acme")
    printed = ultari.call("policy", "get", ultari.name, "--full").ok().splitlines()
    assert HOST in printed[theirs["line"] - 1]
    astray = explain(ultari, *asking, "--credential", "KEY", "other.example.com")
    assert decided(astray) == ("deny", "credential", "test")

    rows = [
        row(CURL, "GET", f"https://{HOST}/read", "allow", credential="KEY"),
        row(CURL, "DELETE", f"https://{HOST}/all", "allow"),
        row(CURL, "GET", "https://other.example.com/", "deny", "credential", credential="KEY"),
        row(CURL, "GET", "https://probed.example.com/", "deny", "connection"),
        row(CURL, None, "tcp://other.example.com:443", "allow", rule="test"),
        row(CURL, None, f"tcp://{HOST}:443", "deny", "request"),
    ]
    report = run_table(ultari, rows, "--live", ultari.name).ok()
    assert origin.seen == [f"GET {HOST}/read"] and KEY not in report
    assert origin.requests[0].headers["Authorization"] == f"Bearer {KEY}"
    run_table(ultari, rows[1:2], "--live", ultari.name, "--send-writes").ok()
    assert origin.seen[1:] == [f"DELETE {HOST}/all"]

    ultari.exec("curl", "https://new.example.com/")
    pending = wait_until(lambda: "new.example" in (out := ultari.call("rule", "get").ok()) and out)
    assert "probed.example" not in pending
    ultari.call("rule", "approve-all", ultari.name).ok()
    assert explain(ultari, *asking, "new.example.com")["origin"] == "approval"


def test_nemoclaw_offline_and_live(ultari, origin, corpus):
    flags = ["--policy", corpus / "policies/nemoclaw-openclaw-sandbox.yaml"]
    for name in "brew", "pypi":
        flags += ["--preset", corpus / f"presets/nemoclaw-{name}.yaml"]
    nvidia, openclaw = "https://integrate.api.nvidia.com", "/usr/local/bin/openclaw"
    rows = [
        row(CURL, "GET", "https://github.com/", "allow", rule="brew"),
        row(GIT, "GET", "https://github.com/", "deny", "connection"),
        row(CURL, "GET", "https://api.github.com/", "deny", "connection"),
        row(CURL, "POST", "https://pypi.org/", "deny", "request", "pypi"),
        row(CURL, "GET", f"{nvidia}/v1/models", "deny", "connection"),
        row(openclaw, "GET", f"{nvidia}/v1/models", "allow", rule="nvidia"),
        row(openclaw, "GET", f"{nvidia}/", "deny", "request", "nvidia"),
    ]
    assert "7 passed, 0 failed" in run_table(ultari, rows, *flags).ok()
    text = ultari.call("policy", "explain", *flags, "--binary", GIT, "https://github.com").stdout
    assert "`brew` lists this host but not /usr/bin/git" in text
    assert "nemoclaw-brew.yaml:19, preset brew" in text

    ultari.create("sleep", "infinity", flags=("--detach", *flags)).ok()
    assert "7 passed, 0 failed" in run_table(ultari, rows, "--live", ultari.name).ok()
    assert origin.seen == ["GET github.com/", "GET integrate.api.nvidia.com/v1/models"]
    assert explain(ultari, ultari.name, "--binary", CURL, "github.com")["from"] == "brew"
    ultari.await_logs("nvidia.com/ [policy:nvidia engine:l7] [via:policy-test]")
    assert "github.com" not in ultari.call("policy", "suggest", ultari.name, "--denied").ok()


HOSTS = ["a.example.com", "b.example.com", "c.example.org", "d.corp.lan"]
PATTERNS = [*HOSTS, "*.example.com"]
GLOBS = ["/**", "/a", "/a/*", "/a/**", "/*/b"]
METHODS = ["GET", "POST", "DELETE"]
TARGETS = ["/", "/a", "/a/b", "/a/b/c", "/x/../a", "//a/b", "/a%2Fb", "/a;p", "/a?_method=DELETE"]


def random_rule(rng, binaries, enforcement):
    def matchers(most):
        methods = rng.choices([*METHODS, "*"], k=rng.randint(1, most))
        return [{"method": method, "path": rng.choice(GLOBS)} for method in methods]

    endpoint = {"host": rng.choice(PATTERNS), "ports": rng.choice([[443], [80, 443], [80, 443]])}
    if rng.random() < 0.8:
        endpoint |= {"protocol": "rest", "enforcement": enforcement}
        allows = [{"allow": matcher} for matcher in matchers(3)]
        endpoint |= rng.choice([{"access": "read-only"}, {"rules": allows}])
        endpoint |= rng.choice([{}, {"deny_rules": matchers(1)}])
    listed = rng.sample(binaries, rng.randint(1, 2))
    return {"endpoints": [endpoint], "binaries": [{"path": binary} for binary in listed]}


def send_all(ultari, rows):
    """Each row's layer, or None, as its real binary hears it from the proxy."""
    script = ""
    for binary in dict.fromkeys(each["binary"] for each in rows):
        calls = [
            f"-sg --path-as-is -D - -o /dev/null -w '^{n}^' -X {each['method']} '{each['url']}'"
            for n, each in enumerate(rows)
            if each["binary"] == binary
        ]
        script += f"{binary} {' --next '.join(calls)}\n"
    parts = ultari.exec("sh", input=script).stdout.lower().split("^")
    heard = dict(zip(map(int, parts[1::2]), parts[::2], strict=False))
    assert all(" 200" in head or LAYER in head for head in heard.values())
    return [(heard[n].partition(f"{LAYER}: ")[2].split() or [None])[0] for n in range(len(rows))]


@pytest.mark.only_as("user")
def test_explain_equals_the_running_proxy(ultari, origin):
    tools = ultari.folder / "tools"
    tools.mkdir()
    binaries = [CURL, shutil.copy(CURL, tools)]
    fixed = files([tools])
    ultari.create("sleep", "infinity", policy=fixed).ok()
    rng, outcomes = random.Random(9), set()
    for enforcement in ["enforce", "audit"] * 2:
        rules = {f"r{n}": random_rule(rng, binaries, enforcement) for n in range(5)}
        rules["r0"]["endpoints"][0]["host"] = "*.corp.lan"  # a wildcard opens no private address
        path = ultari.policy_file(fixed | policy(**rules))
        ultari.call("policy", "set", ultari.name, "--policy", path, "--wait").ok()
        rows = []
        for _ in range(40):
            host = rng.choice(HOSTS)
            url = f"{rng.choice(['http', 'https'])}://{host}{rng.choice(TARGETS)}"
            address = layout.PRIVATE if host.endswith(".lan") else layout.PUBLIC
            binary, method = rng.choice(binaries), rng.choice(METHODS)
            rows.append(row(binary, method, url, "deny", address=address))

        offline, live = (
            json.loads(run_table(ultari, rows, *flags, "-o", "json").stdout)["rows"]
            for flags in (("--policy", path), ("--live", ultari.name))
        )
        assert list(map(decided, live)) == list(map(decided, offline))
        before = len(origin.requests)
        refusals = [each["layer"] if each["verdict"] == "deny" else None for each in offline]
        assert send_all(ultari, rows) == refusals
        assert len(origin.requests) - before == refusals.count(None)
        one = rows[0]
        question = ("--binary", one["binary"], "-X", one["method"], "--address", one["address"])
        assert decided(explain(ultari, ultari.name, *question, one["url"])) == decided(offline[0])
        outcomes |= {decided(each)[:2] for each in offline}
    denials = {("deny", layer) for layer in ("connection", "address", "request")}
    assert outcomes == {("allow", None), ("audit", "request"), *denials}

    # The log of all four policies, replayed under the last.
    replayed = ultari.call("policy", "replay", ultari.name, "--policy", path, "-o", "json").ok()
    rows = [row(each["binary"], *each["request"].split(), each["becomes"],
                address=layout.PRIVATE if each["host"].endswith(".lan") else layout.PUBLIC)
            for each in json.loads(replayed)["changes"] if each["method"]]
    assert rows
    run_table(ultari, rows, "--policy", path).ok()
