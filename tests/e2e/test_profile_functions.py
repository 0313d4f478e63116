"""A profile's functions with the real host and network, by way of a provider."""

import pytest

PROFILE = """return {
  id = "acme", display_name = "Acme",
  credentials = { { name = "key", env_vars = { "ACME_KEY" }, required = true } },
  endpoints = { { host = "api.example.com", port = 443, access = "read-only" } },
  binaries = { "@curl" },
  capabilities = { env = { "OLD_KEY" }, files = { "~/key" }, hosts = { "@endpoints" },
    commands = { { "no-such-program" }, { "false" }, { "echo", "*" } } },
  discover = function() return { ACME_KEY = %s } end,
  verify = function(ctx)
    local reply = ultari.https({ method = "POST", url = "https://api.example.com/me", body = "a",
      headers = { authorization = ctx.credentials.key } })
    return reply.status == 200, reply.status .. " " .. reply.body
  end,
}"""


def create(ultari, discovery):
    (ultari.work / "acme.lua").write_text(PROFILE % discovery)
    ultari.call("profile", "import", "--replace", "-f", "acme.lua").ok()
    return ultari.call("provider", "create", "--name", "mine", "--type", "acme", "--from-existing")


@pytest.mark.parametrize(
    "discovery, key",
    [
        ("ultari.env('OLD_KEY')", "from-variable"),
        ("ultari.read('~/key')", "from-file"),
        (
            "ultari.run{'no-such-program'} or ultari.run{'false'} or ultari.run{'echo', '$HOME;a'}",
            "$HOME;a",
        ),
    ],
)
def test_a_discovered_key_is_verified(ultari, origin, discovery, key):
    ultari.environment["OLD_KEY"] = "from-variable"
    (ultari.home / "key").write_text("from-file")
    create(ultari, discovery).ok()
    ultari.call("provider", "verify", "mine").ok()
    assert (origin.requests[-1].headers["Authorization"], origin.requests[-1].body) == (key, b"a")


def test_a_key_follows_no_redirect_and_stays_out_of_the_reason(ultari, origin):
    origin.serve("/me", "not made-up-key", 307, {"Location": "https://other.example.com/"})
    create(ultari, "'made-up-key'").ok()
    result = ultari.call("provider", "verify", "mine")
    assert result.returncode and "307 not [CREDENTIAL]" in result.stderr
    assert set(origin.seen) == {"POST api.example.com/me"}


def test_a_profile_cannot_be_taken_from_under_a_provider(ultari):
    create(ultari, "'made-up-key'").ok()
    assert "provider 'mine'" in ultari.call("profile", "delete", "acme").stderr
    broken = PROFILE.replace("discover", "configure") % "error('no')"
    (ultari.work / "acme.lua").write_text(broken)
    result = ultari.call("profile", "import", "--replace", "-f", "acme.lua")
    assert "provider 'mine'" in result.stderr and "acme.lua:8: no" in result.stderr
    ultari.call("provider", "delete", "mine").ok()
    ultari.call("profile", "delete", "acme").ok()
