"""The system calls that the floor closes, and the everyday ones that it leaves open."""

import platform
import re
import stat
import subprocess
from functools import cache

import pytest

from floor import inside_fixture, kernel_fixture  # noqa: F401
from rig import layout, sanitized
from rig.policies import files, program

CLONE_NEWUSER = 0x10000000


@cache
def numbers():
    macros = subprocess.check_output(
        ["gcc", "-dM", "-E", "-"], input=b"#include <sys/syscall.h>", env=layout.ENVIRONMENT
    )
    found = re.findall(r"#define __NR(?:3264)?_(\w+) (\d+)", macros.decode())
    return {name: int(number) for name, number in found} | {"fchmodat2": 452}


@pytest.fixture
def calls(inside):
    """Like `inside`, with call(name, *arguments), which gives the errno's name or None."""
    prelude = f"call = lambda name, *words: error(syscall, {numbers()}[name], *words)\nif True:\n"
    return lambda code, **options: inside(prelude + code, **options)


def test_closed_calls_are_refused_and_never_kill(calls):
    # With these arguments the kernel itself would do nothing, and mostly give another error.
    calls(
        """
        for name in '''ptrace process_vm_readv process_vm_writev process_madvise pidfd_getfd mount
                umount2 pivot_root chroot open_tree move_mount fsopen fsconfig fsmount fspick
                mount_setattr open_by_handle_at setns bpf perf_event_open userfaultfd
                fanotify_init add_key request_key keyctl'''.split():
            assert call(name, -1, -1, -1, -1, -1, -1) == "EPERM", name
        for name in '''memfd_create memfd_secret io_uring_setup io_uring_enter io_uring_register
                clone3 openat2'''.split():
            assert call(name, -1, -1, -1, -1, -1, -1) == "ENOSYS", name
        """
    )


@pytest.mark.skipif(platform.machine() != "x86_64", reason="these entries are x86's")
def test_the_32_bit_entries_are_closed(inside):
    inside(
        """
        import errno, mmap
        assert error(syscall, 0x40000000 | 39) == "ENOSYS"  # getpid on x32
        page = mmap.mmap(-1, 4096, prot=7)
        page.write(bytes.fromhex("b814000000" "cd80" "c3"))  # mov eax, getpid; int 0x80; ret
        getpid = ctypes.CFUNCTYPE(ctypes.c_int)(ctypes.addressof(ctypes.c_char.from_buffer(page)))
        if os.fork() == 0:
            os._exit(getpid() != -errno.ENOSYS)
        # A kernel built without that entry faults instead.
        assert os.waitstatus_to_exitcode(os.wait()[1]) in (0, -signal.SIGSEGV)
        """
    )


def test_terminal_input_cannot_be_injected(calls):
    calls(
        """
        import termios
        _, terminal = os.openpty()
        for request in termios.TIOCSTI, termios.TIOCLINUX, 1 << 32 | termios.TIOCSTI:
            assert call("ioctl", -1, request, 0) == "EPERM"
        assert termios.tcgetattr(terminal)
        """
    )


def test_no_btrfs_subvolume_can_be_made(ultari):
    errors = ultari.python("""
        import errno, fcntl, os
        for request in (0x50009401, 0x5000940E, 0x50009417, 0x50009418):
            try:
                fcntl.ioctl(os.open("/tmp", os.O_RDONLY), request, 0)
            except OSError as error:
                print(errno.errorcode[error.errno])
    """)
    assert errors.ok().split() == ["EPERM"] * 4


def test_only_unix_route_netlink_tcp_and_udp_sockets_exist(inside):
    inside(
        """
        from socket import *
        from probe import error
        for family in AF_PACKET, AF_VSOCK, AF_ALG, AF_TIPC, AF_RDS, AF_CAN:
            assert error(socket, family, SOCK_DGRAM) == "EAFNOSUPPORT", family
        for made in ((AF_NETLINK, SOCK_RAW, 4), (AF_INET, SOCK_STREAM, 262),
                     (AF_INET, SOCK_DGRAM, IPPROTO_ICMP), (AF_INET6, SOCK_SEQPACKET, 0)):
            assert error(socket, *made) == "EPROTONOSUPPORT", made
        assert error(socketpair, AF_TIPC) == "EAFNOSUPPORT"
        socket(AF_NETLINK, SOCK_RAW, NETLINK_ROUTE).connect((0, 0))
        assert (1, "lo") in if_nameindex()
        """
    )


