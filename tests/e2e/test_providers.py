"""Storing providers, attaching them, and what that does to a sandbox's policy."""

import json
import os
import signal
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from rig.gateway import Gateway
from rig.keys import ATTACHED, HOST, KEY, profile, provide, rotate
from rig.policies import allow
from rig.product import wait_until

SEND = f'curl -sS -H "X-Key: $KEY" https://{HOST}/v1'
DETACHED = (*ATTACHED, "--detach")


def refusal(result):
    assert result.returncode != 0, result.stdout
    assert KEY not in result.stdout + result.stderr
    return result.stderr


def shown(ultari, *arguments):
    return json.loads(ultari.call(*arguments, "-o", "json").ok())


def sent_key(ultari, origin, script=SEND):
    ultari.exec_sh(script).ok()
    return origin.requests[-1].headers["X-Key"]


def stored_bytes(ultari):
    return b"".join(path.read_bytes() for path in ultari.state.rglob("*") if path.is_file())


def test_a_provider_is_shown_without_its_value(ultari):
    provide(ultari, flags=("--label", "team=ml", "--config", "region=eu"))
    record = shown(ultari, "provider", "get", "acme")
    assert (record["type"], record["credential_keys"]) == ("acme", ["KEY"])
    assert (record["labels"], record["config"]) == ({"team": "ml"}, {"region": "eu"})
    for words in (["get", "acme"], ["list"], ["list", "-o", "yaml"]):
        output = ultari.call("provider", *words).ok()
        assert "acme" in output and KEY not in output
    listed = ("provider", "list", "--names", "--label-selector")
    assert ultari.call(*listed, "team=ml").ok() == "acme\n"
    assert ultari.call(*listed, "team=web").ok() == ""
    assert KEY.encode() not in stored_bytes(ultari)
    assert (ultari.state / "credentials.key").stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("change", ["delete", "rotate"])
def test_an_old_value_leaves_no_trace_in_the_store(ultari, change):
    provide(ultari)
    ultari.call("gateway", "stop").ok()
    with closing(sqlite3.connect(next(ultari.state.glob("*.db")))) as store:
        [(sealed,)] = store.execute("SELECT sealed FROM credentials")
    assert sealed in stored_bytes(ultari)
    if change == "delete":
        ultari.call("provider", "delete", "acme").ok()
    else:
        rotate(ultari, "a-newer-and-rather-longer-key-than-the-one-before-it")
    assert sealed[8:] not in stored_bytes(ultari)


@pytest.mark.parametrize("fault, message", [("missing", "is missing"), ("wrong", "is not the key")])
def test_a_lost_key_file_loses_nothing(ultari, origin, fault, message):
    provide(ultari)
    ultari.create(flags=DETACHED).ok()
    running = ultari.name
    key_file = ultari.state / "credentials.key"
    original = key_file.read_text()
    key_file.unlink() if fault == "missing" else key_file.write_text("x" * 40)
    ultari.call("gateway", "stop").ok()
    assert message in refusal(ultari.run("true", flags=ATTACHED))
    assert message in refusal(ultari.call("provider", "update", "acme", "--credential", "KEY=k"))
    assert ultari.sandbox(running)["phase"] == "Ready"
    assert key_file.exists() == (fault == "wrong")

    key_file.touch(0o600)
    key_file.write_text(original.replace("\n", "\r\n"))
    ultari.call("sandbox", "provider", "attach", running, "acme").ok()
    ultari.name = running
    assert sent_key(ultari, origin) == KEY


def test_the_user_supplies_the_key_file(ultari):
    own = ultari.folder / "own.key"
    own.write_bytes(os.urandom(48))
    ultari.state.mkdir(0o700)
    (ultari.state / "credentials.key").symlink_to(own)
    create = ("provider", "create", "--name", "p", "--type", "openai", "--credential", "api_key=k")
    own.chmod(0o644)
    assert "chmod it 600" in refusal(ultari.call(*create))
    own.chmod(0o600)
    ultari.call(*create).ok()
    own.rename(ultari.folder / "unplugged.key")
    assert "is missing" in refusal(ultari.run("true", flags=("--provider", "p")))


