"""What is particular to the VM driver. A boot takes seconds, so most tests share one machine."""

import os
import signal
import socket
import subprocess
from contextlib import closing, suppress
from pathlib import Path

import pytest

from rig import vm
from rig.policies import CURL, PYTHON, READ_ONLY, files, policy, rule
from rig.product import TIMEOUT, Ultari, wait_until
from rig.terminal import Terminal

pytestmark = pytest.mark.slow

VM = ("--driver", "vm")


@pytest.fixture(scope="module")
def box(tmp_path_factory):
    """Root's too, whose machine runs as a stand-in."""
    with closing(Ultari(tmp_path_factory.mktemp("vm"))) as ultari:
        vm.set_kernel(ultari).ok()
        (ultari.work / ".git/hooks").mkdir(parents=True)
        (ultari.folder / "unlisted").write_text("secret")
        network = policy(
            api=rule("api.github.com", **READ_ONLY),
            copy=rule("api.github.com", binary="/tmp/tool", **READ_ONLY),
            raw=rule("db.example.com", 5432, binary=PYTHON, tls="skip"),
        )
        flags = ("--detach", *VM, "--memory", "96Mi", "--cpu", "1", "--workdir", ultari.work)
        ultari.create("sleep", "infinity", policy=files(**network), flags=flags).ok()
        yield ultari


def processes_of(name):
    found = []
    for folder in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if name.encode() in (folder / "cmdline").read_bytes():
                found.append(int(folder.name))
    return found


def test_the_guest_has_its_own_kernel_with_yama_and_only_loopback(box):
    shown = box.exec_sh("uname -r; cat /proc/sys/kernel/yama/ptrace_scope /proc/net/dev").ok()
    release, scope, _, _, *links = shown.splitlines()
    assert f"vmlinuz-{release}" == vm.kernel().name
    assert scope == "1"
    assert [link.split(":")[0].strip() for link in links] == ["lo"]


def test_the_memory_limit_kills_and_says_so(box):
    """It comes early, as an emulated guest takes long to give up a full page cache."""
    result = box.exec("dd", "if=/dev/zero", "of=/dev/null", "bs=128M", "count=1")
    assert result.returncode == 137 and "memory" in result.stderr
    box.exec("true").ok()


def test_the_work_directory_is_live_both_ways(box):
    script = """
        echo one > log; echo ready; read go
        cat log; echo three >> log; ls new
        mkdir -p a/b; ln -s ../log a/link; ln log a/hard; mv a c; chmod 600 c/hard; mkfifo c/pipe
        exec 3<>gone; rm gone; echo kept >&3; cat /dev/fd/3
    """
    job = box.popen(*box.exec_arguments("sh", "-ec", script), stdin=subprocess.PIPE)
    assert job.stdout.readline() == "ready\n"
    with (box.work / "log").open("a") as log:
        log.write("two\n")
    (box.work / "new").touch()
    assert job.communicate("\n", TIMEOUT) == ("one\ntwo\nnew\nkept\n", "")
    assert (box.work / "c/link").read_text() == "one\ntwo\nthree\n"
    status = (box.work / "log").stat()
    assert (status.st_uid, status.st_mode & 0o777, status.st_nlink) == (os.getuid(), 0o600, 2)
    assert (box.work / "c/pipe").is_fifo()


def test_a_file_can_be_written_before_it_has_a_name(box):
    """So an upload that is killed leaves nothing."""
    code = """if True:
        import os
        before = os.listdir()
        lost, kept = (os.open(".", os.O_TMPFILE | os.O_WRONLY, 0o640) for _ in range(2))
        assert os.write(lost, b"part") == 4 and os.write(kept, b"whole") == 5
        assert os.listdir() == before
        os.link(str(kept), "named", src_dir_fd=os.open("/proc/self/fd", os.O_PATH))"""
    before = set(os.listdir(box.work))
    box.exec("python3", "-c", code).ok()
    (box.folder / "sent").write_text("uploaded")
    for _ in range(2):
        box.call("sandbox", "upload", box.name, box.folder / "sent").ok()
    added = {name: (box.work / name).read_text() for name in set(os.listdir(box.work)) - before}
    assert added == {"named": "whole", "sent": "uploaded"}


def test_git_and_a_mapped_database_work_there(box):
    script = """
        git init -q repo; cd repo; seq 20000 > f; git add f
        git -c user.name=a -c user.email=a@example.com commit -qm first
        python3 -Sc 'if 1:
            import sqlite3
            db = sqlite3.connect("db")
            db.executescript("pragma journal_mode=wal; create table t(x); insert into t values(7)")
            print(*db.execute("select x from t").fetchone())'
    """
    assert box.exec("sh", "-ec", script).ok() == "7\n"
    box.host("git", "-C", "repo", "fsck", "--strict").ok()


def test_the_host_side_holds_only_the_planned_tree(box):
    result = box.exec_sh(f"cat {box.folder}/unlisted; touch /usr/x .git/hooks/x")
    assert "No such file" in result.stderr and result.stderr.count("Read-only file system") == 2
    qemu = processes_of("vhost-user-fs-pci")[-1]
    status = Path(f"/proc/{qemu}/status").read_text()
    assert "Seccomp:\t2" in status and "CapEff:\t0000000000000000" in status
    mounts = [line.split()[4] for line in Path(f"/proc/{qemu}/mountinfo").read_text().splitlines()]
    outside = {mount.split("/")[1] for mount in mounts}
    assert outside <= {"", "fence", "usr", "lib", "lib64", "etc", "proc", "dev"}
    assert f"/fence{box.work}" in mounts


