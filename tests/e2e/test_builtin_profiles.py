"""What the built-in profiles let through, as a sandbox's only rule."""

import json

import pytest

from rig.git import IDENTITY, serve_repository


def policy_of(ultari, name, **changes):
    profile = json.loads(ultari.call("profile", "export", name, "-o", "json").ok())
    binaries = [{"path": path} for path in profile["binaries"]]
    rule = {"endpoints": profile["endpoints"], "binaries": binaries} | changes
    return {"version": 1, "network_policies": {name: rule}}


ROUTES = {
    "claude-code": (
        ["POST api.anthropic.com/v1/messages?beta=true", "GET platform.claude.com/v1/oauth/hello"],
        [
            "POST api.anthropic.com/api/oauth/claude_cli/create_api_key",
            "POST api.anthropic.com/v1/oauth/token",
            "POST platform.claude.com/v1/oauth/token",
        ],
    ),
    "anthropic": (
        ["GET api.anthropic.com/v1/models"],
        ["POST api.anthropic.com/v1/organizations/api_keys/a"],
    ),
    "openai": (
        ["POST api.openai.com/v1/responses"],
        [
            "POST api.openai.com/v1/organization/admin_api_keys",
            "POST api.openai.com/v1/realtime/client_secrets",
            "POST api.openai.com/v1/realtime/client_secrets/",
            "POST api.openai.com/v1/realtime/sessions",
        ],
    ),
    "openrouter": (
        ["POST openrouter.ai/api/v1/chat/completions"],
        ["POST openrouter.ai/api/v1/keys", "POST openrouter.ai/api/v1/auth/keys/code"],
    ),
    "gemini": (
        ["POST generativelanguage.googleapis.com/v1beta/models/m:generateContent"],
        ["POST generativelanguage.googleapis.com/v1alpha/auth_tokens"],
    ),
    "copilot": (
        ["POST api.githubcopilot.com/chat/completions"],
        ["GET api.github.com/copilot_internal/v2/token", "POST api.githubcopilot.com/mcp/"],
    ),
    "github": (
        ["GET api.github.com/repos/a/b/issues", "POST github.com/a/b.git/git-upload-pack"],
        [
            "PUT api.github.com/repos/a/b/contents/c",
            "PATCH api.github.com/repos/a/b/git/refs/heads/main",
            "GET api.github.com/copilot_internal/v2/token",
        ],
    ),
    "gitlab": (
        ["GET gitlab.com/api/v4/projects/a%2Fb", "POST gitlab.com/a/b/c.git/git-upload-pack"],
        [
            "POST gitlab.com/a/b.git/git-receive-pack",
            "POST gitlab.com/api/graphql",
            "POST gitlab.com/api/v4/projects/1/repository/files/a.git/git-upload-pack",
            "GET gitlab.com/api/v4/projects/a%2Fb/variables",
            "GET gitlab.com/jwt/auth",
        ],
    ),
    "huggingface": (
        ["GET huggingface.co/a/b/resolve/main/c", "GET cas-bridge.xethub.hf.co/c"],
        [
            "POST huggingface.co/api/models/a/b/commit/main",
            "GET huggingface.co/api/models/a/b/xet-write-token/main",
        ],
    ),
}


@pytest.mark.parametrize("name", ROUTES)
def test_routes(ultari, origin, name):
    allowed, denied = ROUTES[name]
    script = """for route; do
        curl -so /dev/null -w "%{http_code} " -X ${route% *} "https://${route#* }"
    done"""
    policy = policy_of(ultari, name, binaries=[{"path": "/usr/bin/curl"}])
    statuses = ultari.sh(script, *allowed, *denied, policy=policy).ok().split()
    assert origin.seen == allowed
    assert statuses == ["200"] * len(allowed) + ["403"] * len(denied)


def test_github_clones_and_pushes_only_with_a_rule_for_the_repository(ultari, origin):
    served = serve_repository(ultari, origin, "acme/app", {"a.txt": "hello\n"})
    policy = policy_of(ultari, "github")
    push = ("git", "-C", "app", "push", "origin", "HEAD:refs/heads/new")
    ultari.run("git", "clone", "https://github.com/acme/app.git", policy=policy).ok()
    ultari.host("git", "-C", "app", *IDENTITY, "commit", "--allow-empty", "-m", "More").ok()
    assert "403" in ultari.run(*push, policy=policy).stderr
    assert not ultari.host("git", "branch", "--list", "new", cwd=served).ok()

    rule = {"allow": {"method": "POST", "path": "/acme/app.git/git-receive-pack"}}
    policy["network_policies"]["push"] = {
        "endpoints": [{"host": "github.com", "port": 443, "rules": [rule]}],
        "binaries": [{"path": "/usr/bin/git"}],
    }
    ultari.run(*push, policy=policy).ok()
    assert ultari.host("git", "branch", "--list", "new", cwd=served).ok()


def test_github_makes_graphql_queries_and_no_mutations(ultari, origin):
    script = """for type in query mutation; do
        curl -so /dev/null -w "%{http_code} " --json '{"query": "'$type' {a}"}' "$1"
    done"""
    url = "https://api.github.com/graphql"
    assert ultari.sh(script, url, policy=policy_of(ultari, "github")).ok() == "200 403 "
    assert origin.seen == ["POST api.github.com/graphql"]
