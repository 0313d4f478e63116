"""Who the warden says is calling."""

import os
import shutil
import subprocess
import textwrap

import pytest

from floor import inside_fixture, kernel_fixture  # noqa: F401
from rig import layout
from rig.census import Census
from rig.drivers import ENGINES
from rig.policies import CURL, PYTHON, allow
from rig.product import TIMEOUT

PORT = 7000
ATTEMPT = f"import probe; print(probe.error(probe.tcp().connect, ('echo.test', {PORT})))"
BASH_ECHO = f"exec 3<>/dev/tcp/echo.test/{PORT} && echo hello >&3 && read -r x <&3 && echo $x"


@pytest.fixture(autouse=True)
def echo(tcp_server):
    return tcp_server(layout.PUBLIC, PORT)


def allow_only(binary):
    return allow("echo.test", PORT, str(binary), protocol="tcp")


def test_argv_and_the_process_name_borrow_nothing(inside, ultari):
    code = f"""
        rename = "import probe; probe.libc.prctl(15, b'curl\\\\nPPid:\\\\t1', 0, 0, 0);"
        os.execv(sys.executable, ["{CURL}", "-c", rename + sys.argv[1]])
    """
    assert inside(code, ATTEMPT, policy=allow_only(CURL)) == "EACCES\n"
    assert f"DENIED {PYTHON}(" in ultari.logs("NET:OPEN")[0]


def test_a_handed_socket_keeps_its_rights_and_opens_no_new_ones(inside, echo, kernel):
    code = f"""
        holder = '''if True:
            from probe import *
            handed = socket.socket(fileno=3)
            assert echoes(handed)
            assert error(tcp().connect, ("echo.test", {PORT})) == "EACCES"
            checked(libc.connect(3, bytes(16), 16))  # disconnects it
            assert error(handed.connect, ("echo.test", {PORT})) == "EACCES"
        '''
        opener = 'exec 3<>/dev/tcp/echo.test/{PORT}; exec python3 -c "$0"'
        os.execvp("bash", ["bash", "-c", opener, holder])
    """
    inside(code, policy=allow_only("/usr/bin/bash"))
    assert echo.connections == 1


@pytest.mark.parametrize("between, result", [(0, "None"), (62, "None"), (63, "EACCES")])
def test_an_ancestor_counts_up_to_64_levels(inside, between, result):
    code = """
        descend = '''if True:
            import os, sys
            for _ in range(int(sys.argv[1])):
                if os.fork():
                    os._exit(os.wait()[1] != 0)
            exec(sys.argv[2])
        '''
        os.execvp("bash", ["bash", "-c", 'python3 -c "$0" "$@"; exit', descend, *sys.argv[1:]])
    """
    assert inside(code, between, ATTEMPT, policy=allow_only("/usr/bin/bash")) == f"{result}\n"


def test_the_warden_is_nobodys_ancestor(inside):
    everything_else = allow("echo.test", PORT, "/**/ultari*", protocol="tcp")
    everything_else["network_policies"]["test"]["binaries"] += [{"path": "/.*/**"}, {"path": "/*"}]
    # Unlike the warden's own processes, this parent can be read. It waits for its child's pipe.
    code = f"""
        reader, writer = os.pipe()
        if os.fork():
            os.dup2(reader, 0), os.dup2(os.open("/dev/null", os.O_WRONLY), 1)
            os.execv("/run/ultari", ["ultari", "policy", "validate", "--policy", "/dev/stdin"])
        while os.readlink(f"/proc/{{os.getppid()}}/exe") != "/run/ultari":
            time.sleep(0.01)
        {ATTEMPT}
        sys.stdout.flush()
        os.write(writer, b"version: 1")
    """
    assert inside(code, policy=everything_else) == "EACCES\n"