def test_the_warden_cannot_be_signalled_limited_or_read(calls, kernel):
    calls(
        f"""
        import resource
        assert error(os.kill, 1, 0) == "EPERM"
        assert call("tkill", 1, 0) == call("tgkill", 1, 1, 0) == call("pidfd_open", 1, 0) == "EPERM"
        assert error(resource.prlimit, 1, resource.RLIMIT_CORE, (0, 0)) == "EPERM"
        assert error(os.setpriority, os.PRIO_PROCESS, 1, 19) == "EPERM"
        assert error(os.setpriority, os.PRIO_USER, 0, 19) == "EPERM"
        assert error(os.sched_setaffinity, 1, os.sched_getaffinity(0)) == "EPERM"
        assert error(open, "/proc/1/mem", "rb") and error(os.readlink, "/proc/1/fd/3")
        # Landlock alone would refuse those two. This shows that the warden is not dumpable.
        assert os.stat("/proc/1/mem").st_uid != os.stat("/proc/self/mem").st_uid
        # Before Landlock 6 nothing refuses this way, but PID 1 takes no harm. It would
        # stop only because the imitation of an older kernel traces it.
        for number in signal.valid_signals() - {{signal.SIGSTOP, *{sanitized.caught_signals()}}}:
            error(signal.pidfd_send_signal, os.open("/proc/1", os.O_RDONLY), number)
        tcp().connect((server := listener(tcp(), ("127.0.0.1", 0))).getsockname())
        assert os.nice(1) > 0
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        """
    )


def test_a_child_cannot_be_rewritten_through_proc(inside):
    inside(
        """
        child = subprocess.Popen(["cat"], stdin=subprocess.PIPE)
        assert error(open, f"/proc/{child.pid}/mem", "r+b") in ("EACCES", "EROFS")
        child.communicate()
        """
    )


def test_set_id_modes_are_refused_except_on_folders(calls, ultari):
    calls(
        """
        fd = os.open("file", os.O_CREAT | os.O_WRONLY, 0o755)
        for mode in 0o4755, 0o2755:
            assert error(os.chmod, "file", mode) == error(os.fchmod, fd, mode) == "EPERM"
            assert call("fchmodat", -100, b"file", mode) == "EPERM"
            assert call("fchmodat2", -100, b"file", mode, 0) == "EPERM"
            assert error(os.open, "new", os.O_CREAT, mode) == "EPERM"
            assert error(os.open, ".", os.O_TMPFILE | os.O_WRONLY, mode) == "EPERM"
            assert error(os.mknod, "new", 0o100000 | mode) == "EPERM"
            assert call("openat", -100, b".", os.O_DIRECTORY, mode) is None
        os.chmod("file", 0o1700)

        os.mkdir("folder"), os.symlink("file", "link")
        assert error(os.chmod, "link", 0o2755) == "EPERM"
        assert error(os.chmod, "missing", 0o2755) == error(os.chmod, "", 0o2755) == "ENOENT"
        assert error(os.chmod, "x" * 5000, 0o2755) == "ENAMETOOLONG"
        assert call("fchmodat", -100, 1, 0o2755) == "EFAULT"
        assert call("fchmodat", 999, b"folder", 0o2755) == call("fchmod", 999, 0o2755) == "EBADF"
        assert error(os.chmod, "/usr", 0o2755) == "EROFS"
        folder = os.open("folder", os.O_RDONLY)
        for number, name in enumerate(["folder", folder, f"/proc/self/fd/{folder}"]):
            os.chmod(name, 0o2770 + number)
            assert os.stat("folder").st_mode & 0o7777 == 0o2770 + number
        os.chmod(".", 0o2700, dir_fd=folder)
        assert os.stat("folder").st_mode & 0o7777 == 0o2700
        """
    )
    assert stat.S_IMODE((ultari.work / "file").stat().st_mode) == 0o1700
    assert not (ultari.work / "new").exists()


def test_a_refused_namespace_is_logged_with_advice_but_not_as_a_flood(calls, ultari):
    calls(
        f"""
        assert call("clone", {CLONE_NEWUSER} | signal.SIGCHLD, 0, 0, 0, 0) == "EPERM"
        for _ in range(500):
            assert call("unshare", {CLONE_NEWUSER}) == "EPERM"
        assert call("unshare", 0x200) is None  # CLONE_FS is no namespace
        """
    )
    findings = ultari.logs("[type:namespace-refused]")
    assert "turn off this program's own sandbox" in findings[0]
    assert len(findings) < 100


