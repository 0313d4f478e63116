"""`policy diff`, `lint`, `replay` and `suggest`."""

import json

from rig.policies import CURL, policy, rule

PYTHON = "/usr/bin/python3"
API = "api.example.com"


def allows(*requests):
    pairs = (request.split() for request in requests)
    return {"rules": [{"allow": {"method": method, "path": path}} for method, path in pairs]}


def save(ultari, name, **rules):
    (ultari.work / name).write_text(json.dumps(policy(**rules), indent=1))
    return name


def report(ultari, *words):
    result = ultari.call("policy", *words, "-o", "json")
    assert result.stdout, result.stderr
    return json.loads(result.stdout)


def changes(ultari, **rules):
    found = report(ultari, "replay", ultari.name, "--policy", save(ultari, "other.json", **rules))
    return {(each["binary"], each["request"], each["becomes"], each["count"])
            for each in found["changes"] + found["uncertain"]}


def test_diff_gives_an_example_of_each_change(ultari):
    before = save(ultari, "a.json", api=rule(API, **allows("GET /v1/**", "DELETE /v1/x")))
    after = save(ultari, "b.json", db=rule("db.example.com", 5432, protocol="tcp"),
                 api=rule(API, **allows("GET /v1/**", "GET /v2", "POST /v1/a", "POST /v1/b")))
    found = report(ultari, "diff", before, after)
    assert sorted(each["request"] for each in found["allowed"]) == [
        "CONNECT db.example.com:5432", f"GET {API}:443/v2", f"POST {API}:443/v1/a",
        f"POST {API}:443/v1/b"]
    result = ultari.call("policy", "diff", before, after, "--exit-code")
    assert result.returncode == 1
    assert f"Becomes denied:\n  - DELETE {API}:443/v1/x by {CURL} (rule 'api')\n" in result.stdout

    split = save(ultari, "c.json", one=rule(API, **allows("DELETE /v1/x")),
                 two=rule(API, **allows("GET /v1/**", "HEAD /v1/y")))
    assert report(ultari, "diff", before, split)["equivalent"]
    keyed = save(ultari, "d.json", api=rule(API, request_body_credential_rewrite=True,
                                            **allows("GET /v1/**", "DELETE /v1/x")))
    assert "credential_rewrite" in report(ultari, "diff", before, keyed)["settings"][0]


def test_diff_sees_through_any_port_and_equal_overrides(ultari):
    def write(name, denied, **ports):
        web = {"endpoints": [{"host": API, **ports}], "binaries": [{"path": CURL}]}
        document = policy(web=web) | {"network_overrides": {"deny": [{"host": denied}]}}
        (ultari.work / name).write_text(json.dumps(document))
        return name

    before = write("a.json", "x.example.com", port=443)
    found = report(ultari, "diff", before, write("b.json", "x.example.com", any_port=True))
    assert f"{API}:444" in found["allowed"][0]["request"]
    assert (found["denied"], found["incomplete"]) == ([], None)
    for other in write("c.json", API, port=443), "missing.json":
        assert ultari.call("policy", "diff", before, other, "--exit-code").returncode == 2


def test_lint_finds_each_kind(ultari):
    script = ultari.work / "tool"
    script.write_text("#!/bin/sh\n")
    script.chmod(0o755)
    file = save(ultari, "p.json",
                wide=rule(API, **allows("GET /**", "GET /x", "POST /x")),
                narrow=rule(API, **allows("GET /v1/*")),
                other=rule(API, binary="/usr/bin/git", **allows("GET /v1/*")),
                lax=rule("a.example.com", access="read-only", enforcement="audit"),
                star=rule("*.example.org", access="read-only"),
                raw=rule("b.example.com", tls="skip"),
                gone=rule("c.example.com", binary="/no/such", access="read-only"),
                text=rule("d.example.com", binary=str(script), access="read-only"))
    found = [(each["rule"], each["kind"]) for each in report(ultari, "lint", file)["findings"]]
    assert found == [("wide", "shadowed"), ("narrow", "shadowed"), ("lax", "audit"),
                     ("star", "wildcard"), ("raw", "uninspected"), ("gone", "missing_binary"),
                     ("text", "script")]
    assert ultari.call("policy", "lint", "--policy", file).returncode == 1
    clean = save(ultari, "q.json", api=rule(API, access="read-only"))
    assert ultari.call("policy", "lint", clean).ok() == "q.json: no findings\n"


