"""A run feels like a direct one: arguments, exit codes, signals and lifetime."""

import os
import resource
import select
import signal
import socket
import subprocess
from pathlib import Path

import pytest

from rig.census import descendants
from rig.product import TIMEOUT, wait_until

# Prints "ready", then the name of each signal that it or its child gets.
SIGNAL_ECHO = """
import os, signal, sys
names = sys.argv[1:]
numbers = [getattr(signal, name) for name in names]
signal.pthread_sigmask(signal.SIG_BLOCK, numbers)
who = "parent" if os.fork() else "child"
os.write(1, b"ready\\n")
while True:
    os.write(1, f"{who} {signal.Signals(signal.sigwait(numbers)).name}\\n".encode())
"""


def state(pid):
    return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0]


def start_ready(ultari, script, **options):
    process = ultari.start("sh", "-c", script, **options)
    assert process.stdout.readline() == "ready\n"
    return process


def test_arguments_arrive_byte_for_byte(ultari):
    words = [b"", b" a  b ", b"$HOME `x` \\ '\"", b"--help", b"--", b"\n\t", bytes(range(1, 256))]
    printed = ultari.run("printf", "%s\\0", *words, text=False).ok()
    assert printed.split(b"\0")[:-1] == words


def test_arguments_may_fill_arg_max(ultari):
    count = (os.sysconf("SC_ARG_MAX") - 20_000) // 1009
    words = [f"{number:01000}" for number in range(count)]
    assert ultari.run("printf", "%s\n", *words).ok().split() == words


@pytest.mark.parametrize("code", [0, 1, 42, 127, 255])
def test_exit_code(ultari, code):
    result = ultari.sh(f"exit {code}")
    assert (result.returncode, result.stdout, result.stderr) == (code, "", "")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL, signal.SIGSEGV, signal.SIGTERM])
def test_death_by_signal_is_128_plus_n(ultari, number):
    assert ultari.sh(f"kill -{int(number)} $$").returncode == 128 + number


@pytest.mark.parametrize(
    "contents, mode, code, message",
    [
        (None, 0, 127, "command not found"),
        (b"#!/bin/sh\n", 0o644, 126, "must be an executable file"),
        (b"#!/no/such/shell\n", 0o755, 127, "its interpreter is not in the sandbox"),
        (b"\x7fELF\0\0\0", 0o755, 126, "Exec format error"),
    ],
)
@pytest.mark.parametrize("name", ["./tool", "tool"])
def test_command_that_cannot_run(ultari, name, contents, mode, code, message):
    if contents:
        (ultari.work / "tool").write_bytes(contents)
        (ultari.work / "tool").chmod(mode)
    result = ultari.run(name, env={"PATH": f"/usr/bin:{ultari.work}:/bin"})
    assert (result.returncode, result.stdout) == (code, "")
    assert result.stderr.startswith(f"ultari: {name}: ") and message in result.stderr


def test_path_search_passes_over_what_cannot_run(ultari):
    for folder, mode in (("first", 0o644), ("second", 0o755)):
        tool = ultari.work / folder / "tool"
        tool.parent.mkdir()
        tool.write_text(f'echo {folder} "$@"\n')
        tool.chmod(mode)
    path = f"/nowhere:{ultari.work}/first:{ultari.work}/second"
    assert ultari.run("tool", "a b", env={"PATH": path}).ok() == "second a b\n"


def test_no_command_means_a_shell(ultari):
    assert ultari.run(input="echo $((6 * 7))\n").ok() == "42\n"


def test_last_value_of_a_variable_wins(ultari):
    flags = ("--env", "PATH=/nowhere", "--env", "PATH=/usr/bin")
    lines = ultari.run("env", flags=flags).ok().splitlines()
    assert [line for line in lines if line.startswith("PATH=")] == ["PATH=/usr/bin"]


def test_umask_and_limits_are_the_callers(ultari):
    def restrict():
        os.umask(0o027)
        resource.setrlimit(resource.RLIMIT_NOFILE, (300, 900))
        resource.setrlimit(resource.RLIMIT_STACK, (4 << 20, 16 << 20))

    command = ("sh", "-c", "umask; grep -v processes /proc/self/limits")
    inside = ultari.run(*command, preexec_fn=restrict).ok()
    assert inside == ultari.host(*command, preexec_fn=restrict).ok()


def test_nothing_else_is_inherited(ultari):
    def disturb():
        for number in (signal.SIGCHLD, signal.SIGINT, signal.SIGPIPE):
            signal.signal(number, signal.SIG_IGN)
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM, signal.SIGALRM])

    lines = ultari.run("cat", "/proc/self/status", preexec_fn=disturb).ok().splitlines()
    status = {key: value.strip() for key, _, value in (line.partition(":") for line in lines)}
    for key in ("SigBlk", "SigIgn", "CapInh", "CapPrm", "CapEff", "CapAmb"):
        assert int(status[key], 16) == 0, key
    assert (status["NoNewPrivs"], status["Seccomp"]) == ("1", "2")

    with open(ultari.home / "secret", "w") as secret:
        listing = ultari.sh("ls /proc/$$/fd", pass_fds=[secret.fileno()]).ok()
    assert listing.split() == ["0", "1", "2"]