def test_a_program_can_add_its_own_sandbox_but_not_its_own_mediator(calls):
    calls(
        f"""
        def program(*steps):
            code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *s) for s in steps))
            return code, struct.pack("HP", len(steps), ctypes.addressof(code))

        code, deny_chdir = program(
            (0x20, 0, 0, 0), (0x15, 0, 1, {numbers()["chdir"]}),
            (0x06, 0, 0, 0x50000 | 30), (0x06, 0, 0, 0x7FFF0000))
        assert call("seccomp", 1, 8, deny_chdir) == "EBUSY"  # with a new listener
        assert call("seccomp", 1, 0, deny_chdir) is None
        assert error(os.chdir, "/tmp") == "EROFS"

        ruleset = syscall({numbers()["landlock_create_ruleset"]}, struct.pack("Q", 1 << 8), 8, 0)
        assert call("landlock_restrict_self", ruleset, 0) is None
        assert error(open, "new", "w") == "EACCES"
        tcp().connect((server := listener(tcp(), ("127.0.0.1", 0))).getsockname())
        """
    )


def test_python_threads_children_semaphores_and_shared_memory(inside, kernel):
    inside(
        """
        import asyncio, concurrent.futures as futures, multiprocessing as mp
        from multiprocessing import shared_memory

        with mp.Pool(2) as pool, futures.ThreadPoolExecutor(4) as threads:
            assert pool.map(abs, [-1, -2]) == list(threads.map(abs, [-1, -2])) == [1, 2]
        with mp.Manager() as manager:
            assert manager.list([1])[0] == 1
        memory = shared_memory.SharedMemory(create=True, size=8)
        child = mp.Process(target=lambda: struct.pack_into("B", memory.buf, 0, 42))
        child.start(), child.join()
        assert memory.buf[0] == 42
        semaphore = mp.Semaphore(0)
        mp.Process(target=semaphore.release).start()
        assert semaphore.acquire()
        memory.unlink()

        async def end_a_group():
            child = await asyncio.create_subprocess_exec("sleep", "60", start_new_session=True)
            os.killpg(child.pid, signal.SIGTERM)
            return await child.wait()
        assert asyncio.run(end_a_group()) == -signal.SIGTERM
        """
    )


@pytest.mark.parametrize("runtime", ["node", pytest.param("bun", marks=pytest.mark.slow)])
def test_javascript_workers_children_and_unix_sockets(ultari, kernel, runtime):
    script = """
        const net = require("net"), {Worker} = require("worker_threads");
        const flag = new Int32Array(new SharedArrayBuffer(4));
        const raise = `const flag = require("worker_threads").workerData;
            Atomics.store(flag, 0, 1); Atomics.notify(flag, 0); console.log("worker")`;
        new Worker(raise, {eval: true, workerData: flag});
        const poll = setInterval(() => Atomics.load(flag, 0) && clearInterval(poll), 5);
        console.log(require("child_process").execSync("echo child").toString().trim());
        const server = net.createServer(c => c.end("socket")).listen("/tmp/node.sock", () =>
            net.connect("/tmp/node.sock").on("data", d => server.close(console.log(`${d}`))));
    """
    result = ultari.run(program(runtime), "-e", script, policy=files([layout.CLIENTS]))
    assert sorted(result.ok().split()) == ["child", "socket", "worker"]


@pytest.mark.slow
def test_java_threads_children_and_sockets(ultari):
    (ultari.work / "Main.java").write_text(
        """
        import java.net.*;
        import java.nio.channels.*;
        public class Main {
            public static void main(String[] arguments) throws Exception {
                var server = new ServerSocket(0);
                Thread thread = new Thread(() -> {
                    try { server.accept().getOutputStream().write(7); } catch (Exception e) {}
                });
                thread.start();
                int read = new Socket("localhost", server.getLocalPort()).getInputStream().read();
                var address = UnixDomainSocketAddress.of("/tmp/java.sock");
                var local = ServerSocketChannel.open(StandardProtocolFamily.UNIX).bind(address);
                SocketChannel.open(address);
                local.accept();
                var shared = new java.io.RandomAccessFile("/dev/shm/java", "rw");
                shared.getChannel().map(FileChannel.MapMode.READ_WRITE, 0, 1).put((byte) read);
                read = shared.read();
                System.out.print(read + new ProcessBuilder("sh", "-c", "exit 3").start().waitFor());
            }
        }
        """
    )
    assert ultari.run("java", "-XX:TieredStopAtLevel=1", "Main.java").ok() == "10"