def test_a_value_moved_to_another_provider_does_not_open(ultari):
    provide(ultari)
    ultari.call("provider", "create", "--name", "other", "--type", "acme").ok()
    ultari.call("gateway", "stop").ok()
    with closing(sqlite3.connect(next(ultari.state.glob("*.db")))) as store, store:
        store.execute("UPDATE credentials SET provider = 'other'")
    assert "damaged" in refusal(ultari.run("true", flags=("--provider", "other")))


def test_a_value_leaves_the_command_line_at_once(ultari):
    provide(ultari)
    gateway = Gateway(ultari).pid()
    os.kill(gateway, signal.SIGSTOP)  # so that the command waits
    try:
        process = ultari.popen("provider", "update", "acme", "--credential", f"KEY={KEY}")
        wait_until(lambda: b"****" in Path(f"/proc/{process.pid}/cmdline").read_bytes())
        assert KEY.encode() not in Path(f"/proc/{process.pid}/cmdline").read_bytes()
    finally:
        os.kill(gateway, signal.SIGCONT)
    assert process.wait() == 0


@pytest.mark.only_as("root")
def test_only_the_sandbox_that_has_a_key_keeps_it_in_memory(ultari, origin):
    provide(ultari)
    ultari.create(name="without").ok()
    ultari.create(name="with", flags=DETACHED).ok()
    assert sent_key(ultari, origin) == KEY
    assert ultari.holders_of(KEY[8:]) == {ultari.sandbox("with")["pid"]}


@pytest.mark.parametrize(
    "flags, message",
    [
        (["--credential", KEY], "it has ANTHROPIC_API_KEY"),
        (["--credential", f"{KEY}=="], "it has ANTHROPIC_API_KEY"),
        (["--credential", "ANTHROPIC_API_KEY", KEY], "KEY=VALUE"),
        ([f"--credentail=ANTHROPIC_API_KEY={KEY}"], "--credential"),
        (["--credential", "ANTHROPIC_API_KEY"], "not set"),
        (["--credential", "ANTHROPIC_API_KEY= "], "empty"),
        (["--credential", f"ANTHROPIC_API_KEY={KEY}\nnote"], "several lines"),
        (["--config", f"ANTHROPIC_API_KEY={KEY}"], "not kept secret"),
        (["--from-existing"], "set ANTHROPIC_API_KEY"),
        (["--runtime-credentials"], "minted"),
        ([], "requires ANTHROPIC_API_KEY"),
    ],
)
def test_bad_input_stores_and_shows_nothing(ultari, flags, message):
    result = ultari.call("provider", "create", "--name", "p", "--type", "anthropic", *flags)
    assert message in refusal(result)
    assert ultari.call("provider", "list").ok() == "No providers found.\n"


def test_an_existing_key_is_bound_where_its_owner_sends_it(ultari, origin):
    own = {"ANTHROPIC_API_KEY": f"\ufeff{KEY}\r\n", "ANTHROPIC_BASE_URL": f"https://{HOST}"}
    create = ("provider", "create", "--name", "p", "--type", "anthropic", "--from-existing")
    created = ultari.call(*create, env=ultari.environment | own)
    assert created.ok() and f"https://{HOST}, from $ANTHROPIC_BASE_URL" in created.stderr
    script = 'curl -sf -H "x-api-key: $ANTHROPIC_API_KEY" $ANTHROPIC_BASE_URL/v1/models'
    ultari.sh(script, flags=("--provider", "p")).ok()
    assert (origin.requests[0].host, origin.requests[0].headers["x-api-key"]) == (HOST, KEY)


def test_a_key_for_another_server_is_not_sent_to_the_profiles_own(ultari, origin):
    def create(kind, setting):
        flags = ("--credential", f"{'api_token' if kind == 'github' else 'api_key'}={KEY}")
        words = ("provider", "create", "--name", "p", "--type", kind, *flags)
        return ultari.call(*words, "--config", f"{setting}=https://{HOST}")

    assert "write base_url" in refusal(create("openai", "baseURL"))
    create("github", "base_url").ok()
    assert "api.github.com" in refusal(ultari.call("provider", "verify", "p"))
    assert origin.seen == []


def test_replacing_is_a_rotation(ultari, origin):
    provide(ultari)
    ultari.create(flags=DETACHED).ok()
    placeholder = ultari.exec("printenv", "KEY").ok().strip()
    create = ("provider", "create", "--name", "acme", "--credential", "api_key=new", "--type")
    again = ("provider", "create", "--name", "acme", "--credential", "KEY=newer", "--type", "acme")
    assert "--replace" in refusal(ultari.call(*again))
    assert "type cannot change" in refusal(ultari.call(*create, "openai", "--replace"))
    ultari.call(*again, "--replace").ok()
    assert sent_key(ultari, origin, f"KEY={placeholder}; {SEND}") == "newer"


