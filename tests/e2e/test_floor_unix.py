"""Unix sockets: the host's are unreachable, even in a shared folder; the sandbox's own work."""

import socket
import threading
from contextlib import ExitStack

import pytest

from floor import inside_fixture, kernel_fixture  # noqa: F401
from rig.policies import files
from rig.product import TIMEOUT

pytestmark = pytest.mark.usefixtures("kernel")


@pytest.fixture
def hosts(ultari, monkeypatch):
    """hosts(name, kind) binds a socket outside the fence, in the shared folder."""
    monkeypatch.chdir(ultari.work)
    with ExitStack() as sockets:

        def bind(name, kind=socket.SOCK_STREAM):
            made = sockets.enter_context(socket.socket(socket.AF_UNIX, kind))
            made.bind(name)
            if kind != socket.SOCK_DGRAM:
                made.listen(1000)
            made.setblocking(False)
            return made

        yield bind


def untouched(made):
    try:
        made.recv(1) if made.type == socket.SOCK_DGRAM else made.accept()
    except BlockingIOError:
        return True
    return False


def test_the_hosts_streams_are_unreachable_by_any_name(inside, ultari, hosts):
    servers = hosts("stream"), hosts("packets", socket.SOCK_SEQPACKET), hosts("\0floor-test")
    inside(
        """
        assert error(unix().connect, "stream") == "EACCES"
        assert error(unix(socket.SOCK_SEQPACKET).connect, "packets") == "EACCES"
        assert error(unix().connect, "\\0floor-test") == "ECONNREFUSED"

        os.symlink(os.path.abspath("stream"), "/tmp/link")
        os.link("stream", "hard")
        own = listener(unix(), "own")
        os.rename("stream", "own")
        os.symlink("own", "stream")
        for name in "/tmp/link", "hard", "own", f"/proc/self/fd/{os.open('hard', os.O_PATH)}":
            assert error(unix().connect, name) == "EACCES", name
        """
    )
    assert all(map(untouched, servers))
    assert "belongs to the host" in ultari.logs("-> stream")[0]


def test_the_hosts_datagram_sockets_are_unreachable_by_any_call(inside, hosts):
    server = hosts("datagrams", socket.SOCK_DGRAM)
    inside(
        """
        for kind in socket.SOCK_DGRAM, socket.SOCK_RAW:
            assert error(unix(kind).connect, "datagrams") == "EACCES"
            assert error(unix(kind).sendto, b"x", "datagrams") == "EACCES"
            assert error(unix(kind).sendmsg, [b"x"], [], 0, "datagrams") in ("EACCES", "EPIPE")
            for made in (pair := socket.socketpair(socket.AF_UNIX, kind)):
                error(made.sendto, b"x", "datagrams")
                error(made.sendmsg, [b"x"], [], 0, "datagrams")

        own = listener(unix(socket.SOCK_DGRAM), "/tmp/own")
        (connected := unix(socket.SOCK_DGRAM)).connect("/tmp/own")
        assert error(connected.sendto, b"x", "datagrams") == "EACCES"
        error(connected.sendmsg, [b"x"], [], 0, "datagrams")
        """
    )
    assert untouched(server)


def test_swapping_the_name_under_a_connect_reaches_nothing(inside, hosts):
    server = hosts("host")
    inside(
        """
        own = listener(unix(), "mine", backlog=1000)
        name = ctypes.create_string_buffer(struct.pack("H", socket.AF_UNIX) + b"link")
        os.symlink("mine", "link")

        def swap():
            while True:
                for target in b"host", b"mine":
                    os.symlink(target, "next")
                    os.rename("next", "link")
                    ctypes.memmove(ctypes.addressof(name) + 2, target, 4)
                    time.sleep(0)
                ctypes.memmove(ctypes.addressof(name) + 2, b"link", 4)

        threading.Thread(target=swap, daemon=True).start()
        results = set()
        for _ in range(500):
            with unix() as made:
                results.add(libc.connect(made.fileno(), name, 6))
        assert 0 in results
        """
    )
    assert untouched(server)


def test_a_socket_listed_by_exact_path_is_granted_alone(inside, ultari, hosts):
    (ultari.folder / "run").mkdir()
    agent, other = hosts("../run/agent"), hosts("../run/other")
    code = """
        unix().connect("../run/agent")
        assert error(unix().connect, "../run/other") == "EACCES"
    """
    inside(code, policy=files([ultari.folder / "run"], [ultari.folder / "run/agent"]))
    assert not untouched(agent) and untouched(other)


def test_a_socket_that_the_host_passes_in_cannot_be_aimed_anew(inside, ultari, hosts, tcp_server):
    agent, database = hosts("agent"), tcp_server("127.0.0.1")
    agent.settimeout(TIMEOUT)

    def hand_over():
        with agent.accept()[0] as client, socket.socket() as given:
            socket.send_fds(client, [b"."], [given.fileno()])

    threading.Thread(target=hand_over, daemon=True).start()
    code = """
        (agent := unix()).connect("agent")
        given = socket.socket(fileno=socket.recv_fds(agent, 1, 1)[1][0])
        assert error(given.connect, ("127.0.0.1", int(sys.argv[1]))) == "EACCES"
    """
    inside(code, database.port, policy=files(read_write=[ultari.work / "agent"]))
    assert database.connections == 0