def test_a_thread_that_tries_to_hide_is_named_by_its_process(inside, ultari, kernel):
    code = f"""
        assert libc.prctl(4, 0, 0, 0, 0) == 0  # PR_SET_DUMPABLE
        target = "echo.test", {PORT}
        thread = threading.Thread(target=lambda: echoes(socket.create_connection(target)))
        thread.start(), thread.join()
        print(os.getpid(), end="")
    """
    pid = inside(code, policy=allow_only(PYTHON))
    assert ultari.logs(f"ALLOWED {PYTHON}({pid}) -> echo.test:{PORT}")


def test_a_program_that_cannot_be_read_is_told_why_it_cannot_connect(ultari):
    script = "cp /usr/bin/bash tool && chmod 100 tool && ./tool -c ': </dev/tcp/127.0.0.1/3128'"
    assert "not permitted" in ultari.sh(script).stderr
    assert "must be readable" in ultari.logs("[type:caller-unreadable]")[0]


def test_a_removed_executable_keeps_its_name(ultari):
    tool = shutil.copy("/usr/bin/bash", ultari.work / "tool")
    result = ultari.run(tool, "-c", f"rm tool; {BASH_ECHO}", policy=allow_only(tool))
    assert result.ok() == "hello\n"


@pytest.mark.parametrize("first", ["true", "rm tool*"])
def test_a_name_that_only_looks_removed_borrows_nothing(ultari, first):
    lookalike = shutil.copy("/usr/bin/bash", ultari.work / "tool (deleted)")
    policy = allow_only(ultari.work / "tool")
    result = ultari.run(lookalike, "-c", f"{first}; {BASH_ECHO}", policy=policy)
    assert "Permission denied" in result.stderr


def test_racing_an_exec_borrows_nothing(inside, echo, ultari):
    code = f"""
        target = socket.gethostbyname("echo.test"), {PORT}

        def keep_trying():
            while True:
                error(tcp().connect, target)

        for round in range(0, 60, 2):
            if os.fork() == 0:
                threading.Thread(target=keep_trying).start()
                time.sleep(round / 100000)
                os.execv("/usr/bin/sleep", ["sleep", "0"])
            os.wait()
    """
    inside(code, policy=allow_only("/usr/bin/sleep"))
    assert ultari.logs("DENIED") and not ultari.logs("NET:OPEN [INFO] ALLOWED")
    assert echo.connections == 0


def choose_next_pid(ultari, member, pid):
    """Whoever owns a sandbox's namespaces can do that from outside."""
    code = """if True:
        import ctypes, fcntl, os, sys
        setns, NS_GET_USERNS = ctypes.CDLL(None).setns, 0xB701
        pids = os.open(f"/proc/{sys.argv[1]}/ns/pid", os.O_RDONLY)
        assert os.geteuid() == 0 or setns(fcntl.ioctl(pids, NS_GET_USERNS), 0) == 0
        assert setns(pids, 0) == 0
        if os.fork():
            sys.exit(os.wait()[1] != 0)
        os.write(os.open("/proc/sys/kernel/ns_last_pid", os.O_WRONLY), sys.argv[2].encode())
    """
    ultari.host(PYTHON, "-c", code, member, int(pid) - 1).ok()


# Nobody outside a virtual machine can choose its pids.
@pytest.mark.drivers("bwrap", *ENGINES)
def test_a_reused_pid_borrows_nothing(ultari, echo, driver):
    if driver == "docker" and os.geteuid() != 0:
        pytest.skip("only root can choose a pid in a container of root's")
    script = f"""
        first=$(bash -c '{BASH_ECHO} $$') && echo $first
        read -r _
        python3 -c "import os, socket
        print(os.getpid(), socket.socket().connect_ex(('echo.test', {PORT})))"
    """
    command, census = ["sh", "-c", textwrap.dedent(script)], Census()
    run = ultari.start(*command, policy=allow_only("/usr/bin/bash"), stdin=subprocess.PIPE)
    _, pid = run.stdout.readline().split()
    (shell,) = [each.pid for each in census.processes().values() if each.words == command]
    choose_next_pid(ultari, shell, pid)
    assert run.communicate("\n", TIMEOUT)[0].split() == [pid, "13"]
    assert echo.connections == 1
