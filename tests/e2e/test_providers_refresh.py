"""Credentials that the gateway mints, against a mock of a token endpoint."""

import json
import resource
import sqlite3
import threading
from contextlib import closing
from datetime import datetime
from urllib.parse import parse_qsl

import pytest

from rig import layout
from rig.daemons import Squid
from rig.gateway import Gateway
from rig.keys import ATTACHED, HOST, profile
from rig.product import wait_until

SEND = f'curl -sS -H "X-Key: $KEY" https://{HOST}/v1'
TARGET = ("acme", "--credential-key", "KEY")
SECRET = "s3cret &+=/"


class Issuer:
    """Takes each refresh token once. `forms` is what it was sent; clear `open` to hold answers."""

    def __init__(self, origin):
        self.forms, self.lifetime, self.refusal, self.issued = [], 3600, None, 0
        self.open = threading.Event()
        self.open.set()
        origin.route("/token")(self._answer)

    def _answer(self, request):
        form = dict(parse_qsl(request.body.decode()))
        self.forms.append(form)
        self.open.wait(20)
        if self.refusal:
            return request.reply({"error": self.refusal[1], "description": SECRET}, self.refusal[0])
        if form.get("refresh_token", f"renew-{self.issued}") != f"renew-{self.issued}":
            return request.reply({"error": "invalid_grant"}, 400)
        self.issued += 1
        tokens = {"access_token": f"access-{self.issued}", "refresh_token": f"renew-{self.issued}"}
        request.reply(tokens | {"expires_in": self.lifetime})


@pytest.fixture
def issuer(origin):
    return Issuer(origin)


def create(ultari, document, *flags):
    path = ultari.folder / ("acme.lua" if isinstance(document, str) else "acme.json")
    path.write_text(document if isinstance(document, str) else json.dumps(document))
    ultari.call("profile", "import", "-f", path).ok()
    flags = flags or ["--runtime-credentials"]
    return ultari.call("provider", "create", "--name", "acme", "--type", "acme", *flags)


def minted(strategy="oauth2_refresh_token"):
    refresh = {"strategy": strategy, "token_url": "https://login.example.com/token"}
    return profile(required=True, refresh=refresh | {"scopes": ["read", "write"]})


def refresh(ultari, verb, *flags):
    environment = ultari.environment | {"SECRET": SECRET}
    return ultari.call("provider", "refresh", verb, *TARGET, *flags, env=environment)


def configure(ultari, *flags, token="renew-0"):
    material = ["--material", "client_id=me", "--secret-material-env", "client_secret=SECRET"]
    material += ["--material", f"refresh_token={token}"] if token else []
    return refresh(ultari, "configure", *material, *flags)


def status(ultari):
    return json.loads(refresh(ultari, "status", "-o", "json").ok())["credentials"][0]


def settled(ultari):
    wait_until(lambda: status(ultari)["status"] != "configured", "the first attempt")
    return status(ultari)


def sent_key(ultari, origin):
    ultari.sh(SEND, flags=ATTACHED).ok()
    return origin.requests[-1].headers["X-Key"]


def test_client_credentials(ultari, origin, issuer):
    create(ultari, minted("oauth2_client_credentials")).ok()
    configure(ultari, "--strategy", "oauth2-client-credentials", token=None).ok()
    assert sent_key(ultari, origin) == "access-1"
    form = {"client_id": "me", "client_secret": SECRET, "scope": "read write"}
    assert issuer.forms == [form | {"grant_type": "client_credentials"}]
    stored = b"".join(path.read_bytes() for path in ultari.state.rglob("*") if path.is_file())
    assert b"s3cret" not in stored and b"access-1" not in stored


@pytest.mark.only_as("user")
def test_the_gateway_refreshes_through_the_company_proxy(ultari, origin, issuer):
    squid = Squid(ultari)
    ultari.environment["HTTPS_PROXY"] = Squid.URL
    create(ultari, minted()).ok()
    configure(ultari, "--strategy", "oauth2-refresh-token").ok()
    squid.await_line(f"CONNECT {layout.PUBLIC}:443 alice 200")
    assert issuer.issued == 1


def test_a_rotated_refresh_token_survives_the_gateway(ultari, origin, issuer):
    create(ultari, minted()).ok()
    configure(ultari).ok()
    settled(ultari)
    Gateway(ultari).kill()
    refresh(ultari, "rotate").ok()
    assert sent_key(ultari, origin) == "access-2"


