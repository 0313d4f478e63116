"""`ultari policy validate`, and how `ultari run` takes a policy that it cannot use."""

import json

import pytest

RULE = """\
network_policies:
  api:
    endpoints:
      - host: api.example.com
        port: 443
        {}
    binaries:
      - path: /usr/bin/curl
"""


def validate(ultari, content):
    data = content if isinstance(content, bytes) else content.encode()
    (ultari.work / "p.yaml").write_bytes(data)
    return ultari.call("policy", "validate", "--policy", "p.yaml")


@pytest.mark.parametrize(
    "content",
    [
        RULE.format("access: read-only"),
        RULE.format("access: read-only").replace("\n", "\r\n").encode("utf-8-sig"),
        RULE.format("access: read-only").encode("utf-16"),
        json.dumps({"version": 1, "network_policies": {"a": {}}}, indent="\t"),
    ],
    ids=["plain", "windows", "utf-16", "json"],
)
def test_a_valid_file_passes_without_remarks(ultari, content):
    result = validate(ultari, content)
    assert (result.returncode, result.stdout, result.stderr) == (0, "p.yaml: valid\n", "")


def test_a_typo_gets_its_place_and_the_nearest_key(ultari):
    result = validate(ultari, RULE.format("protocl: rest"))
    assert (result.returncode, result.stdout) == (1, "")
    assert result.stderr == "p.yaml:6:9: unknown key 'protocl'; did you mean 'protocol'?\n"


def test_a_key_cannot_drive_the_terminal(ultari):
    result = validate(ultari, RULE.format(r'"\e[2J\nx": 1'))
    assert result.returncode == 1
    assert "\x1b" not in result.stderr
    assert result.stderr.count("\n") == 1


def test_the_older_dialect_loads_with_a_warning(ultari):
    result = validate(ultari, RULE.format("tls: terminate"))
    assert result.returncode == 0
    assert result.stderr.startswith("p.yaml:6:14: warning: 'tls: terminate'")


@pytest.mark.parametrize("path", ["missing.yaml", ".", "/dev/zero"])
def test_an_unreadable_file_is_named(ultari, path):
    result = ultari.call("policy", "validate", "--policy", path)
    assert result.returncode == 1
    assert path in result.stderr


def test_run_refuses_by_name_what_validate_only_remarks_on(ultari):
    checked = validate(ultari, RULE.format("protocol: sql"))
    assert checked.returncode == 0
    assert "'protocol: sql'" in checked.stderr
    result = ultari.run("echo", "started", policy=ultari.work / "p.yaml")
    assert result.returncode != 0
    assert result.stdout == ""
    assert "p.yaml:4:9: this version cannot enforce 'protocol: sql'" in result.stderr


def test_every_public_policy_and_preset_is_valid(ultari, corpus):
    files = [*corpus.glob("policies/*.yaml"), *corpus.glob("presets/*.yaml")]
    assert files
    for file in files:
        result = ultari.call("policy", "validate", "--policy", file)
        assert result.returncode == (1 if "tiers" in file.name else 0), result.stderr
        assert ("obsolete" in result.stderr) == file.name.endswith(".old.yaml"), result.stderr
