"""Runs on a terminal: a fresh pty, its modes and size, and job control inside and outside."""

import os
import signal
import subprocess
import termios
from contextlib import closing

import pytest

from rig.product import TIMEOUT, wait_until
from rig.terminal import Terminal

CTRL_C, CTRL_D, CTRL_Z = "\x03", "\x04", "\x1a"
# Markers are computed, so that the echo of a typed command never matches.
READY = "echo ready$((0))"


@pytest.fixture
def terminal(ultari):
    with closing(Terminal(ultari)) as instance:
        yield instance


@pytest.fixture
def shell(terminal):
    terminal.shell()
    return terminal


def is_raw(terminal):
    return not terminal.modes()[3] & (termios.ICANON | termios.ISIG)


def expect_status(shell, code):
    shell.expect("host> ")
    shell.type("echo status=$?.\n")
    assert shell.expect(r"status=\d+\.").endswith(f"status={code}.")
    shell.expect("host> ")


@pytest.mark.drivers
def test_command_gets_a_fresh_pty_like_ours(terminal):
    modes = terminal.modes()
    modes[6][termios.VERASE] = b"\x08"
    termios.tcsetattr(terminal.slave, termios.TCSANOW, modes)
    terminal.resize(31, 97)
    process = terminal.run("sh", "-c", "stat -L -c device=%d /dev/stdin; stty -a >/dev/tty; tty")
    shown = terminal.expect("/dev/pts/0\r\n")
    assert "rows 31; columns 97" in shown and "erase = ^H" in shown and "\r\r" not in shown
    assert f"device={os.fstat(terminal.slave).st_dev}\r" not in shown
    assert process.wait(TIMEOUT) == 0


@pytest.mark.parametrize("piped, left", [("stdin", "1 2"), ("stdout", "0 2"), ("stderr", "0 1")])
def test_only_terminal_streams_get_the_pty(ultari, terminal, piped, left):
    script = 'for n in 0 1 2; do [ -t $n ] && on="$on $n"; done; echo $on >on'
    assert terminal.run("sh", "-c", script, **{piped: subprocess.PIPE}).wait(TIMEOUT) == 0
    assert (ultari.work / "on").read_text() == f"{left}\n"


@pytest.mark.parametrize("ending", ["exit", "kill -9 $$", "signal", "supervisor"])
def test_modes_are_restored(terminal, ending):
    before = terminal.modes()
    process = terminal.run("sh", "-c", f"stty -echo -icanon; {READY}; read line; $line")
    terminal.expect("ready0")
    assert is_raw(terminal)
    if ending == "signal":
        process.terminate()
    elif ending == "supervisor":
        with open(f"/proc/{process.pid}/task/{process.pid}/children") as children:
            os.kill(int(children.read()), signal.SIGKILL)
    else:
        terminal.type("eval " + ending + "\n")
    process.wait(TIMEOUT)
    assert terminal.modes() == before


def test_keys_typed_ahead_arrive(terminal):
    terminal.type(f"one\ntwo{CTRL_D}{CTRL_D}")
    terminal.expect("two")
    process = terminal.run("sh", "-c", "od -An -c | tr -d ' '")
    terminal.expect(r"one\\ntwo\r\n")
    assert process.wait(TIMEOUT) == 0


def test_long_paste_arrives(terminal):
    script = f"stty raw -echo; {READY}; sleep 0.1; head -c 200000 | wc -c"
    process = terminal.run("sh", "-c", script)
    terminal.expect("ready0")
    for _ in range(200):
        terminal.type("x" * 1000)
    terminal.expect("200000")
    assert process.wait(TIMEOUT) == 0


def test_all_output_is_shown(terminal):
    process = terminal.run("seq", "30000")
    assert terminal.expect("30000\r\n").split() == [str(n) for n in range(1, 30001)]
    assert process.wait(TIMEOUT) == 0


def test_returns_though_a_child_keeps_the_pty(terminal):
    process = terminal.run("sh", "-c", "trap '' HUP; sleep 60 & exit 4")
    assert process.wait(TIMEOUT) == 4


@pytest.mark.parametrize("stdout", [{}, {"stdout": subprocess.DEVNULL}])
def test_resize(terminal, stdout):
    script = f"trap 'stty size >&2' WINCH; {READY} >&2; sleep 60 & wait"
    terminal.run("sh", "-c", script, **stdout)
    terminal.expect("ready0")
    terminal.resize(50, 132)
    terminal.expect("50 132")


@pytest.mark.parametrize("stdin", [{}, {"stdin": subprocess.DEVNULL}])
def test_ctrl_c_reaches_the_whole_group(terminal, stdin):
    script = f"trap : INT; sh -c '{READY}; exec sleep 60'; echo child=$?; trap - INT; kill -INT $$"
    process = terminal.run("sh", "-c", script, **stdin)
    terminal.expect("ready0")
    terminal.type(CTRL_C)
    terminal.expect("child=130")
    assert process.wait(TIMEOUT) == 130


def test_raw_program_gets_control_keys_as_bytes(terminal):
    terminal.run("sh", "-c", f"stty raw -echo; {READY}; head -c 4 | od -An -tx1")
    terminal.expect("ready0\n")
    terminal.type(f"{CTRL_C}{CTRL_Z}\x13\r")
    terminal.expect("03 1a 13 0d")


