"""Captured connections, synthetic DNS, and the ways around them that must not work."""

import os
import socket
import subprocess
from pathlib import Path

import pytest

from floor import inside_fixture, kernel_fixture  # noqa: F401
from rig import layout, network
from rig.policies import ANY_BINARY, PYTHON, READ_ONLY, allow, policy, rule
from rig.product import wait_until

PORT = 7000


@pytest.fixture
def echo(tcp_server):
    return tcp_server(layout.PUBLIC, PORT)


@pytest.fixture
def client(inside, echo):
    """Like `inside`; ECHO and LITERAL are the allowed server, and DENIED is not allowed."""
    rules = policy(
        name=rule("echo.test", PORT, PYTHON, protocol="tcp"),
        literal=rule(layout.PUBLIC, PORT, PYTHON, tls="skip"),
    )
    prelude = (
        f"ECHO = socket.gethostbyname('echo.test'), {PORT}\n"
        f"DENIED = socket.gethostbyname('other.test'), {PORT}\n"
        f"LITERAL = '{layout.PUBLIC}', {PORT}\nif True:\n"
    )
    return lambda code, **options: inside(prelude + code, policy=rules, **options)


def test_every_style_of_connect_arrives_and_knows_its_peer(client, kernel):
    client(
        """
        import select
        for target in ECHO, LITERAL:
            (blocking := tcp()).connect(target)
            assert os.get_blocking(blocking.fileno())
            assert blocking.getpeername() == target and echoes(blocking)
            assert error(blocking.connect, DENIED) == "EISCONN"

        (eager := tcp()).setblocking(False)
        assert error(eager.connect, ECHO) == "EINPROGRESS"
        select.select([], [eager], [])
        assert error(eager.connect, ECHO) in (None, "EISCONN")
        eager.setblocking(True)
        assert echoes(eager)

        (six := tcp(socket.AF_INET6)).connect(mapped := ("::ffff:" + ECHO[0], ECHO[1], 0, 0))
        assert six.getpeername() == mapped and echoes(six)

        (bound := tcp()).bind(("127.0.0.2", 0))
        bound.setsockopt(socket.IPPROTO_TCP, 30, 1)  # TCP_FASTOPEN_CONNECT
        bound.connect(ECHO)
        assert echoes(bound)

        room, size = ctypes.create_string_buffer(b"-" * 8), ctypes.c_int(4)
        checked(libc.getpeername(bound.fileno(), room, ctypes.byref(size)))
        assert (room.raw[4:8], size.value) == (b"----", 16)
        """
    )


def test_real_clients_get_out_both_ways(ultari, origin, kernel):
    script = """
        curl -fsS https://site.test/proxied
        curl -fsS --noproxy '*' --tcp-fastopen https://site.test/captured
        node -e 'fetch("https://site.test/node")'
    """
    ultari.sh(script, policy=allow("site.test", binary=ANY_BINARY, **READ_ONLY)).ok()
    assert origin.seen == [f"GET site.test/{path}" for path in ("proxied", "captured", "node")]


def test_a_denied_connect_fails_at_once_and_is_logged(client, ultari, echo, resolver):
    client(
        """
        for blocking in True, False:
            (made := tcp()).setblocking(blocking)
            assert error(made.connect, DENIED) == "EACCES"
        assert error(tcp(socket.AF_INET6).connect, ("::ffff:" + DENIED[0], 1)) == "EACCES"
        assert error(tcp().connect, (ECHO[0], 1)) == "EACCES"
        """
    )
    assert f"DENIED {PYTHON}(" in ultari.logs(f"-> other.test:{PORT}")[0]
    assert (echo.connections, resolver.queries) == (0, [])


def test_bad_arguments_get_the_kernels_errors(inside, kernel):
    inside(
        """
        def connect(fd, name, size):
            return error(checked, libc.connect(fd, name, size))

        made = tcp()
        name = struct.pack("=H2s4s8x", socket.AF_INET, b"\\0\\1", bytes([127, 0, 0, 1]))
        assert connect(made.fileno(), None, 16) == "EFAULT"
        assert connect(made.fileno(), name, 3) == connect(made.fileno(), name, -1) == "EINVAL"
        assert connect(999, name, 16) == "EBADF"
        assert connect(os.open(".", 0), name, 16) == "ENOTSOCK"
        assert connect(made.fileno(), name, 16) == "ECONNREFUSED"
        assert error(made.getpeername) == "ENOTCONN"
        """
    )