def test_signals_reach_the_command_alone(ultari):
    names = ["SIGHUP", "SIGINT", "SIGQUIT", "SIGUSR1", "SIGUSR2", "SIGTERM", "SIGALRM", "SIGWINCH"]
    process = ultari.start("/usr/bin/python3", "-c", SIGNAL_ECHO, *names)
    assert [process.stdout.readline() for _ in range(2)] == ["ready\n"] * 2
    for name in names:
        process.send_signal(getattr(signal, name))
        assert process.stdout.readline() == f"parent {name}\n"


def test_signal_to_our_process_group_lets_the_command_clean_up(ultari):
    script = "trap 'echo bye; exit 7' TERM; echo ready; sleep 60 & wait"
    process = start_ready(ultari, script, process_group=0)
    os.killpg(process.pid, signal.SIGTERM)
    assert (process.stdout.read(), process.wait(TIMEOUT)) == ("bye\n", 7)


def test_ignored_signal_is_not_forwarded(ultari):
    def nohup():
        signal.signal(signal.SIGHUP, signal.SIG_IGN)

    process = start_ready(ultari, "echo ready; exec sleep 60", preexec_fn=nohup)
    process.send_signal(signal.SIGHUP)
    process.terminate()
    assert process.wait(TIMEOUT) == 128 + signal.SIGTERM


def test_stop_and_continue_without_a_terminal(ultari):
    process = start_ready(ultari, "echo ready; exec cat", stdin=subprocess.PIPE, process_group=0)
    command = descendants(process.pid)[-1]
    process.send_signal(signal.SIGTSTP)
    wait_until(lambda: state(process.pid) == state(command) == "T", "both to stop")
    process.send_signal(signal.SIGCONT)
    assert process.communicate("on\n", TIMEOUT) == ("on\n", "")


@pytest.mark.slow
def test_signal_ends_a_run_whose_output_nobody_reads(ultari):
    process = start_ready(ultari, "echo ready; head -c 100000 /dev/zero; touch full; exec yes")
    wait_until((ultari.work / "full").exists, "the pipe to fill")
    process.terminate()
    assert process.wait(TIMEOUT) == 128 + signal.SIGTERM


def test_orphans_are_reaped(ultari):
    script = "orphan=$(sh -c 'sleep 0 & echo $!'); while [ -e /proc/$orphan ]; do sleep 0.01; done"
    ultari.sh(script).ok()


@pytest.mark.parametrize("ending", ["exit", "kill the client", "kill the supervisor"])
def test_nothing_outlives_a_run(ultari, ending):
    script = "trap '' HUP TERM; setsid sleep 60 & (sleep 60 &); echo ready; read line; exit 0"
    process = start_ready(ultari, script, stdin=subprocess.PIPE)
    pids = descendants(process.pid)
    handles = [os.pidfd_open(pid) for pid in pids]
    assert len(pids) >= 5
    if ending == "exit":
        process.stdin.close()
        assert process.wait(TIMEOUT) == 0
        assert select.select(handles, [], [], 0)[0] == handles
    elif ending == "kill the client":
        process.kill()
    else:
        os.kill(pids[0], signal.SIGKILL)
        assert process.wait(TIMEOUT) == 1
        assert "supervisor has died" in process.stderr.read()
    for handle in handles:
        assert select.select([handle], [], [], TIMEOUT)[0]
        os.close(handle)


def test_launch_and_exit_are_logged_without_arguments(ultari):
    ultari.sh("exit 3 # private")
    launch, end = ultari.logs("PROC:")
    assert launch.startswith("PROC:LAUNCH [INFO] /bin/sh(") and "private" not in launch
    assert end.startswith("PROC:TERMINATE [INFO] /bin/sh(") and end.endswith(") [exit:3]")


def test_warden_refuses_to_run_outside_a_sandbox(ultari):
    result = ultari.call("warden")
    assert result.returncode == 1 and "use 'ultari run'" in result.stderr


@pytest.mark.parametrize(("latch", "code"), [("x", 0), ("", 1)])
def test_the_warden_serves_only_once_its_fence_is_whole(ultari, latch, code):
    """Serving a channel that has ended is a success."""
    (ultari.work / "gate").write_text(latch)
    script = 'exec unshare --user --pid --fork "$0" warden --gated 3<&0 4<gate'
    with socket.socketpair()[0] as channel:
        result = ultari.host("sh", "-c", script, ultari.path, stdin=channel)
    assert (result.returncode, result.stderr) == (code, "")