def test_a_rotated_refresh_token_outlasts_a_full_disk(ultari, origin, issuer):
    create(ultari, minted()).ok()
    configure(ultari).ok()
    settled(ultari)
    pid = Gateway(ultari).pid()
    limits = resource.prlimit(pid, resource.RLIMIT_FSIZE)
    resource.prlimit(pid, resource.RLIMIT_FSIZE, (0, limits[1]))
    assert "cannot refresh" in refresh(ultari, "rotate").stderr
    resource.prlimit(pid, resource.RLIMIT_FSIZE, limits)
    refresh(ultari, "rotate").ok()
    refresh(ultari, "rotate").ok()
    assert sent_key(ultari, origin) == f"access-{issuer.issued}" != "access-2"


@pytest.mark.only_as("user")
def test_a_store_that_cannot_be_read_is_not_taken_for_empty(ultari):
    create(ultari, minted()).ok()
    ultari.call("gateway", "stop").ok()
    with closing(sqlite3.connect(ultari.state / "gateway.db")) as store:
        store.execute("DROP TABLE refreshes")
    assert "the store failed" in refresh(ultari, "rotate").stderr
    assert "cannot schedule refreshes" in (ultari.state / "gateway.log").read_text()


@pytest.mark.only_as("user")
@pytest.mark.parametrize("failed", [False, True])
def test_what_was_scheduled_while_the_clock_was_ahead_is_due(ultari, origin, issuer, failed):
    issuer.refusal = (503, "busy") if failed else None
    create(ultari, minted()).ok()
    configure(ultari).ok()
    settled(ultari)
    ultari.call("gateway", "stop").ok()
    with closing(sqlite3.connect(ultari.state / "gateway.db")) as store, store:
        ahead = "next_ms = next_ms + ?1, last_ms = iif(last_ms, last_ms + ?1, 0)"
        store.execute(f"UPDATE refreshes SET {ahead}", [400 * 86400 * 1000])
    issuer.refusal, due = None, issuer.issued + 1
    wait_until(lambda: sent_key(ultari, origin) == f"access-{due}", "the new token")
    assert issuer.issued == due


def test_stopping_the_gateway_waits_for_a_token_on_its_way(ultari, origin, issuer):
    create(ultari, minted()).ok()
    issuer.open.clear()
    configure(ultari).ok()
    wait_until(lambda: issuer.forms)
    stopping = ultari.popen("gateway", "stop")
    wait_until(lambda: not (ultari.state / "gateway.sock").exists())
    issuer.open.set()
    assert stopping.wait() == 0
    assert sent_key(ultari, origin) == "access-1"


def test_a_command_waits_for_its_first_token(ultari, origin, issuer):
    create(ultari, minted()).ok()
    issuer.open.clear()
    configure(ultari).ok()
    process = ultari.start("sh", "-c", SEND, flags=ATTACHED)
    wait_until((ultari.state / "sandboxes" / ultari.name / "control.sock").exists)
    assert ultari.sandbox()["phase"] == "Provisioning"
    issuer.open.set()
    assert process.wait() == 0
    assert origin.requests[-1].headers["X-Key"] == "access-1"


@pytest.mark.slow
def test_a_running_process_never_meets_an_expired_token(ultari, origin, issuer):
    issuer.lifetime = 3
    create(ultari, minted()).ok()
    configure(ultari).ok()
    origin.route("/v1")(lambda it: it.reply("on" if it.headers["X-Key"] < "access-3" else "end"))
    script = f'while said=$({SEND}) && [ "$said" = on ]; do sleep 0.1; done; echo "$said"'
    assert ultari.sh(script, flags=ATTACHED).ok() == "end\n"


@pytest.mark.parametrize(
    "refusal, recovery, delay",
    [
        ((503, "anything"), "retry", 60),
        ((401, "invalid_client"), "fix_configuration", 3600),
        ((400, "invalid_grant"), "reauthorize", None),
    ],
)
def test_a_failure_keeps_the_token_and_sets_the_retry(
    ultari, origin, issuer, refusal, recovery, delay
):
    create(ultari, minted()).ok()
    configure(ultari).ok()
    settled(ultari)
    issuer.refusal = refusal
    result = refresh(ultari, "rotate")
    assert result.returncode == 1 and str(refusal[0]) in result.stderr
    state = status(ultari)
    assert (state["status"], state["recovery_action"]) == ("error", recovery)
    assert "s3cret" not in result.stderr + json.dumps(state)
    if delay:
        last, due = (datetime.fromisoformat(state[f"{n}_refresh_at"]) for n in ("last", "next"))
        assert delay <= (due - last).total_seconds() < delay + 30
    else:
        assert state["next_refresh_at"] is None
    assert sent_key(ultari, origin) == "access-1"


