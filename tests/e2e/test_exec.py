"""`sandbox exec`: a command beside the main one."""

import hashlib
import os

import pytest

from floor import kernel_fixture  # noqa: F401
from rig.product import wait_until


@pytest.fixture
def box(ultari):
    ultari.create(env={"FROM_CREATE": "kept"}).ok()
    return ultari


def test_output_exit_code_and_flags(box):
    result = box.exec_sh("echo out; echo err >&2; mkdir sub; exit 7")
    assert (result.stdout, result.stderr, result.returncode) == ("out\n", "err\n", 7)
    flags = ("--workdir", "sub", "--env", "A=b c")
    assert box.exec_sh("echo $PWD $A $FROM_CREATE", flags=flags).ok() == "/sandbox/sub b c kept\n"
    assert box.call("sandbox", "exec", "-n", box.name, "--", "echo", "$A *").ok() == "$A *\n"
    assert box.call("sandbox", "exec", "-n", box.name, "echo", "-n", "hi").ok() == "hi"
    assert "(last used)" in box.call("sandbox", "exec", "--", "true").stderr
    assert box.exec("no-such-program").returncode == 127
    assert box.exec("exit", "3").returncode == 3
    assert box.exec().returncode == 2


def test_the_sandbox_must_be_running(box):
    assert "not found" in box.call("sandbox", "exec", "other", "--", "true").stderr
    box.call("sandbox", "stop", box.name).ok()
    result = box.exec("true")
    assert result.returncode == 1 and "is not running" in result.stderr


def test_the_login_profile_is_read_unless_declined(box):
    box.exec_sh("echo 'export GREETING=hello' > ~/.profile").ok()
    assert box.exec("printenv", "GREETING").ok() == "hello\n"
    assert box.exec("printenv", "GREETING", flags=("--no-login-shell",)).returncode == 1


def test_stdin_of_any_size(box):
    data = os.urandom(1 << 20) * 20
    assert box.exec("sha256sum", input=data).ok()[:64].decode() == hashlib.sha256(data).hexdigest()


def test_a_forced_terminal(box):
    result = box.exec_sh("test -t 0 && test -t 1 && cat", flags=("--tty",), input=b"one\ntwo")
    assert result.ok() == b"one\r\ntwo"
    assert box.exec("test", "-t", "1", flags=("--tty", "--no-tty")).returncode == 1


@pytest.mark.slow
def test_a_timeout_kills_all_that_it_started(box):
    result = box.exec_sh("setsid sleep 100 & sleep 100", flags=("--timeout", "1"))
    assert result.returncode == 124 and "--timeout" in result.stderr
    assert "sleep" not in box.exec_sh("cat /proc/[0-9]*/comm").ok()


@pytest.mark.slow
@pytest.mark.parametrize("signal", ["STOP", "KILL"])
def test_a_command_that_signals_its_parent_harms_only_itself(ultari, kernel, signal):
    ultari.start("sh", "-c", "echo up; sleep 100").stdout.readline()
    script = f"kill -{signal} $PPID; exec sleep 100"
    assert ultari.exec_sh(script, flags=("--timeout", "1"), timeout=10).returncode in (124, 137)
    assert ultari.exec("echo", "alive").ok() == "alive\n"


@pytest.mark.drivers
def test_it_is_confined_and_identified(box):
    assert "Seccomp:\t2" in box.exec("cat", "/proc/self/status").ok()
    assert box.exec("ls", box.state).returncode != 0
    assert box.exec("touch", "/etc/new").returncode != 0
    assert box.exec("curl", "-sS", "https://api.example.test/").returncode != 0
    assert wait_until(lambda: [line for line in box.logs("DENIED") if "/usr/bin/curl" in line])


@pytest.mark.parametrize("flags", [(), ("--tty",)])
def test_what_it_leaves_running_goes_on_even_if_it_writes(box, flags):
    loop = "until test -e go; do sleep 0.01; done; head -c 300000 /dev/zero && touch survived"
    box.exec_sh(f"({loop}) &", flags=flags).ok()
    box.exec("touch", "go").ok()
    wait_until((box.files() / "survived").exists)


@pytest.mark.parametrize("kill", ["kill $P", "kill -KILL -$P", "kill -KILL -1"])
def test_it_can_signal_the_main_command(ultari, kill):
    ultari.create("sh", "-c", "echo $$ > new; mv new pid; exec sleep 100").ok()
    wait_until((ultari.files() / "pid").exists)
    ultari.exec_sh(f"P=$(cat pid); {kill}")
    assert ultari.await_phase("Error")["exit_code"] == (137 if "KILL" in kill else 143)


def test_it_can_signal_what_an_earlier_exec_left(box):
    pid = box.exec_sh("sleep 100 & echo $!").ok().strip()
    by_pidfd = f"import os, signal; signal.pidfd_send_signal(os.pidfd_open({pid}), 15)"
    box.exec("python3", "-c", by_pidfd).ok()
    wait_until(lambda: box.exec_sh(f"kill -0 {pid}").returncode)


def test_a_signal_to_another_command_arrives_once_and_as_it_was_sent(ultari, kernel):
    receiver = """if True:
        import os, signal
        numbers = range(40, 44)
        signal.pthread_sigmask(signal.SIG_BLOCK, numbers)
        if child := os.fork():
            print(os.getpid(), child, flush=True)
        got = []
        while (info := signal.sigwaitinfo(numbers)).si_signo != 43:
            got.append((info.si_signo, info.si_code))
        child and os.wait()
        print(got, flush=True)
        child and signal.pause()
    """
    sender = """if True:
        import ctypes, os, signal, struct, sys
        leader, child = map(int, sys.argv[1:])
        pidfd = os.pidfd_open(leader)
        send = lambda *words: ctypes.CDLL(None).syscall(424, pidfd, *words) == 0
        os.kill(-1, 40)
        send(41, None, 4) or os.killpg(leader, 41)  # Linux 6.9 brought this flag for the group
        assert not send(41, None, 1 << 20)
        assert send(42, struct.pack("3i116x", 42, 0, -1), 0)  # as from sigqueue
        os.kill(child, 43), os.kill(leader, 43)
    """
    run = ultari.start("python3", "-c", receiver)
    pids = run.stdout.readline().split()
    ultari.exec("python3", "-c", sender, *pids).ok()
    assert run.stdout.readline() == "[(40, 0), (41, 0)]\n"
    assert run.stdout.readline() == "[(40, 0), (41, 0), (42, -1)]\n"


def test_it_cannot_signal_the_warden_or_a_monitor(box):
    script = """
        for p in 1 $(grep -l '^PPid:.1$' /proc/[0-9]*/status | cut -d/ -f3); do
            kill -KILL $p 2>/dev/null && echo killed || echo refused
        done"""
    assert box.exec_sh(script).ok().split() == ["refused"] * 3
    assert box.sandbox()["phase"] == "Ready"
