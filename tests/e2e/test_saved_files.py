"""A file as people save or type it means what a clean one does, or a message names the cause."""

import json

import pytest

pytestmark = pytest.mark.only_as("user")

POLICY = """\
version: 1
filesystem_policy:
  deny_read:
    - .env
network_policies:
  api:
    binaries: [{path: /usr/bin/git}]
    endpoints:
      - host: git.example.com
        port: 443
        rules: [{allow: {method: POST, path: /**}}]
        git: {push: {deny: [refs/heads/main]}}
  again:
    binaries: [{path: /usr/bin/git}]
    endpoints: [{host: db.example.com, port: 5432}]
network_middlewares:
  keys:
    middleware: openshell/regex
    endpoints: {include: ["git.example.com"]}
"""
PRESET = """\
preset: {name: jira}
network_policies:
  jira:
    binaries: [{path: /usr/bin/curl}]
    endpoints: [{host: jira.example.com, port: 443, rules: [{allow: {method: GET, path: /**}}]}]
"""
TIERS = "tiers:\n  - name: team\n    presets: [{name: github, access: read}]\n"
TABLE = '- {binary: /usr/bin/curl, method: GET, url: "https://github.com/", expect: allow}\n'
SRT = """{
"network": {"allowedDomains": ["*.example.com"], "deniedDomains": ["bad.example.com"]},
"filesystem": {"denyRead": [], "allowWrite": [], "denyWrite": [".env"]}
}"""


def as_typed(text):
    """With a BOM, CRLF, upper-case hosts and quoted ports."""
    changes = {"\n": "\r\n", "example.com": "Example.COM", "443": '"443"'}
    for clean, typed in changes.items():
        text = text.replace(clean, typed)
    return "\ufeff" + text


def commented(text):
    return "# Ours\n---\n" + text.replace("\n", "  # note\n")


def save(ultari, text):
    (ultari.folder / "saved.yaml").write_bytes(text.encode())
    return ultari.folder / "saved.yaml"


def test_a_policy_keeps_its_hash(ultari):
    def stored(text):
        ultari.call("policy", "set", "--global", "--yes", "--policy", save(ultari, text)).ok()
        return json.loads(ultari.call("policy", "get", "--global", "--full", "-o", "json").ok())

    clean, binaries = stored(POLICY), "[{path: /usr/bin/git}]"
    first, _, rest = POLICY.partition(binaries)
    for text in (
        as_typed(POLICY),
        commented(POLICY),
        as_typed(json.dumps(clean["policy"], indent="\t")),
        f"{first}&git {binaries}{rest.replace(binaries, '*git')}",
        POLICY.replace("git.example.com", "git.example.com."),
    ):
        assert stored(text) == clean, text


@pytest.mark.parametrize(
    ("text", "command"),
    [
        (PRESET, "preset show"),
        (TIERS, "preset list --tiers"),
        (TABLE, "policy test --preset github"),
        (SRT, "policy convert"),
    ],
    ids=["preset", "tiers", "table", "srt"],
)
def test_other_files_give_the_same_output(ultari, text, command):
    def output(text):
        return ultari.call(*command.split(), save(ultari, text)).ok()

    assert output(as_typed(text if text is SRT else commented(text))) == output(text)


def test_a_method_may_be_in_any_case(ultari):
    preset = ultari.policy_file(PRESET.replace("GET", "get"))
    table = TABLE.replace("GET", "Get").replace("github.com", "JIRA.example.com")
    assert "1 passed" in ultari.call("policy", "test", "--preset", preset, save(ultari, table)).ok()


def test_git_config_with_a_bom_and_crlf(ultari):
    (ultari.home / ".gitconfig").write_bytes(as_typed("[User]\n Name = Test ; note\n").encode())
    assert ultari.run("git", "config", "user.name").ok() == "Test\n"


def test_a_slip_that_would_guard_nothing_is_named(ultari):
    include = '"git.example.com"'
    for clean, typed, cause in (
        (".env", '".env "', "ends with a space"),
        (".env", "“.env”", "curly quote"),
        (".env", ".env\n      - .npmrc", "line up the list's dashes"),
        (".env", ".env, .npmrc", "an entry of its own"),
        (".env", "/home/$USER/.env", "variables are not expanded"),
        (".env", r"config\.env", "separated by '/'"),
        ("refs/heads/main", '"refs/heads/main "', "git allows no ref like"),
        (include, "https://git.example.com", "no scheme, port"),
        (include, '"*.example.com:443"', "no scheme, port"),
    ):
        file = save(ultari, POLICY.replace(clean, typed))
        assert cause in ultari.call("policy", "validate", "--policy", file).stderr, typed
    complaint = ultari.call("policy", "convert", save(ultari, SRT.replace("]}\n", "]},\n"))).stderr
    assert "trailing comma" in complaint and "line " in complaint
