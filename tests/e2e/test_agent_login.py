"""The provider that a known agent is offered, and signing in to a subscription, against mocks."""

import json
import re
import shutil
import subprocess
from contextlib import closing

import pytest

from rig.policies import CURL, program
from rig.terminal import Terminal

KEY = "sk-ant-api03-made-up-0123456789abcdefghijklmnopqrstuvwxyz"
TOKEN = "sk-ant-oat01-made-up"


def install(ultari, source, name):
    real = ultari.home / ".local/bin" / name
    real.parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(source, real)
    ultari.environment["PATH"] = f"{real.parent}:{ultari.environment['PATH']}"
    return real


def test_an_agent_that_is_not_installed_gets_no_offer(ultari):
    ultari.environment["PATH"] = str(ultari.home)
    result = ultari.run("claude")
    assert result.returncode == 127 and "provider" not in result.stderr


def test_the_offer_is_one_line_and_an_answer_is_remembered(ultari, origin):
    install(ultari, CURL, "claude")
    call = ("claude", "-sf", "https://api.anthropic.com/v1/models")
    result = ultari.run(*call)
    assert result.returncode != 0 and result.stderr.startswith(
        "ultari: claude has no provider; add --provider claude-code-login --auto-providers ("
    )
    assert "no provider" not in ultari.run(*call, flags=("--no-auto-providers",)).stderr

    ultari.environment["ANTHROPIC_API_KEY"] = KEY
    for answer, works in (("n", False), ("", True)):
        with closing(Terminal(ultari)) as terminal:
            run = terminal.run(*call)
            terminal.expect(r"^ultari: give claude the provider claude-code \(.*KEY\)\? \[Y/n\] ")
            terminal.type(answer + "\n")
            assert (run.wait() == 0) == works
    del ultari.environment["ANTHROPIC_API_KEY"]
    result = ultari.run(*call)
    assert (result.ok(), result.stderr) == ("GET api.anthropic.com/v1/models", "")
    ultari.call("home", "clear", "--yes").ok()
    assert "add --provider claude-code (your stored key)" in ultari.run(*call).stderr


@pytest.mark.slow
def test_claude_code_signs_in_and_stays_signed_in(ultari, origin):
    @origin.route("/v1/oauth/token")
    def token(request):
        if (request.host, json.loads(request.body)["code"]) != ("platform.claude.com", "pasted"):
            return request.reply({"error": "invalid_grant"}, 400)
        scope = "user:profile user:inference"
        request.reply(
            {"access_token": TOKEN, "refresh_token": "r", "expires_in": 86400, "scope": scope}
        )

    @origin.route("/api/oauth/profile")
    def profile(request):
        account = {"uuid": "a", "email": "me@example.com"}
        organization = {"uuid": "o", "organization_type": "claude_max"}
        request.reply({"account": account, "organization": organization})

    @origin.route("/v1/messages")
    def messages(request):
        said = f"heard {request.headers['Authorization']}"
        request.reply({"error": {"type": "invalid_request_error", "message": said}}, 400)

    real = install(ultari, program("claude"), "claude")
    flags = ("--auto-providers",)
    login = ultari.start("claude", "auth", "login", flags=flags, stdin=subprocess.PIPE)
    state = next(found for line in login.stdout if (found := re.search(r"\?.*?([\w-]+)$", line)))
    output = login.communicate(f"pasted#{state[1]}\n")
    assert login.returncode == 0, output
    assert ultari.logs("DENIED") == []
    result = ultari.run("claude", "-p", "Say hello")
    real.unlink()
    assert f"heard Bearer {TOKEN}" in result.stdout
    assert not (ultari.home / ".claude").exists()


FLOWS = {
    "claude": """
        + POST platform.claude.com/v1/oauth/token
        + GET api.anthropic.com/api/oauth/profile
        - POST api.anthropic.com/api/oauth/claude_cli/create_api_key""",
    "codex": """
        + POST auth.openai.com/api/accounts/deviceauth/usercode
        + POST auth.openai.com/api/accounts/deviceauth/token
        + POST auth.openai.com/oauth/token
        + POST chatgpt.com/backend-api/codex/responses
        - GET chatgpt.com/backend-api/conversations""",
    "copilot": """
        + POST github.com/login/device/code
        + POST github.com/login/oauth/access_token
        + POST api.individual.githubcopilot.com/chat/completions
        - POST github.com/me/mine.git/git-receive-pack""",
    "gemini": """
        + POST oauth2.googleapis.com/token
        + GET www.googleapis.com/oauth2/v2/userinfo
        + POST cloudcode-pa.googleapis.com/v1internal:streamGenerateContent?alt=sse
        - GET www.googleapis.com/storage/v1/b""",
}


@pytest.mark.parametrize("agent", FLOWS)
def test_a_login_profile_allows_its_flow_and_no_more(ultari, origin, agent):
    steps = [line.split() for line in FLOWS[agent].strip().splitlines()]
    if agent == "gemini":  # a script for Node
        node = install(ultari, CURL, "node")
        node.with_name(agent).symlink_to(node)
    else:
        install(ultari, CURL, agent)
    words = []
    for _, method, place in steps:
        words += ["--next", "-so/dev/null", "-w%{http_code} ", "-X", method, f"https://{place}"]
    result = ultari.run(agent, *words[1:], flags=("--auto-providers",))
    assert result.ok().split() == [{"+": "200", "-": "403"}[step[0]] for step in steps]
