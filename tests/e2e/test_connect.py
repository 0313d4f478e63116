"""The main command that the supervisor retains, `sandbox connect` and a foreground `create`."""

import subprocess
from contextlib import closing

from rig.gateway import Gateway
from rig.product import wait_until
from rig.terminal import Terminal

MEBIBYTE = 1 << 20


def attached(ultari):
    terminal = Terminal(ultari)
    terminal.before = terminal.modes()
    terminal.spawn(ultari.path, "sandbox", "connect", ultari.name)
    return closing(terminal)


def test_foreground_create_gives_streams_and_exit_code(ultari):
    result = ultari.create("sh", "-c", "cat; echo err >&2; exit 5", flags=(), input="in" * 200000)
    assert (result.stdout, result.returncode) == ("in" * 200000, 5)
    assert result.stderr.endswith("err\n")


def test_a_forced_terminal(ultari):
    result = ultari.create("sh", "-c", "test -t 1 && cat >/dev/null && echo yes", flags=("--tty",))
    assert result.ok() == "yes\n"


def test_a_client_that_does_not_read_stalls_nothing_and_loses_nothing(ultari):
    arguments = ultari.run_arguments("sh", "-c", "seq 1000000; touch written")
    client = ultari.popen("sandbox", "create", *arguments[1:])
    wait_until((ultari.files() / "written").exists)
    assert client.communicate()[0] == "".join(f"{n}\n" for n in range(1, 1000001))
    assert client.returncode == 0


def test_at_most_a_mebibyte_is_replayed(ultari):
    ultari.create("sh", "-c", "seq 500000; touch written; read code; exit $code").ok()
    wait_until((ultari.files() / "written").exists)
    result = ultari.call("sandbox", "connect", input="9\n")
    assert result.returncode == 9 and result.stdout.endswith("499999\n500000\n")
    assert MEBIBYTE * 0.9 < len(result.stdout) < MEBIBYTE * 1.1


def test_a_lost_client_leaves_the_command_and_its_input(ultari):
    ultari.create("sh", "-c", "echo ready; read line; echo got $line").ok()
    first = ultari.popen("sandbox", "connect", stdin=subprocess.DEVNULL)
    assert first.stdout.readline() == "ready\n"
    first.kill()
    first.wait()
    assert ultari.call("sandbox", "connect", input="it\n").ok() == "ready\ngot it\n"


def test_detaching_replay_and_resize(ultari):
    ultari.create().ok()
    with attached(ultari) as terminal:
        terminal.expect(r"\$ ")
        terminal.type("kept=4$((1+1)); echo is-$kept\n")
        terminal.expect("is-42")
        terminal.type("\x10\x11")
        assert terminal.process.wait() == 0 and terminal.modes() == terminal.before
    with attached(ultari) as terminal:
        terminal.expect("is-42")
        terminal.resize(31, 99)
        terminal.type("until stty size | grep '31 99$'; do :; done; exit $kept\n")
        assert terminal.process.wait() == 42


def test_one_attachment_owns_the_keyboard(ultari):
    ultari.create("sh", "-c", "echo ready; cat", flags=("--detach", "--tty")).ok()
    with attached(ultari) as first:
        first.expect("ready")
        with attached(ultari) as second:
            second.expect("another attachment has the keyboard(?s:.*)ready")
            second.type("ignored\n")
            first.type("typed\n")
            assert "ignored" not in second.expect("typed\r\ntyped")
            second.type("\x10\x11")
            assert second.process.wait() == 0
        first.type("\x03")
        assert first.process.wait() == 130


def test_a_shell_made_through_the_api_has_a_terminal(ultari):
    ultari.call("gateway", "start").ok()
    _, made = Gateway(ultari).curl("POST", "/v1/sandboxes", {"name": "demo"})
    assert made["tty"]
    term = ultari.call("sandbox", "exec", "demo", "--", "printenv", "TERM").ok()
    assert term == "dumb\n"
