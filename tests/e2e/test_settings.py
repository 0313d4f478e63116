"""`ultari settings`."""

import json
from contextlib import closing

import pytest

from rig.terminal import Terminal

OCSF = "ocsf_json_enabled"
GLOBALLY = ("--global", "--yes")


def shown(ultari, *scope):
    return json.loads(ultari.call("settings", "get", "--json", *scope).ok())["settings"]


def put(ultari, key, value, *scope):
    return ultari.call("settings", "set", *scope, "--key", key, "--value", value)


@pytest.fixture
def sandboxes(ultari):
    """The sandboxes "one" and "two"."""
    for name in ("one", "two"):
        ultari.create(name=name).ok()


def test_defaults(ultari):
    text = ultari.call("settings", "get", "--global").ok()
    assert f"  {OCSF} = false (default)\n" in text
    assert "  policy_load_failure_mode = fail_closed (default)\n" in text


def test_global_beats_a_sandbox_until_it_is_deleted(ultari, sandboxes):
    put(ultari, OCSF, "Yes", "one").ok()
    assert shown(ultari, "one")[OCSF] == {"value": "true", "scope": "sandbox"}
    assert shown(ultari, "two")[OCSF] == {"value": "false", "scope": "default"}

    put(ultari, OCSF, "off", *GLOBALLY).ok()
    overridden = put(ultari, OCSF, "on", "one")
    assert overridden.returncode == 0 and "stays in force" in overridden.stderr
    assert shown(ultari, "one")[OCSF] == {"value": "false", "scope": "global"}

    assert "Deleted" in ultari.call("settings", "delete", *GLOBALLY, "--key", OCSF).ok()
    assert shown(ultari, "one")[OCSF] == {"value": "true", "scope": "sandbox"}
    assert "Deleted" in ultari.call("settings", "delete", "one", "--key", OCSF).ok()
    assert "was no" in ultari.call("settings", "delete", "one", "--key", OCSF).ok()
    assert shown(ultari, "one")[OCSF]["scope"] == "default"


@pytest.mark.parametrize(
    "key, value, scope, code, words",
    [
        (OCSF, "maybe", GLOBALLY, 1, "true or false"),
        (OCSF, "", ("one",), 1, "true or false"),
        ("ocsf_json", "true", ("one",), 1, OCSF),
        ("../../status", "true", ("one",), 1, "unknown setting"),
        ("gateway_idle_seconds", "0", GLOBALLY, 1, "from 1 to"),
        ("gateway_idle_seconds", "5", ("one",), 1, "--global"),
        (OCSF, "true", ("three\x1b[2J",), 1, "'three\\u{1b}[2J' not found"),
        (OCSF, "true", ("",), 1, "not found"),
        (OCSF, "true", ("--global",), 1, "--yes"),
        (OCSF, "true", ("one", *GLOBALLY), 2, "keep one"),
    ],
)
def test_a_refused_change_changes_nothing(ultari, sandboxes, key, value, scope, code, words):
    refused = put(ultari, key, value, *scope)
    assert refused.returncode == code and words in refused.stderr
    settings = [*shown(ultari, "one").values(), *shown(ultari, "--global").values()]
    assert {setting["scope"] for setting in settings} == {"default"}


@pytest.mark.parametrize("answer, code, value", [("y", 0, "true"), ("", 1, "false")])
def test_a_global_change_asks_first(ultari, answer, code, value):
    with closing(Terminal(ultari)) as terminal:
        words = ("settings", "set", "--global", "--key", OCSF, "--value", "1")
        process = terminal.spawn(ultari.path, *words)
        assert f"{OCSF}=true" in terminal.expect(r"\[y/N\] ")
        terminal.type(answer + "\n")
        assert process.wait() == code
    assert shown(ultari, "--global")[OCSF]["value"] == value


def test_with_no_name_and_none_used_last(ultari):
    refused = ultari.call("settings", "get")
    assert refused.returncode == 1 and "none was used last" in refused.stderr