def test_updating_one_variable_updates_its_aliases(ultari, origin):
    document = profile() | {"credentials": [{"name": "key", "env_vars": ["OTHER", "KEY"]}]}
    provide(ultari, {"KEY": KEY, "OTHER": KEY}, document)
    ultari.create(flags=DETACHED).ok()
    ultari.call("provider", "update", "acme", "--credential", "OTHER=newer", "--wait").ok()
    assert sent_key(ultari, origin) == "newer"


def test_expiry(ultari, origin):
    provide(ultari)
    ultari.create(flags=DETACHED).ok()
    expire = ("provider", "update", "acme", "--credential-expires-at")
    record = shown(ultari, *expire, "KEY=2001-02-03T06:05:06.5+02:00")
    assert record["credential_expires_at"] == {"KEY": "2001-02-03T04:05:06Z"}
    assert "credential_unavailable" in ultari.exec_sh(SEND).ok()
    assert not origin.requests
    for bad in ("tomorrow", "1900000000", "2030-02-31T00:00:00Z", "2030-01-01T00:00:00"):
        assert "not a time" in refusal(ultari.call(*expire, f"KEY={bad}"))
    ultari.call(*expire, "KEY=0").ok()
    assert sent_key(ultari, origin) == KEY


def test_attaching_and_detaching(ultari, origin):
    provide(ultari)
    ultari.create().ok()
    target = (ultari.name, "acme")
    assert shown(ultari, "sandbox", "provider", "attach", *target, "--wait")["state"] == "ready"
    assert ultari.call("sandbox", "provider", "list", "--names").ok() == "acme\n"
    assert "_provider_acme" in ultari.call("policy", "get", "--full").ok()
    assert "_provider_" not in ultari.call("policy", "get", "--base").ok()
    assert sent_key(ultari, origin) == KEY
    assert f"detach {ultari.name} acme" in refusal(ultari.call("provider", "delete", "acme"))
    assert "delete the provider" in refusal(ultari.call("profile", "delete", "acme"))

    ultari.call("sandbox", "provider", "detach", *target).ok()
    assert shown(ultari, "sandbox", "provider", "status", *target)["state"] == "revoked"
    assert ultari.exec_sh(SEND).returncode != 0
    ultari.run("true", flags=ATTACHED).ok()
    ultari.call("provider", "delete", "acme").ok()
    ultari.call("profile", "delete", "acme").ok()


def test_a_placeholder_outlives_the_gateway_and_a_restart(ultari, origin):
    provide(ultari)
    ultari.create(flags=DETACHED).ok()
    ultari.exec_sh("echo $KEY >saved").ok()
    send_saved = f"KEY=$(cat saved); {SEND}"
    Gateway(ultari).kill()
    rotate(ultari, "newer")
    assert sent_key(ultari, origin, send_saved) == "newer"
    for words in ("sandbox stop", "gateway stop", "sandbox start"):
        ultari.call(*words.split()).ok()
    assert sent_key(ultari, origin, send_saved) == "newer"


@pytest.mark.parametrize(
    "endpoint, message",
    [
        ({}, "uninspected"),
        ({"protocol": "rest", "access": "full", "credential_binding": {"provider": "x"}}, "'x'"),
    ],
)
def test_a_policy_must_fit_the_providers(ultari, endpoint, message):
    provide(ultari)
    policy = allow(HOST if not endpoint else "other.example.com", **endpoint)
    assert message in refusal(ultari.run("true", policy=policy, flags=ATTACHED))
    ultari.create(flags=DETACHED).ok()
    assert message in refusal(ultari.call("policy", "set", "--policy", ultari.policy_file(policy)))


def test_a_refused_attachment_changes_nothing(ultari):
    provide(ultari)
    ultari.create(policy=allow("*.example.com")).ok()
    attach = ("sandbox", "provider", "attach", ultari.name)
    assert "uninspected" in refusal(ultari.call(*attach, "acme"))
    assert "no provider 'nobody'" in refusal(ultari.call(*attach, "nobody"))
    assert ultari.call("sandbox", "provider", "list", "--names").ok() == ""


