"""The `profile` commands."""

import json
import re

import pytest

from rig import layout

BUILT_IN = """anthropic aws claude-code claude-code-login codex codex-login copilot copilot-login
gemini gemini-login github gitlab huggingface nvidia ollama openai openrouter pypi""".split()

ACME = """\
id: acme
display_name: Acme
credentials: [{name: key, env_vars: [ACME_KEY]}]
endpoints: [{host: api.example.com, port: 443, protocol: rest, access: read-only}]
binaries: [/usr/bin/curl]
"""


def profile(ultari, *words, text=None, name="p.yaml"):
    if text is not None:
        (ultari.work / name).write_text(text)
        words += ("-f", name)
    return ultari.call("profile", *words)


def exported(ultari, name, *flags):
    return json.loads(profile(ultari, "export", name, "-o", "json", *flags).ok())


def refused(result):
    assert result.returncode == 1, result.stdout + result.stderr
    return result.stderr


def test_the_built_in_ones_are_listed_and_pass_their_tests(ultari):
    listed = json.loads(profile(ultari, "list", "-o", "json").ok())
    assert [each["id"] for each in listed] == BUILT_IN
    assert ultari.call("provider", "profile", "list").ok() == profile(ultari, "list").ok()
    for name in BUILT_IN:
        profile(ultari, "test", name).ok()
        source = profile(ultari, "export", name, "-o", "lua").ok()
        assert source.endswith((layout.CHECKOUT / "providers/builtin" / f"{name}.lua").read_text())
        warnings = profile(ultari, "lint", text=source, name="p.lua").stderr
        assert not warnings or name == "copilot"


def test_every_public_profile_imports_and_reads_back(ultari, corpus):
    files = sorted((corpus / "profiles").iterdir())
    assert files
    for file in files:
        output = profile(ultari, "import", "--replace", "-f", file).ok()
        name = re.search(r"profile (\S+)", output)[1]
        before = exported(ultari, name)
        again = profile(ultari, "update", name, text=profile(ultari, "export", name).ok())
        assert again.ok() and "unknown key" not in again.stderr
        assert exported(ultari, name) == before | {
            "resource_version": before["resource_version"] + 1
        }
        profile(ultari, "describe", name).ok()


def test_import_only_creates_unless_told_to_replace(ultari):
    profile(ultari, "import", text=ACME).ok()
    assert "--replace" in refused(profile(ultari, "import", text=ACME))
    profile(ultari, "import", "--replace", text=ACME).ok()
    assert exported(ultari, "acme")["resource_version"] == 1
    profile(ultari, "import", "--replace", text=ACME.replace("Acme", "New")).ok()
    ultari.call("gateway", "stop").ok()
    assert exported(ultari, "acme")["display_name"] == "New"


def test_an_update_must_carry_the_current_version(ultari):
    profile(ultari, "import", text=ACME).ok()
    first = profile(ultari, "export", "acme").ok()
    profile(ultari, "update", "acme", text=first.replace("Acme", "New")).ok()
    assert "the profile is at 2" in refused(profile(ultari, "update", "acme", text=first))
    assert "make them agree" in refused(profile(ultari, "update", "other", text=first))


def test_the_nearest_scope_wins(ultari):
    mine = ACME.replace("id: acme", "id: github")
    assert "hides the built-in" in profile(ultari, "import", "--global", text=mine).stderr
    profile(ultari, "import", text=mine.replace("Acme", "Local")).ok()
    assert exported(ultari, "github")["display_name"] == "Local"
    assert exported(ultari, "github", "--global")["display_name"] == "Acme"
    assert "no workspace profile 'x'" in refused(profile(ultari, "delete", "x", "github"))
    profile(ultari, "delete", "--global", "github").ok()
    assert exported(ultari, "github")["source"] == "builtin"
    assert "cannot be deleted" in refused(profile(ultari, "delete", "github"))


def test_a_folder_is_imported_whole_or_not_at_all(ultari):
    profile(ultari, "import", text=ACME.replace("acme", "taken"), name="z.yml").ok()
    profile(ultari, "new", "my-api").ok()
    (ultari.work / "README.md").write_text("Not a profile.")
    assert "'taken' exists" in refused(profile(ultari, "import", "--from", "."))
    assert "no profile 'my-api'" in refused(profile(ultari, "describe", "my-api"))
    output = profile(ultari, "import", "--from", ".", "--replace").ok()
    assert "Lua functions: verify\n    may send its keys to the endpoints" in output
    profile(ultari, "test", "my-api").ok()
    assert "exists already" in refused(profile(ultari, "new", "my-api"))
    assert "invalid id" in refused(profile(ultari, "new", "../x"))