def test_streams_arrive_whole_and_in_order(box):
    data = os.urandom(3 << 20)
    assert box.exec("cat", input=data).ok() == data
    both = box.exec_sh("echo a; echo b >&2; echo c; exit 3", stderr=subprocess.STDOUT)
    assert (both.stdout, both.returncode) == ("a\nb\nc\n", 3)


@pytest.mark.parametrize("source", ["printf 'a\\nb\\nc\\n' |", "printf 'a\\nb\\nc\\n' > in; < in"])
def test_input_that_the_command_does_not_read_is_left(box, source):
    command = " ".join(map(str, [box.path, *box.exec_arguments("sh -c 'read x; echo $x'")]))
    script = f"{source} sh -c \"$0\""
    assert box.host("sh", "-c", script, f"{command}; echo rest; cat").ok() == "a\nrest\nb\nc\n"


def test_a_stalled_stream_holds_up_no_other_and_its_command_can_be_ended(box):
    stalled = box.popen(*box.exec_arguments("yes"))
    assert stalled.stdout.readline() == "y\n"
    shown = box.exec_sh("head -c 2000000 /dev/zero", text=False).ok()
    assert len(shown) == 2000000
    stalled.terminate()
    assert stalled.wait(TIMEOUT) == 128 + signal.SIGTERM


def test_a_terminal_is_resized_and_interrupted(box):
    traps = "trap 'stty size' WINCH; trap 'echo bye; exit 4' INT"
    script = f"{traps}; stty size; while :; do read x; done"
    with closing(Terminal(box)) as terminal:
        job = terminal.spawn(box.path, *box.exec_arguments("sh", "-c", script))
        terminal.expect("24 80")
        terminal.resize(50, 132)
        terminal.expect("50 132")
        terminal.type("\x03")
        terminal.expect("bye")
        assert job.wait(TIMEOUT) == 4


def test_a_replaced_binary_is_noticed_by_its_hash(box, origin):
    fetch = "/tmp/tool -sSf https://api.github.com/zen"
    box.exec_sh(f"cp {CURL} /tmp/tool; {fetch}").ok()
    assert box.exec_sh(f"echo >> /tmp/tool; {fetch}").returncode != 0
    assert origin.seen == ["GET api.github.com/zen"]
    assert box.await_logs("SHA-256 mismatch")


def test_a_new_rule_is_in_force_for_a_client_that_resolves_names_itself(box, origin):
    fetch = [CURL, "-sf", "--noproxy", "*", "https://new.example.com/"]
    assert box.exec(*fetch).returncode == 7
    endpoint = ["--add-endpoint", "new.example.com:443", "--binary", CURL]
    box.call("policy", "update", box.name, *endpoint, "--wait").ok()
    box.exec(*fetch).ok()
    assert origin.seen == ["GET new.example.com/"]


def test_a_reset_upstream_is_an_error_inside(box, tcp_server):
    def reset(client):
        client.recv(1)
        client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, bytes([1, 0, 0, 0, 0, 0, 0, 0]))

    tcp_server(port=5432, handler=reset)
    code = """if 1:
        import socket
        server = socket.create_connection(("db.example.com", 5432))
        server.send(b"x")
        server.recv(1)
    """
    assert "ConnectionResetError" in box.exec(PYTHON, "-Sc", code).stderr


def test_a_forward_falls_back_to_ipv6(box):
    code = """if 1:
        import socket
        server = socket.create_server(("::1", 18080), family=socket.AF_INET6)
        print(flush=True)
        client = server.accept()[0]
        client.sendall(client.makefile("rb").read())
    """
    box.popen(*box.exec_arguments(PYTHON, "-Sc", code)).stdout.readline()
    box.call("forward", "start", 18080, box.name, "-d").ok()
    with socket.create_connection(("127.0.0.1", 18080)) as client:
        client.sendall(b"hello")
        client.shutdown(socket.SHUT_WR)
        assert client.makefile("rb").read() == b"hello"


@pytest.mark.only_as("user")
def test_run_reaches_the_network_and_leaves_nothing_when_killed(ultari, origin):
    vm.set_kernel(ultari).ok()
    before = set(processes_of("vhost-user-fs-pci"))
    script = "curl -sSf -o /dev/null https://api.github.com/zen; echo $?; sleep infinity"
    network = policy(api=rule("api.github.com", **READ_ONLY))
    job = ultari.start("sh", "-c", script, policy=network, flags=VM)
    assert job.stdout.readline() == "0\n"
    assert origin.seen == ["GET api.github.com/zen"]
    assert set(processes_of("vhost-user-fs-pci")) > before
    [supervisor] = Path(f"/proc/{job.pid}/task/{job.pid}/children").read_text().split()
    os.kill(int(supervisor), signal.SIGKILL)
    assert job.wait(TIMEOUT) == 1
    wait_until(lambda: set(processes_of("vhost-user-fs-pci")) == before, "QEMU to end")


def test_a_kernel_that_does_not_fit_is_refused_with_the_remedy(ultari):
    old = bytearray(vm.kernel().read_bytes()[: 64 << 10])
    at = 0x200 + int.from_bytes(old[0x20E:0x210], "little")
    old[at : at + 9] = b"6.1.0-33 "
    (ultari.folder / "old").write_bytes(old)
    (ultari.folder / "text").write_text("no kernel")
    causes = {"old": "is Linux 6.1.0-33", "text": "not a Linux kernel", "absent": "No such file"}
    for name, cause in causes.items():
        vm.set_kernel(ultari, ultari.folder / name).ok()
        result = ultari.run("true", flags=VM)
        assert result.returncode and cause in result.stderr and "vm_kernel" in result.stderr
    assert "absolute path" in vm.set_kernel(ultari, "vmlinuz").stderr
