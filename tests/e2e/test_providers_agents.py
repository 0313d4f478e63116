"""Real agents, SDKs and git with the built-in profiles, against mocks under the real names."""

import base64
import json
import shutil

import pytest

from rig import layout
from rig.git import IDENTITY, serve_repository
from rig.keys import provide
from rig.policies import CURL, allow, files, program

KEY = "sk-ant-api03-made-up-0123456789abcdefghijklmnopqrstuvwxyz"
ANSWER = "Hello from the mock"
MY_CLAUDE = ("--provider", "my-claude")


def create(ultari, name, kind, **variables):
    words = ("provider", "create", "--name", name, "--type", kind, "--from-existing")
    ultari.call(*words, env=ultari.environment | variables).ok()


def serve_messages(origin):
    usage = {"input_tokens": 1, "output_tokens": 1}
    message = {"id": "msg_1", "type": "message", "role": "assistant", "model": "m", "usage": usage}
    text = {"type": "text_delta", "text": ANSWER}
    events = [
        {"type": "message_start", "message": message | {"content": []}},
        {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
        {"type": "content_block_delta", "index": 0, "delta": text},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": usage},
        {"type": "message_stop"},
    ]

    @origin.route("/v1/messages")
    def messages(request):
        sent = request.headers["x-api-key"] or request.headers["Authorization"].split()[1]
        if (request.host, sent) != ("api.anthropic.com", KEY):
            return request.reply({"error": {"type": "authentication_error"}}, 400)
        request.start_chunks(headers={"Content-Type": "text/event-stream"})
        for event in events:
            request.send_chunk(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n".encode())
        request.send_chunk(b"")


def install(ultari, source, place, name, folder=".local/bin"):
    """Copies a program to a place under the home, with a link in a folder on the PATH."""
    real, link = ultari.home / place, ultari.home / folder / name
    for path in (real, link):
        path.parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(source, real)
    if link != real:
        link.symlink_to(real)
    ultari.environment["PATH"] = f"{link.parent}:{ultari.environment['PATH']}"
    return real


@pytest.mark.slow
def test_claude_code_works_after_two_commands(ultari, origin):
    serve_messages(origin)
    real = install(ultari, program("claude"), ".local/share/claude/versions/2.1.0", "claude")
    create(ultari, "my-claude", "claude-code", ANTHROPIC_API_KEY=KEY)
    result = ultari.run("claude", "-p", "Say hello", flags=MY_CLAUDE)
    real.unlink()
    assert (result.ok().strip(), result.stderr) == (ANSWER, "")
    assert ultari.logs("HTTP:POST [INFO] ALLOWED") and not ultari.logs(KEY)


@pytest.mark.slow
def test_the_npm_sdk_streams_a_reply(ultari, origin):
    serve_messages(origin)
    create(ultari, "mine", "anthropic", ANTHROPIC_API_KEY=KEY)
    script = f"""
        const Anthropic = require('{layout.CLIENTS}/node_modules/@anthropic-ai/sdk');
        const messages = [{{role: 'user', content: 'Say hello'}}];
        new Anthropic().messages.stream({{model: 'm', max_tokens: 9, messages}})
            .finalText().then(text => console.log(text, process.env.ANTHROPIC_API_KEY));
    """
    policy = files(read_only=[layout.CLIENTS])
    output = ultari.run("node", "-e", script, policy=policy, flags=("--provider", "mine")).ok()
    assert output.startswith(f"{ANSWER} sk-ant-api03-") and KEY not in output


@pytest.mark.parametrize(
    "place, folder",
    [
        (".local/share/claude/versions/2.1.0", ".local/bin"),
        (".local/bin/claude", ".local/bin"),
        (".npm-own/lib/node_modules/@anthropic-ai/claude-code/bin/claude.exe", ".npm-own/bin"),
    ],
)
def test_an_agent_under_the_home_comes_in_alone_and_read_only(ultari, origin, place, folder):
    real = install(ultari, CURL, place, "claude", folder)
    beside = [ultari.home / name for name in (".claude.json", f"{folder}/token", ".local/token")]
    for path in beside:
        path.parent.mkdir(exist_ok=True)
        path.write_text("secret")
    create(ultari, "my-claude", "claude-code", ANTHROPIC_API_KEY=KEY)
    script = 'claude -fsS https://api.anthropic.com/v1/x; cat $2 $3 $4; echo >>$1 || echo " kept"'
    result = ultari.sh(script, real, *beside, flags=(*MY_CLAUDE, "--no-toolchains"))
    assert result.stdout == "GET api.anthropic.com/v1/x kept\n"
    assert "no program" not in result.stderr


@pytest.mark.parametrize("line", ["/usr/bin/env own-sh", "/usr/bin/env\t-S A=b own-sh -e"])
def test_an_npm_launcher_brings_its_package_and_interpreter(ultari, line):
    launcher = ultari.folder / "launcher"
    launcher.write_text(f'#!{line}\ncat "$(dirname "$(readlink -f "$0")")/../data"\n')
    launcher.chmod(0o755)
    real = install(ultari, launcher, ".nvm/lib/node_modules/@openai/codex/bin/codex.js", "codex")
    (real.parents[1] / "data").write_text("from the package")
    install(ultari, "/bin/sh", ".nvm/bin/own-sh", "own-sh", ".nvm/bin")
    create(ultari, "mine", "codex", OPENAI_API_KEY=KEY)
    result = ultari.run("codex", flags=("--provider", "mine", "--no-toolchains"))
    assert (result.ok(), result.stderr) == ("from the package", "")


def test_a_link_that_a_sandbox_could_have_made_brings_nothing_in(ultari):
    real = install(ultari, CURL, ".local/share/claude/versions/1", "other")
    (ultari.work / "claude").symlink_to(real)
    ultari.environment["PATH"] = f"{ultari.work}:{ultari.environment['PATH']}"
    create(ultari, "my-claude", "claude-code", ANTHROPIC_API_KEY=KEY)
    assert ultari.run("test", "-e", real, flags=(*MY_CLAUDE, "--no-toolchains")).returncode == 1


def test_a_program_that_no_provider_names_stays_out_with_a_remedy(ultari):
    install(ultari, CURL, ".local/bin/claude", "claude")
    result = ultari.run("claude", "--version", flags=("--no-toolchains",))
    assert result.returncode == 127
    assert f"{ultari.home}/.local/bin/claude is outside the sandbox; list it" in result.stderr


def test_attaching_warns_if_no_listed_program_is_there(ultari):
    provide(ultari)
    create(ultari, "my-claude", "claude-code", ANTHROPIC_API_KEY=KEY)
    assert "no program" in ultari.run("true", flags=MY_CLAUDE).stderr
    ultari.create().ok()
    attach = ("sandbox", "provider", "attach", ultari.name)
    assert ultari.call(*attach, "acme").stderr == ""
    assert "install one" in ultari.call(*attach, "my-claude").stderr
    install(ultari, CURL, ".local/share/claude/versions/1", "claude")
    assert "stop and start" in ultari.call(*attach, "my-claude").stderr
    for verb in ("stop", "start"):
        ultari.call("sandbox", verb).ok()
    ultari.exec("claude", "--version").ok()


def test_git_clones_but_pushes_only_where_a_rule_is_added(ultari, origin):
    login = "Basic " + base64.b64encode(f"x-access-token:{KEY}".encode()).decode()
    mine = serve_repository(ultari, origin, "me/mine", {"a": "1"}, login)
    other = serve_repository(ultari, origin, "me/other", {"a": "2"}, login)
    create(ultari, "my-github", "github", GITHUB_TOKEN=KEY)
    ultari.create(flags=("--provider", "my-github", "--detach")).ok()
    for name in ("mine", "other"):
        ultari.exec("git", "clone", f"https://github.com/me/{name}.git").ok()
        ultari.exec("git", "-C", name, *IDENTITY, "commit", "--allow-empty", "-m", "Work").ok()

    def push(folder):
        ultari.exec("git", "-C", folder.stem, "push", "origin", "HEAD:work")
        return "work" in ultari.host("git", "branch", cwd=folder).ok()

    assert not push(mine)
    assert ultari.await_logs("DENIED POST")
    rules = [{"allow": {"method": "POST", "path": "/me/mine.git/git-receive-pack"}}]
    policy = ultari.policy_file(allow("github.com", binary="/usr/bin/git", rules=rules))
    ultari.call("policy", "set", "--policy", policy, "--wait").ok()
    assert push(mine)
    assert not push(other)


def test_a_gitlab_token_goes_to_git_and_the_api_but_into_no_other_header(ultari, origin):
    login = "Basic " + base64.b64encode(f"oauth2:{KEY}".encode()).decode()
    serve_repository(ultari, origin, "me/mine", {"a": "1"}, login)
    create(ultari, "lab", "gitlab", GITLAB_TOKEN=KEY, GITLAB_HOST="api.example.com")
    script = """git clone -q $GITLAB_HOST/me/mine.git && for name in Private-Token User-Agent; do
        curl -so /dev/null -w "%{http_code} " -H "$name: $GITLAB_TOKEN" $GITLAB_HOST/api/v4/user
    done"""
    assert ultari.sh(script, flags=("--provider", "lab")).ok() == "200 403 "
    assert origin.requests[-1].headers["Private-Token"] == KEY