def test_warnings_name_typos_and_a_key_that_goes_far(ultari):
    wide = ACME.replace("[{host", "[{host: t.example.org, port: 443, access: read-only}, {host")
    result = profile(ultari, "lint", text=wide + "binarys: []\n")
    assert result.ok() == "p.yaml: valid\n"
    assert "p.yaml:6:1: warning: unknown key 'binarys' is ignored; did you mean" in result.stderr
    assert "several domains, example.org and example.com" in result.stderr
    narrow = wide.replace("name: key", "name: key, hosts: [api.example.com]")
    assert not profile(ultari, "lint", text=narrow).stderr


def test_import_from_a_url(ultari, origin):
    origin.serve("/old.yaml", "", 302, {"Location": "/new/acme.yaml"})
    origin.serve("/new/", ACME)
    profile(ultari, "import", "--url", "https://files.example.com/old.yaml?token=a").ok()
    assert exported(ultari, "acme")["display_name"] == "Acme"
    assert origin.seen[-1] == "GET files.example.com/new/acme.yaml"


@pytest.mark.parametrize(
    "url, message",
    [
        ("https://files.example.com/absent.yaml", "answered 404"),
        ("https://files.example.com/large.yaml", "larger than 1 MiB"),
        ("https://files.example.com/loop.yaml", "answered 302"),
        ("https://files.example.com/down.yaml", "from https to http"),
        ("https://files.example.com/cut.yaml", "ended before the answer"),
        ("https://files.example.com/page", "must end in"),
        ("https://wrong.example.com/a.yaml", "certificate"),
        ("http://files.example.com/a.yaml", "use https"),
    ],
)
def test_a_download_that_cannot_be_trusted(ultari, origin, authority, url, message):
    origin.contexts["wrong.example.com"] = authority.context("other.example.com")
    origin.serve("/absent", "", 404)
    origin.serve("/large", ACME + "#" * (1 << 20))
    origin.serve("/loop", "", 302, {"Location": "loop.yaml"})
    origin.serve("/down", "", 302, {"Location": "http://files.example.com/a.yaml"})

    @origin.route("/cut")
    def cut(request):
        request.start_chunks()
        request.send_chunk(ACME.encode())
        request.close()

    assert message in refused(profile(ultari, "import", "--url", url))
    assert all(request.tls for request in origin.requests)


@pytest.mark.parametrize(
    "name, setting, expected",
    [
        (
            "openai",
            "base_url=https://llm.example.com/ai/v1/",
            ["llm.example.com:443/ai/v1/**", "OPENAI_BASE_URL=https://llm.example.com/ai/v1"],
        ),
        (
            "claude-code",
            "base_url=http://localhost:4000",
            ["host.openshell.internal:4000", "=http://host.openshell.internal:4000"],
        ),
        (
            "gitlab",
            "base_url=https://git.example.com",
            ["git.example.com:443", "credential.https://git.example.com.helper"],
        ),
        ("gitlab", "base_url=git.example.com", ["git.example.com:443", "=https://git.example.com"]),
        ("ollama", "base_url=gpu.example.com", ["gpu.example.com:11434", "=http://gpu.example"]),
        ("ollama", "base_url=0.0.0.0:81", ["host.openshell.internal:81", ".internal:81"]),
        ("aws", "services=sqs", ["sqs.us-east-1.amazonaws.com:443"]),
    ],
)
def test_config_moves_a_profile(ultari, name, setting, expected):
    output = profile(ultari, "test", name, "--config", setting).ok()
    assert re.findall(r"endpoint (\S+)", output) == expected[:1]
    assert expected[-1] in output


def test_the_example_in_the_manual(ultari):
    manual = (layout.CHECKOUT / "docs/profiles.md").read_text()
    example = re.search("```lua\n(.*?)```", manual, re.S)[1]
    assert len(example.splitlines()) <= 20
    output = profile(ultari, "test", text=example, name="acme.lua").ok()
    assert "runs pass show acme" in output and "✓ verify" in output
    assert "may run: pass show acme" in profile(ultari, "import", "-f", "acme.lua").ok()