def test_two_providers_cannot_share_a_variable(ultari):
    provide(ultari)
    ultari.call("provider", "create", "--name", "b", "--type", "acme", "--credential", "KEY=k").ok()
    assert "both set KEY" in refusal(ultari.run("true", flags=(*ATTACHED, "--provider", "b")))


def test_an_endpointless_profile_binds_where_the_policy_says(ultari, origin):
    provide(ultari, document=profile() | {"endpoints": []})
    assert ultari.run("printenv", "KEY", flags=ATTACHED).stdout == ""
    policy = allow(HOST, protocol="rest", access="full", credential_binding={"provider": "acme"})
    ultari.create(policy=policy, flags=DETACHED).ok()
    assert sent_key(ultari, origin) == KEY
    set_global = ("policy", "set", "--global", "--yes", "--policy", ultari.policy_file(policy))
    assert "global policy cannot" in refusal(ultari.call(*set_global))
    ultari.call("sandbox", "provider", "detach", ultari.name, "acme").ok()
    assert ultari.exec("printenv", "KEY").stdout == ""


def test_signing_needs_aws_keys(ultari):
    signing = {"credential_signing": "sigv4", "signing_service": "s3"}
    policy = allow("s3.us-east-1.amazonaws.com", protocol="rest", access="full", **signing)
    assert "AWS_ACCESS_KEY_ID" in refusal(ultari.run("true", policy=policy))


def test_a_global_policy_suppresses_the_rules_of_providers(ultari, origin):
    provide(ultari)
    ultari.create(flags=DETACHED).ok()
    settled = ("sandbox", "provider", "status", ultari.name, "acme", "--wait")
    policy = ultari.policy_file(allow("other.example.com"))
    ultari.call("policy", "set", "--global", "--yes", "--policy", policy).ok()
    ultari.call(*settled).ok()
    assert "_provider_" not in ultari.call("policy", "get", "--full").ok()
    assert ultari.exec_sh(SEND).returncode != 0
    ultari.call("policy", "delete", "--global", "--yes").ok()
    ultari.call(*settled).ok()
    assert sent_key(ultari, origin) == KEY


def test_an_edited_profile_reaches_its_providers(ultari, origin):
    provide(ultari)
    ultari.create(policy=allow("plain.example.com"), flags=DETACHED).ok()
    path = ultari.folder / "acme.json"
    path.write_text(json.dumps(profile(endpoint={"host": "plain.example.com"})))
    assert ultari.name in refusal(ultari.call("profile", "import", "-f", path, "--replace"))
    path.write_text(json.dumps(profile(endpoint={"host": "moved.example.com"})))
    ultari.call("profile", "import", "-f", path, "--replace").ok()
    ultari.call("sandbox", "provider", "status", ultari.name, "acme", "--wait").ok()
    assert sent_key(ultari, origin, SEND.replace(HOST, "moved.example.com")) == KEY
    assert ultari.exec_sh(SEND).returncode != 0


def test_a_missing_provider_is_made_only_on_request(ultari):
    def run(*flags):
        arguments = ultari.run_arguments("printenv", "OPENAI_API_KEY", flags=flags)
        return ultari.call(*arguments, env=ultari.environment | {"OPENAI_API_KEY": KEY})

    assert "--auto-providers" in refusal(run("--provider", "openai"))
    assert "--auto-providers" in refusal(run("--provider", "openai", "--no-auto-providers"))
    assert "no provider 'mine'" in refusal(run("--provider", "mine", "--auto-providers"))
    placeholder = run("--provider", "openai", "--auto-providers").ok()
    assert placeholder.startswith("sk-") and KEY not in placeholder
    assert ultari.call("provider", "list", "--names").ok() == "openai\n"


def test_verify(ultari, origin):
    @origin.route("/v1/models")
    def models(request):
        request.reply(status=200 if request.headers["x-api-key"] == KEY else 401)

    create = ("provider", "create", "--name", "p", "--type", "anthropic", "--replace")
    ultari.call(*create, "--credential", "api_key=stale").ok()
    assert "401" in refusal(ultari.call("provider", "verify", "p"))
    ultari.call(*create, "--credential", f"api_key={KEY}").ok()
    assert ultari.call("provider", "verify", "p").ok() == "✓ Verified provider p\n"
    assert origin.requests[-1].host == "api.anthropic.com"