def test_threads_each_get_their_own_connection_and_verdict(client, echo, kernel):
    client(
        """
        from concurrent.futures import ThreadPoolExecutor

        def attempt(number):
            with tcp() as made:
                return error(made.connect, ECHO if number % 2 else DENIED) or echoes(
                    made, b"%d" % number)

        with ThreadPoolExecutor(16) as pool:
            assert list(pool.map(attempt, range(200))) == ["EACCES", True] * 100
        """
    )
    assert echo.connections == 100


def test_a_fast_timer_does_not_starve_connect(client):
    client(
        """
        signal.signal(signal.SIGALRM, lambda *_: None)
        signal.siginterrupt(signal.SIGALRM, False)
        signal.setitimer(signal.ITIMER_REAL, 1e-4, 1e-4)
        for _ in range(20):
            (made := tcp()).connect(ECHO)
            assert echoes(made)
        signal.setitimer(signal.ITIMER_REAL, 0)
        """
    )


def test_callers_that_die_midway_leave_the_warden_working(client, kernel):
    client(
        """
        for round in range(40):
            if (child := os.fork()) == 0:
                while True:
                    error(tcp().connect, DENIED if round % 2 else ("127.0.0.1", 3128))
            time.sleep(round / 20000)
            os.kill(child, signal.SIGKILL)
            os.wait()
        (made := tcp()).connect(ECHO)
        assert echoes(made)
        """
    )


def warden_below(pid):
    for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split():
        is_first = Path(f"/proc/{child}/status").read_text().count(f"\t{child}\t1\n")
        if found := child if is_first else warden_below(child):
            return found
    return None


@pytest.mark.only_as("root")  # the warden is not dumpable
def test_the_warden_keeps_no_descriptor_of_finished_calls(ultari, echo, kernel):
    code = f"""if True:
        from socket import *
        (server := socket(AF_UNIX, SOCK_DGRAM)).bind("/tmp/log")
        socket(AF_UNIX).connect_ex("/tmp/log")
        print(flush=True), input()
        for _ in range(50):
            create_connection(("echo.test", {PORT})).getpeername()
            create_connection(("127.0.0.1", 3128))
            socket().connect_ex(("other.test", {PORT}))
            socket(AF_UNIX).connect_ex("/tmp/log")
            socket(AF_UNIX, SOCK_DGRAM).connect("/tmp/log")
            socket(AF_UNIX, SOCK_DGRAM).sendto(b"x", "/tmp/log"), server.recv(1)
        print(flush=True), input()
    """
    allowed = policy(name=rule("echo.test", PORT, PYTHON, protocol="tcp"))
    process = ultari.start(PYTHON, "-c", code, policy=allowed, stdin=subprocess.PIPE)
    assert process.stdout.readline()
    descriptors = f"/proc/{warden_below(process.pid)}/fd"
    before = len(os.listdir(descriptors))
    print(file=process.stdin, flush=True)
    assert process.stdout.readline()
    wait_until(lambda: len(os.listdir(descriptors)) <= before, "the descriptors to close")


def test_a_connect_that_must_wait_holds_up_no_other(client, kernel):
    client(
        """
        server = listener(unix(), "/tmp/full", backlog=0)
        (first := unix()).connect("/tmp/full")
        waiting = threading.Thread(target=(second := unix()).connect, args=["/tmp/full"])
        waiting.start()
        (made := tcp()).connect(ECHO)
        assert echoes(made) and waiting.is_alive()

        (eager := unix()).setblocking(False)
        assert error(eager.connect, "/tmp/full") == "EAGAIN"
        server.accept(), waiting.join()
        assert second.getpeername() == "/tmp/full"
        """
    )