def test_requests_keep_their_caller_through_interleaving_and_floods(ultari, origin):
    origin.serve("/", "ok")
    python = rule(API, binary=PYTHON, access="read-only")
    ultari.python(f"""
        import http.client, subprocess
        mine = http.client.HTTPSConnection("{API}")
        def get(path):
            mine.request("GET", path)
            mine.getresponse().read()
        get("/first")
        subprocess.run(["curl", "-s", "https://{API}/child"])
        get("/second")
        subprocess.run(["curl", "-s", "-d", "x", "https://{API}/post?[1-30]"])
    """, policy=policy(python=python)).ok()
    assert "call=" not in "".join(ultari.logs())
    assert changes(ultari, python=python) == set()
    found = changes(ultari, curl=rule(API, access="read-write"))
    assert {(request, becomes, count) for _, request, becomes, count in found} == {
        (f"GET https://{API}/first", "deny", 1), (f"GET https://{API}/second", "deny", 1),
        (f"POST https://{API}/post", "allow", 30)}
    query = [{"allow": {"method": "GET", "path": "/child", "query": {"a": "b"}}}]
    assert (CURL, f"GET https://{API}/child", None, 1) in changes(ultari, c=rule(API, rules=query))

    def suggested(*flags):
        [endpoint] = report(ultari, "suggest", ultari.name, *flags)["network_policies"]["curl"][
            "endpoints"]
        return [f"{each['allow']['method']} {each['allow']['path']}" for each in endpoint["rules"]]

    assert suggested() == ["GET /child"]
    assert suggested("--denied") == ["GET /child", "POST /post"]


def test_a_long_rotated_log_gives_a_short_policy(ultari):
    denied = [{"method": "GET", "path": "/pkg/secret/**"}]
    ultari.run("true", policy=policy(api=rule(API, access="read-only", deny_rules=denied))).ok()
    start = "[1700000000.000] [sandbox] [OCSF ] [ocsf] "

    def line(path, trailer=f" call=inspect,,{CURL},"):
        return f"{start}HTTP:GET [INFO] ALLOWED GET https://{API}{path} [policy:api engine:l7]" \
               f"{trailer}\n"

    opened = f"{start}NET:OPEN [INFO] ALLOWED {CURL}(3) -> {API}:443 [policy:api engine:opa]\n"
    folder = ultari.state / "sandboxes" / ultari.name
    (folder / "sandbox.log.2").write_text(line("/orphan", "") + opened + line("/old", ""))
    (folder / "sandbox.log.1").write_text("".join(line(f"/pkg/{n}/json") for n in range(20000)))
    result = ultari.call("policy", "suggest", ultari.name, "-o", "json")
    [endpoint] = json.loads(result.ok())["network_policies"]["curl"]["endpoints"]
    assert sorted(each["allow"]["path"] for each in endpoint["rules"]) == ["/old", "/pkg/*/json"]
    assert endpoint["deny_rules"] == denied and endpoint["public_only"]
    assert "no longer has all" in result.stderr and "1 requests are passed over" in result.stderr


def test_a_suggested_wildcard_opens_no_guarded_path(ultari):
    graph = rule(API, path="/graphql", protocol="graphql", access="read-only")
    ultari.run("true", policy=policy(api=rule(API, access="read-write"), graph=graph)).ok()
    (ultari.state / "sandboxes" / ultari.name / "sandbox.log.1").write_text("".join(
        f"[1700000000.000] [sandbox] [OCSF ] [ocsf] HTTP:POST [INFO] ALLOWED POST https://{API}/{n}"
        f" [policy:api engine:l7] call=inspect,,{CURL},\n" for n in range(100)))
    (ultari.work / "least.yaml").write_text(ultari.call("policy", "suggest", ultari.name).ok())
    mutation = '{"query":"mutation { a }"}'
    asking = ("explain", "--policy", "least.yaml", "--binary", CURL, "-d", mutation)
    assert report(ultari, *asking, f"{API}/other")["verdict"] == "allow"
    assert report(ultari, *asking, f"{API}/graphql")["verdict"] == "deny"