def test_a_socket_that_the_host_passes_in_reaches_no_abstract_name(inside, ultari, hosts):
    agent, server = hosts("agent"), hosts("\0floor-test", socket.SOCK_DGRAM)
    agent.settimeout(TIMEOUT)

    def hand_over():
        with agent.accept()[0] as client, socket.socket(server.family, server.type) as given:
            socket.send_fds(client, [b"."], [given.fileno()])

    threading.Thread(target=hand_over, daemon=True).start()
    code = """
        (agent := unix()).connect("agent")
        given = socket.socket(fileno=socket.recv_fds(agent, 1, 1)[1][0])
        assert error(given.sendto, b"x", "\\0floor-test")
        if syscall(444, 0, 0, 1) >= 9:  # Landlock's version
            assert error(given.sendmsg, [b"x"], [], 0, "\\0floor-test") == "EPERM"
    """
    inside(code, policy=files(read_write=[ultari.work / "agent"]))
    assert untouched(server)


def test_streams_bound_inside_work_wherever_they_are(inside):
    inside(
        """
        os.mkdir("below")
        many = [listener(unix(), f"/tmp/{number}") for number in range(300)]
        for server in many * 2:
            unix().connect(server.getsockname())

        for name in "/tmp/private", "shared", "below/../shared too", "\\0abstract":
            server = listener(unix(), name)
            (made := unix()).connect(name)
            accepted, _ = server.accept()
            socket.send_fds(made, [b"x"], [0])
            assert len(socket.recv_fds(accepted, 1, 1)[1]) == 1
            credentials = accepted.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
            assert struct.unpack("3i", credentials)[1:] == (os.getuid(), os.getgid())

        server = listener(unix(), "below/deep")
        unix().connect(f"/proc/self/fd/{os.open('below', os.O_PATH)}/deep")
        os.chdir("below")
        unix().connect("deep")

        server.close()
        assert error(unix().connect, "deep") == error(unix().connect, ".") == "ECONNREFUSED"
        assert error(unix().connect, "missing") == "ENOENT"
        """
    )


def test_the_warden_connects_for_the_caller_only_before_landlock_9(inside, kernel):
    code = """
        server = listener(unix(), "/tmp/server")
        unix().connect("/tmp/server")
        credentials = server.accept()[0].getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
        print(syscall(444, 0, 0, 1), os.getpid(), struct.unpack("3i", credentials)[0])
    """
    abi, caller, peer = map(int, inside(code).split())
    assert peer == (caller if abi >= 9 else 1)
    assert kernel == "this" or abi == 3


def test_datagrams_bound_inside_go_both_ways(inside):
    inside(
        """
        DATAGRAM = socket.SOCK_DGRAM
        server = listener(unix(DATAGRAM), "shared")
        assert not server.get_inheritable()
        for name in "/tmp/client", "\\0client":
            client = listener(unix(DATAGRAM), name)
            client.sendto(b"question", "shared")
            data, sender = server.recvfrom(99)
            server.sendto(data.upper(), sender)
            assert client.recv(99) == b"QUESTION"

            client.connect("shared")
            assert not client.get_inheritable()
            socket.send_fds(client, [b"again"], [0])
            data, fds, _, sender = socket.recv_fds(server, 99, 1)
            server.sendto(data * len(fds), sender)
            assert client.recv(99) == b"again"

        left, right = socket.socketpair(socket.AF_UNIX, DATAGRAM)
        left.send(b"one"), left.sendmsg([b"two"])
        assert (right.recv(9), right.recv(9)) == (b"one", b"two")
        """
    )


def test_a_slow_reader_loses_no_datagram(inside):
    inside(
        """
        server = listener(unix(socket.SOCK_DGRAM), "/tmp/log")
        lines = [b"%d" % number for number in range(600)] + [b"", b"x" * 100000]

        def write():
            with unix(socket.SOCK_DGRAM) as client:
                for line in lines[:30]:
                    client.sendto(line, "/tmp/log")
                client.connect("/tmp/log")
                for line in lines[30:]:
                    client.send(line)

        threading.Thread(target=write).start()
        time.sleep(0.02)
        assert [server.recv(200000) for _ in lines] == lines
        """
    )


def test_what_the_warden_does_for_a_caller_fails_as_it_would_in_the_kernel(inside):
    inside(
        """
        DATAGRAM = socket.SOCK_DGRAM
        server = listener(unix(DATAGRAM), "/tmp/log")
        open("/tmp/file", "w").close()
        listener(unix(DATAGRAM), "/tmp/stale").close()
        for name, expected in [
            ("/tmp/absent", "ENOENT"),
            ("/tmp/file", "ECONNREFUSED"),
            ("/tmp/stale", "ECONNREFUSED"),
            ("\\0nobody", "ECONNREFUSED"),
        ]:
            assert error(unix().connect, name) == error(unix(DATAGRAM).connect, name) == expected
            assert error(unix(DATAGRAM).sendto, b"x", name) == expected, name
        assert error(unix(DATAGRAM).sendto, bytes(16 << 20), "/tmp/log") == "EMSGSIZE"
        nameless, made = struct.pack("H", socket.AF_UNIX), unix()
        assert error(checked, libc.connect(made.fileno(), nameless, 2)) == "EINVAL"

        full = listener(unix(), "/tmp/full", backlog=0)
        (first := unix()).connect("/tmp/full")
        made.setsockopt(socket.SOL_SOCKET, socket.SO_SNDTIMEO, struct.pack("qq", 0, 10000))
        address = nameless + b"/tmp/full"
        assert error(checked, libc.connect(made.fileno(), address, len(address))) == "EAGAIN"
        """
    )