def test_loopback_stays_inside(inside, tcp_server, kernel):
    hosts = tcp_server("127.0.0.1")
    inside(
        """
        assert error(tcp().connect, ("127.0.0.1", int(sys.argv[1]))) == "ECONNREFUSED"
        for family, address in (socket.AF_INET, "127.0.0.1"), (socket.AF_INET6, "::1"):
            server = listener(tcp(family), (address, 0))
            (made := tcp(family)).connect(server.getsockname())
            assert made.getpeername() == server.getsockname()
            assert server.accept()[1] == made.getsockname()
        server = listener(udp(), ("127.0.0.1", 0))
        udp().sendto(b"inside", server.getsockname())
        assert server.recv(9) == b"inside"
        """,
        hosts.port,
    )
    assert hosts.connections == 0


def test_fast_open_is_no_way_around_connect(client, echo):
    client(
        """
        for target in ECHO, ("127.0.0.1", 3128):
            assert error(tcp().sendto, b"x", socket.MSG_FASTOPEN, target) == "EOPNOTSUPP"
            assert error(tcp().sendmsg, [b"x"], [], socket.MSG_FASTOPEN, target) == "EOPNOTSUPP"
        assert error(checked, libc.sendmmsg(-1, None, 1, socket.MSG_FASTOPEN)) == "EOPNOTSUPP"
        """
    )
    assert echo.connections == 0


def test_udp_reaches_neither_a_test_host_nor_the_hosts_loopback(client, ultari, kernel):
    far = network.bind(layout.PUBLIC, PORT, socket.SOCK_DGRAM)
    near = network.bind("127.0.0.1", PORT, socket.SOCK_DGRAM)
    with far, near:
        client(
            """
            for target in ECHO, LITERAL:
                assert error(udp().sendto, b"x", target) == "ENETUNREACH"
                assert error(udp().sendmsg, [b"x"], [], 0, target) == "ENETUNREACH"
                assert error(udp().connect, target) == "ENETUNREACH"
            udp().sendto(b"x", ("127.0.0.1", ECHO[1]))
            """
        )
        for mock in far, near:
            with pytest.raises(BlockingIOError):
                mock.recv(1, socket.MSG_DONTWAIT)
    assert "UDP does not leave the fence" in ultari.logs(f"-> echo.test:{PORT}")[0]


@pytest.mark.drivers
def test_lookups_are_stable_local_and_quiet(inside, ultari, resolver):
    inside(
        """
        import ipaddress
        first = {entry[4][0] for entry in socket.getaddrinfo("One.Test.", 443)}
        assert first == {socket.gethostbyname("one.test")} != {socket.gethostbyname("two.test")}
        assert ipaddress.ip_address(first.pop()) in ipaddress.ip_network("198.18.0.0/15")
        assert socket.getaddrinfo("three.test", 443, flags=socket.AI_ADDRCONFIG)
        assert socket.gethostbyname("app.localhost") == "127.0.0.1"

        def ask(query):
            (made := udp()).sendto(query, ("127.0.0.1", 53))
            reply = made.recv(512)
            return reply[3] & 15, reply[7]  # the code, and the number of answers

        assert ask(dns_query(b"one.test", kind=28)) == ask(dns_query(b"one.test", 16)) == (0, 0)
        assert ask(dns_query(b"one.test\\0.evil")) == ask(dns_query(b"a b.test")) == (3, 0)
        assert ask(dns_query(b"one.test")[:-3]) == (1, 0)
        """
    )
    assert resolver.queries == []
    assert not ultari.logs("DENIED")


def test_dns_over_tcp_in_any_pieces(inside):
    inside(
        """
        names = "a.test", "b.test"
        queries = [dns_query(name.encode()) for name in names]
        stream = b"".join(struct.pack("!H", len(query)) + query for query in queries)
        idle = [socket.create_connection(("127.0.0.1", 53)) for _ in range(300)]
        for piece in 1, len(stream):
            made = socket.create_connection(("127.0.0.1", 53))
            made.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            for at in range(0, len(stream), piece):
                made.send(stream[at : at + piece])
            replies = made.makefile("rb")
            for name in names:
                reply = replies.read(int.from_bytes(replies.read(2), "big"))
                assert socket.inet_ntoa(reply[-4:]) == socket.gethostbyname(name)
        made.send(b"\\xff\\xff")
        assert made.recv(1) == b""
        """
    )
