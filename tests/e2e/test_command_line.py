"""Help, global options, refusals, the name `openshell` and completions."""

import json
import re
from contextlib import closing

import pytest

from rig.policies import program
from rig.terminal import Terminal


def test_every_listed_command_has_help_with_an_example(ultari):
    paths = [[]]
    for path in paths:
        text = ultari.call(*path, "--help").ok()
        assert f"Usage: {' '.join(['ultari', *path])}" in text
        assert "\nExample:\n  ultari " in text
        listing = text.partition("\nCommands:\n")[2].partition("\n\n")[0]
        paths += [[*path, name] for name in re.findall(r"^  (\S+)", listing, re.M)]
    assert ["gateway", "stop"] in paths


@pytest.mark.parametrize(
    "line",
    [
        "-g local --workspace default --color never -vv gateway select",
        "gw -v --gateway=openshell select --color=always -v --gateway-insecure local",
    ],
)
def test_global_options_stand_anywhere(ultari, line):
    ultari.environment["OPENSHELL_GATEWAY"] = "overridden"
    assert "'local'" in ultari.call(*line.split()).ok()


def test_the_workload_keeps_its_own_options(ultari):
    assert ultari.call("-v", "run", "-v", "--", "echo", "-g", "x", "-V").ok() == "-g x -V\n"


def test_the_one_gateway_is_listed(ultari):
    (only,) = json.loads(ultari.call("gateway", "list", "-o", "json").ok())["gateways"]
    assert only["name"] == "local"


@pytest.mark.parametrize(
    "line, name",
    [
        ("-g prod status", "--gateway prod"),
        ("status --workspace team", "--workspace team"),
        ("status --gateway-endpoint https://gateway.test", "--gateway-endpoint"),
        ("run --gpu", "--gpu"),
        ("run --editor=vscode", "--editor"),
        ("ws list", "'ultari ws'"),
        ("service expose demo 80", "'ultari service'"),
        ("gw login", "'ultari gateway login'"),
    ],
)
def test_what_is_left_out_is_refused_by_name(ultari, line, name):
    result = ultari.call(*line.split())
    assert result.returncode == 2
    assert f"{name} is not supported: " in result.stderr
    assert not ultari.state.exists()


@pytest.mark.parametrize("name", ["GATEWAY", "GATEWAY_ENDPOINT", "WORKSPACE"])
def test_a_variable_that_means_another_place_is_refused(ultari, name):
    ultari.environment[f"OPENSHELL_{name}"] = "elsewhere"
    result = ultari.call("status")
    assert result.returncode == 2
    assert f"OPENSHELL_{name} " in result.stderr


def test_it_answers_as_openshell(ultari):
    link = ultari.folder / "openshell"
    link.symlink_to(ultari.path)
    assert "This is Ultari under the name 'openshell'" in ultari.host(link, "-h").ok()
    assert "\n  openshell logs " in ultari.host(link, "help", "lg").ok()
    assert "-F _openshell openshell" in ultari.host(link, "completions", "bash").ok()
    assert ultari.host(link, "run", "echo", "in").ok() == "in\n"
    assert "Status: Connected" in ultari.host(link, "status").ok()


COMPLETIONS = {
    "gatew": "gateway",
    "-g local gw sel": "select",
    "logs --sin": "--since",
    "logs --level wa": "warn",
    "logs -n 5 dem": "demo-box",
    "run --policy som": "some.yaml",
}


@pytest.fixture
def completing(ultari):
    (ultari.state / "sandboxes/demo-box").mkdir(parents=True)
    (ultari.work / "some.yaml").touch()
    ultari.environment["PATH"] += f":{ultari.path.parent}"


@pytest.mark.parametrize(
    "shell, option, setup",
    [("bash", "--norc", ":"), ("zsh", "-f", "bindkey -e; autoload compinit; compinit -u -D")],
)
def test_the_tab_key_completes(ultari, completing, shell, option, setup):
    ultari.environment |= {"TERM": "dumb", "PS1": "host> "}
    with closing(Terminal(ultari)) as terminal:
        terminal.spawn(program(shell), option, "-i")
        terminal.expect("host> ")
        terminal.type(f"{setup}; source <(ultari completions {shell}); echo set$((1))\n")
        terminal.expect("(?s)set1.*host> ")
        for typed, word in COMPLETIONS.items():
            terminal.type(f"ultari {typed}\t\x01printf '<%s>' \n")
            assert f"<{word}>" in terminal.expect("(?s)<ultari>.*host> ")


def test_fish_completes(ultari, completing):
    for typed, word in COMPLETIONS.items():
        script = f"ultari completions fish | source; complete -C 'ultari {typed}'"
        assert ultari.host(program("fish"), "--no-config", "-c", script).ok().split() == [word]