def test_a_token_that_is_still_good_is_kept(ultari, origin, issuer):
    create(ultari, minted(), "--credential", "KEY=given").ok()
    configure(ultari, "--credential-expires-at", "2200-01-01T00:00:00Z").ok()
    assert status(ultari)["next_refresh_at"] == "2199-12-31T23:55:00Z"
    assert sent_key(ultari, origin) == "given"
    refresh(ultari, "delete").ok()
    assert "has no refresh" in refresh(ultari, "rotate").stderr
    assert not issuer.forms


def test_material_is_checked(ultari, issuer):
    create(ultari, minted()).ok()
    assert "lacks refresh_token" in configure(ultari, token=None).stderr
    assert "token_url" in configure(ultari, "--material", "token_url=https://x.example").stderr
    assert "not by" in configure(ultari, "--strategy", "oauth2-client-credentials").stderr
    assert "aws_sts_assume_role" in configure(ultari, "--strategy", "aws-sts-assume-role").stderr
    assert not issuer.forms


@pytest.mark.parametrize(
    "document, name",
    [
        (minted("google_service_account_jwt"), "google_service_account_jwt"),
        (profile(token_grant={"token_endpoint": "https://login.example.com/token"}), "token_grant"),
    ],
)
def test_other_ways_to_mint_import_and_are_refused_by_name(ultari, document, name):
    result = create(ultari, document)
    assert result.returncode == 1 and f"{name}, which is not supported" in result.stderr


MINTER = f"""return {{
  id = "acme", display_name = "Acme", binaries = {{ "@curl" }},
  credentials = {{
    {{ name = "key", env_vars = {{ "KEY" }}, refresh = {{ strategy = "script" }} }},
  }},
  endpoints = {{ {{ host = "{HOST}", port = 443, protocol = "rest", access = "full" }} }},
  capabilities = {{ hosts = {{ "login.example.com" }} }},
  refresh = function(ctx)
    local body = "refresh_token=" .. (ctx.material.token or "renew-0")
    local reply = ultari.https({{ url = "https://login.example.com/token", method = "POST",
      body = body }})
    return {{ value = reply.body:match("access%-%d+"), expires_in = 3600,
      material = {{ token = reply.body:match("renew%-%d+") }} }}
  end,
}}"""


def test_a_provider_that_changes_during_a_mint_is_minted_again(ultari, origin, issuer):
    issuer.open.clear()
    create(ultari, MINTER).ok()
    wait_until(lambda: issuer.forms)
    ultari.call("provider", "update", "acme", "--config", "team=blue").ok()
    issuer.open.set()
    wait_until(lambda: issuer.issued == 2, "a second mint, from the first one's material")


def test_a_lua_function_mints_and_keeps_its_material(ultari, origin, issuer):
    create(ultari, MINTER).ok()
    assert sent_key(ultari, origin) == "access-1"
    refresh(ultari, "rotate").ok()
    assert sent_key(ultari, origin) == "access-2"


@pytest.mark.only_as("root")
def test_no_process_keeps_the_material_or_an_unused_token(ultari, issuer):
    create(ultari, minted()).ok()
    configure(ultari).ok()
    assert settled(ultari)["status"] == "refreshed"
    for secret in ("s3cret", "renew-0", "renew-1", "access-1"):
        assert not ultari.holders_of(secret), secret


@pytest.mark.only_as("root")
def test_no_process_keeps_what_a_lua_function_was_given(ultari, issuer):
    # The argument follows the script, and so lies where later traffic does not overwrite it.
    create(ultari, "-" * 30000 + "\n" + MINTER).ok()
    assert settled(ultari)["status"] == "refreshed"
    refresh(ultari, "rotate").ok()
    wait_until(lambda: not ultari.holders_of("renew-1"), "the material to be wiped")
    assert issuer.issued == 2
