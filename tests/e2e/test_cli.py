"""The command line itself, the environment, the log and the supervisor's own confinement."""

import os
import re
import subprocess
from pathlib import Path

import pytest

from rig.policies import allow
from rig.product import wait_until


@pytest.mark.parametrize(
    "arguments, message",
    [
        (["rnu"], "did you mean 'run'?"),
        (["run", "--polcy=secret"], "unknown option '--polcy'; did you mean '--policy'?"),
        (["run", "--policy", "--", "true"], "--policy needs a value"),
        (["run", "--name", "a", "--name", "b"], "given twice"),
        (["run", "--env", "secret"], "NAME=VALUE"),
        (["run", "--env", "OPENSHELL_SANDBOX=secret"], "reserved"),
        (["policy", "validate"], "give one policy file"),
        (["rule", "approve"], "--chunk-id ID is required"),
        (["rule", "approve", "demo", "1"], "'1'; write it as in: ultari rule approve demo --chunk"),
        (["make"], "to run it in a sandbox, start with 'ultari run --'"),
        (["--", "make"], "as in 'run -- make'"),
        (["--allow=secret", "run"], "'--allow' here; a command's options go after its name"),
        (["run", "-policy", "x"], "did you mean '--policy'?"),
        (["approve"], "did you mean 'ultari rule approve'?"),
        (["provider", "attach"], "did you mean 'ultari sandbox provider attach'?"),
        (["sandbox", "logs"], "did you mean 'ultari logs'?"),
        (["ps"], "did you mean 'sandbox list'?"),
        (["rule", "list"], "did you mean 'get'?"),
        (["sandbox", "cp"], "did you mean 'upload'?"),
        (["run", "--image=secret"], "did you mean '--from'?"),
        (["policy", "delete"], ": --global is required"),
        (["forward", "start", "9000:80"], "use 'ultari forward service --local"),
        (["\x1b[2J"], "\\u{1b}[2J"),
    ],
)
def test_a_usage_error_says_what_to_type(ultari, arguments, message):
    result = ultari.call(*arguments)
    assert result.returncode == 2
    assert message in result.stderr
    assert "secret" not in result.stderr


def test_a_stray_word_that_may_be_a_secret_gets_the_example(ultari):
    message = ultari.call("settings", "set", "demo", "hush").stderr
    assert "as in: ultari settings set demo --key" in message and "hush" not in message


def test_options_end_where_the_command_starts(ultari):
    assert ultari.call("run", "echo", "--name", "-h").ok() == "--name -h\n"


def test_what_only_a_shell_would_run_says_so(ultari):
    assert "to 'sh -c'" in ultari.run("make && make test").stderr
    assigned = ultari.run("TOKEN=secret", "env").stderr
    assert "with --env" in assigned and "secret" not in assigned
    assert "its own option" in ultari.call("run", "policy.yaml", "--", "true").stderr


def test_a_name_that_is_taken_for_a_command_says_so(ultari):
    assert "write '--name demo'" in ultari.call("sandbox", "create", "demo").stderr
    assert "--name" not in ultari.call("sandbox", "create", "--", "demo").stderr


def test_a_command_inside_starts_no_gateway_there(ultari):
    assert "this is inside a sandbox" in ultari.run("ultari", "provider", "list").stderr
    ended = ultari.call("forward", "start", "8000", ultari.name).stderr
    assert "lasted for one 'ultari run'" in ended and "sandbox start" not in ended


def test_a_refused_run_leaves_no_home(ultari):
    assert "will not share" in ultari.run("true", cwd=ultari.home).stderr
    assert str(ultari.home) not in ultari.call("home", "list").ok()


def test_a_name_is_never_a_path(ultari):
    result = ultari.run("true", name="../outside")
    assert result.returncode != 0
    assert "lower-case letters" in result.stderr


def test_a_name_is_refused_only_while_its_sandbox_runs(ultari):
    first = ultari.start("sh", "-c", "echo up; read x", name="one", stdin=subprocess.PIPE)
    assert first.stdout.readline() == "up\n"
    second = ultari.run("true", name="one")
    assert second.returncode == 1
    assert "'one'" in second.stderr
    first.communicate("\n")
    ultari.run("true", name="one").ok()


def test_only_harmless_variables_go_in(ultari):
    ultari.environment |= {"API_KEY": "hush", "LC_TOKEN": "hush", "LC_TIME": "C", "TZ": "UTC"}
    ultari.environment |= {"HTTPS_PROXY": "http://user:hush@proxy.test"}
    lines = ultari.run("env", env={"GIVEN": "a=b c", "TZ": "EST5"}).ok().splitlines()
    assert {"GIVEN=a=b c", "TZ=EST5", "LC_TIME=C", "OPENSHELL_SANDBOX=1"} <= set(lines)
    assert not [line for line in lines if "hush" in line or line == "TZ=UTC"]


def test_a_denial_is_summarised_with_the_generated_name(ultari):
    result = ultari.sh("for i in 1 2; do curl -s https://example.com; done", name=False)
    name = re.search(r"denied 2 attempts; see 'ultari logs (\S+)'", result.stderr)[1]
    assert "2x /usr/bin/curl -> example.com:443" in result.stderr
    assert len(ultari.logs("DENIED", name=name)) == 2


def test_what_is_written_just_before_exit_arrives(ultari, origin):
    request = r"GET /last HTTP/1.1\r\nHost: api.github.com\r\n\r\n"
    policy = allow("api.github.com", port=80, binary="/usr/bin/bash")
    script = f"echo -ne '{request}' >/dev/tcp/api.github.com/80"
    ultari.run("bash", "-c", script, policy=policy).ok()
    assert wait_until(lambda: origin.seen) == ["GET api.github.com/last"]


def test_the_supervisor_is_confined(ultari):
    ultari.environment["API_KEY"] = "hush"
    run = ultari.start("sh", "-c", "echo up; read x", stdin=subprocess.PIPE)
    assert run.stdout.readline() == "up\n"
    [supervisor] = Path(f"/proc/{run.pid}/task/{run.pid}/children").read_text().split()
    status = Path(f"/proc/{supervisor}/status").read_text()
    assert re.search(r"^CapPrm:\s+0+$", status, re.M)
    assert re.search(r"^Seccomp:\s+2$", status, re.M)
    environ = Path(f"/proc/{supervisor}/environ")
    assert environ.stat().st_uid != os.geteuid() or os.geteuid() == 0, "it is dumpable"
    if os.geteuid() == 0:
        assert b"hush" not in environ.read_bytes()