@pytest.mark.parametrize("redirect", ["", "</dev/null"])
def test_ctrl_c_ends_a_script_of_runs(ultari, shell, redirect):
    command = f"{ultari.path} run -- sh -c '{READY}; exec sleep 60' {redirect}\n"
    (ultari.work / "script").write_text(command + "touch went-on\n")
    shell.type("bash script\n")
    shell.expect("ready0")
    shell.type(CTRL_C)
    expect_status(shell, 130)
    assert not (ultari.work / "went-on").exists()


def test_closing_the_terminal_hangs_up(ultari, terminal):
    script = f"trap 'touch hung-up' HUP; {READY}; cat; sleep 0.05"
    process = terminal.run("sh", "-c", script)
    terminal.expect("ready0")
    terminal.close()
    process.wait(TIMEOUT)
    assert (ultari.work / "hung-up").exists()


@pytest.mark.parametrize("tail", ["", "| cat"])
def test_ctrl_z_then_fg(shell, tail):
    shell.type(f"run sed -u s/^/got-/ {tail}\n")
    for word in ("one", "two"):
        wait_until(lambda: is_raw(shell), "the run to take the terminal")
        shell.type(f"{word}\n")
        shell.expect(f"got-{word}")
        shell.type(CTRL_Z)
        shell.expect("Stopped")
        expect_status(shell, 128 + signal.SIGTSTP)
        shell.type("fg\n")
    wait_until(lambda: is_raw(shell), "the run to take the terminal")
    shell.type(CTRL_D)
    expect_status(shell, 0)


@pytest.mark.parametrize("tail", ["", "| cat"])
def test_ctrl_z_then_bg(ultari, shell, tail):
    # The shell only loops: one that is starting a child when Ctrl-Z comes may not stop.
    shell.type(f"run sh -c '{READY}; until [ -e go ]; do :; done; echo went$((0))' {tail}\n")
    shell.expect("ready0")
    shell.type(CTRL_Z)
    shell.expect("(?s)Stopped.*host> ")
    shell.type("bg\n")
    expect_status(shell, 0)
    (ultari.work / "go").touch()
    assert "\r\r" not in shell.expect("went0\r\n")
    shell.expect("Done")


def test_ctrl_z_with_no_shell_is_ignored(terminal):
    process = terminal.run("sh", "-c", f"{READY}; read line; echo got-$line")
    terminal.expect("ready0")
    terminal.type(CTRL_Z + "on\n")
    terminal.expect("got-on")
    assert process.wait(TIMEOUT) == 0


def test_background_run_stops_when_it_reads(shell):
    shell.type("run sh -c 'read line; echo got-$line' &\n")
    shell.expect("Stopped")
    shell.type("echo mine$((0))\n")
    shell.expect("(?s)mine0.*host> ")
    shell.type("fg\n")
    wait_until(lambda: is_raw(shell), "the run to take the terminal")
    shell.type("typed\r")
    shell.expect("typed\r\ngot-typed")


def test_stopped_run_can_be_killed(shell):
    shell.type(f"run sh -c '{READY}; exec sleep 60'\n")
    shell.expect("ready0")
    shell.type(CTRL_Z)
    shell.expect("(?s)Stopped.*host> ")
    shell.type("kill %1\n")
    shell.expect("Exit 143")


def test_pager_keeps_the_keyboard(shell):
    shell.type("run seq -f line%.0f 1000000 | TERM=vt100 less\n")
    shell.expect("line23")
    for last in ("line46", "line69"):
        shell.type(" ")
        shell.expect(last)
    shell.type("q")
    expect_status(shell, 0)


def test_pager_inside_reads_the_keyboard(shell):
    shell.type("seq -f line%.0f 100 | run env TERM=vt100 less\n")
    shell.expect("line23")
    shell.type(" ")
    shell.expect("line46")
    shell.type("q")
    expect_status(shell, 0)


def test_piped_command_that_polls_gets_its_line(shell):
    code = "import select; print('ready', 0, flush=1); select.select([0], [], []); print(input())"
    shell.type(f'run python3 -c "{code}" | tr a-z A-Z\n')
    shell.expect("READY 0")
    shell.type("quiet\n")
    shell.expect("QUIET\r\n")
    expect_status(shell, 0)


def test_job_control_in_an_inner_shell(shell):
    shell.type("run env PS1='in$((0))> ' bash --norc -i\n")
    assert "no job control" not in shell.expect("in0> ")
    shell.type(f"sh -c '{READY}; read line; echo got-$line; exec sleep 60'\n")
    shell.expect("ready0")
    shell.type(CTRL_Z)
    shell.expect("(?s)Stopped.*in0> ")
    shell.type("fg\n")
    shell.expect("sleep 60'\r\n")
    shell.type("on\n")
    shell.expect("got-on")
    shell.type(CTRL_C)
    shell.expect("in0> ")
    shell.type("exit 9\n")
    expect_status(shell, 9)


def test_tmux_inside(ultari, terminal):
    ultari.environment |= {"TERM": "xterm"}
    process = terminal.run("tmux", "-f", "/dev/null", "new-session", "PS1='in$((0))> ' bash --norc")
    terminal.expect("in0>")
    terminal.resize(41, 120)
    terminal.type("until [ $(tput cols) = 120 ]; do sleep 0.02; done; stty size\r")
    terminal.expect("40 120")
    terminal.type("exit\r")
    terminal.expect("exited")
    assert process.wait(TIMEOUT) == 0
