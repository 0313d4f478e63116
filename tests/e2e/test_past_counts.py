"""The limits of docs/limits.md on how many of a thing there may be: the last works, and the next
is refused."""

import os
import select

import pytest

from floor import kernel_fixture  # noqa: F401
from rig import keys
from rig.advisor import ADVISOR, Agent, Reviewer, configure, proposal
from rig.bodies import HOST, poster
from rig.gateway import Gateway, stopped
from rig.policies import PYTHON, allow, policy
from rig.product import TIMEOUT, wait_until

pytestmark = [pytest.mark.only_as("user"), pytest.mark.slow]

HOOK = "return { on_proposal = function() end }"
MANY_FILES = """if True:
    import _thread, errno, os, resource, select, signal, socket, sys, time
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
"""


def assert_refused(answer, cause):
    assert answer[0] in (400, 409, 413) and cause in str(answer[1]), answer


def test_providers(ultari):
    def create(name, **fields):
        body = {"name": name, "type": "acme", "credentials": {"KEY": "value"}} | fields
        return gateway.curl("POST", "/v1/providers", body)

    gateway = Gateway(ultari)
    keys.provide(ultari)
    config = {f"c{n}": "v" for n in range(64)}
    assert create("full", config=config, credentials={"KEY": "k" * 65536})[0] < 300
    assert_refused(create("a", config=config | {"more": "v"}), "64 config entries")
    assert_refused(create("a", credentials={"KEY": "k" * 65537}), "64 KiB")
    assert_refused(create("a", credentials={f"K{n}": "v" for n in range(33)}), "32 credentials")
    assert ultari.call("provider", "list", "--names").ok().split() == ["acme", "full"]
    assert all(create(f"p{n}")[0] < 300 for n in range(33))
    flags = [f"--provider=p{n}" for n in range(33)]
    assert "at most 32 providers" in ultari.run("true", flags=flags).stderr


def test_a_profiles_files(ultari):
    def lint(*sizes):
        files = [{"path": f"f{n}", "content": "x" * size} for n, size in enumerate(sizes)]
        file = ultari.policy_file(keys.profile() | {"files": files})
        return ultari.call("profile", "lint", "-f", file)

    lint(*[65536] * 4).ok()
    for result in (lint(65537), lint(*[65536] * 4, 1)):
        assert result.returncode == 1 and "64 KiB, and all 256" in result.stdout + result.stderr


@pytest.mark.costly
def test_hooks_and_a_backup_of_them(ultari):
    def add(number, size=0):
        return gateway.curl("PUT", f"/v1/hooks/h{number}", {"source": HOOK.ljust(size)})

    gateway, backup = Gateway(ultari), ultari.folder / "backup.json"
    gateway.pid()
    assert {add(number)[0] for number in range(64)} <= {200, 201}
    assert_refused(add(64), "64 hooks")
    assert_refused(add(0, (1 << 20) + 1), "1 MiB")
    assert {add(number, 1 << 20)[0] for number in range(15)} == {200}
    result = ultari.call("backup", backup)
    assert result.returncode == 1 and "15 MiB" in result.stderr and not backup.exists()


def test_a_transfer_names_what_is_too_deep(ultari):
    deepest = ultari.work.joinpath(*"d" * 257)
    deepest.mkdir(parents=True)
    (deepest.parent / "last").write_text("arrives")
    ultari.create().ok()
    result = ultari.call("sandbox", "upload", ultari.name, "d")
    assert result.returncode == 1 and "more than 256 folders deep" in result.stderr
    assert os.listdir(ultari.files().joinpath(*"d" * 256)) == ["last"]


def test_names_past_the_range_fail_and_are_logged(ultari, inside, origin):
    configure(ultari, dns_address_range="11.0.0.0/22")
    box = inside(allow(HOST, binary=PYTHON))
    first = box.resolve(HOST)
    box.evaluate("[load('socket').gethostbyname(f'n{n}.test') for n in range(1021)]")
    with pytest.raises(OSError):
        box.resolve("late.test")
    assert box.resolve(HOST) == first
    assert box.https(HOST, entry="captured").request().status == 200
    wait_until(lambda: box.logs("late.test"), "the log line")


def test_dns_clients_and_logged_refusals(ultari):
    code = f"""{MANY_FILES}
    clients = [socket.create_connection(("127.0.0.1", 53)) for _ in range(257)]
    assert clients[0].recv(1) == b"" and not select.select(clients[1:], [], [], 0)[0]
    while not os.path.exists("stop"):
        for _ in range(30):
            socket.socket(type=socket.SOCK_DGRAM).connect_ex(("192.88.99.10", 53))
        time.sleep(0.1)"""
    run = ultari.start(PYTHON, "-c", code)
    wait_until(lambda: "more not logged)" in ultari.call("logs", ultari.name).stdout, pause=0.2)
    (ultari.work / "stop").touch()
    assert run.wait(TIMEOUT) == 0


@pytest.mark.costly
def test_connections_that_wait_for_the_supervisor(ultari):
    code = f"""{MANY_FILES}
    results = []
    open("ready", "w").close()
    while not os.path.exists("stopped"):
        time.sleep(0.01)
    _thread.stack_size(64 << 10)
    for _ in range(4097):
        dial = lambda: results.append(socket.socket().connect_ex(("192.88.99.10", 80)))
        _thread.start_new_thread(dial, ())
    while not results:
        time.sleep(0.01)
    open("refused", "w").close()
    while len(results) < 4097:
        time.sleep(0.01)
    print(errno.errorcode[results[0]], set(results[1:]) - {{errno.ENOBUFS}} == {{errno.EACCES}})"""
    run = ultari.start(PYTHON, "-c", code)
    wait_until((ultari.work / "ready").exists)
    with stopped(ultari.sandbox()["pid"]):
        (ultari.work / "stopped").touch()
        wait_until((ultari.work / "refused").exists)
    assert run.communicate(timeout=3 * TIMEOUT)[0] == "ENOBUFS True\n"


@pytest.mark.parametrize("kernel", ["older"], indirect=True)
def test_connected_unix_datagram_sockets(ultari, kernel):
    code = f"""{MANY_FILES}
    server, *clients = [socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) for _ in range(1026)]
    server.bind("/tmp/log")
    assert [each.connect_ex("/tmp/log") for each in clients] == [0] * 1024 + [errno.ENOBUFS]
    clients[0].close()
    while clients[-1].connect_ex("/tmp/log"):
        time.sleep(0.01)
    clients[-1].send(b"again")
    print(server.recv(10))"""
    assert ultari.run(PYTHON, "-c", code).ok() == "b'again'\n"


def test_calls_that_wait_for_a_verdict(ultari):
    code = f"""{MANY_FILES}
    calls = {{}}
    with select.epoll() as answers:
        for _ in range(1025):
            call = socket.create_connection(("127.0.0.1", 3128))
            call.sendall(b"CONNECT {HOST}:443 HTTP/1.1\\r\\n\\r\\n")
            calls[call.fileno()] = call
            answers.register(call, select.EPOLLIN)
        print([calls[fd].recv(12) for fd, _ in answers.poll()])"""
    configure(ultari, hold_denials=True, hold_denials_seconds=300)
    assert ultari.run(PYTHON, "-c", code).ok() == "[b'HTTP/1.1 403']\n"


def test_a_servers_head(inside, origin):
    origin.serve("/long", "", headers={"Big": "x" * 66000})
    origin.serve("/many", "", headers={f"F{n}": 1 for n in range(257)})
    box = inside(allow(HOST, binary=PYTHON, protocol="rest", access="read-only"))
    for path in ("/long", "/many"):
        assert poster(box, path)(method="GET").status == 502


def deny_all(ultari, program, hosts):
    """A copy of bash is a binary of its own."""
    script = f"for host in {hosts}; do : <>/dev/tcp/$host/443; done 2>/dev/null; true"
    ultari.exec_sh(f"cp /bin/bash {program} && ./{program} -c '{script}'").ok()


def test_drafts_of_a_binary_and_of_a_sandbox(ultari):
    ultari.create(policy=policy()).ok()
    reviewer = Reviewer(ultari)
    deny_all(ultari, "first", "a.d{0..128}.test")
    ultari.await_logs("CONFIG:DROPPED")
    assert len(reviewer.chunks()) == 128
    for number in range(4):
        deny_all(ultari, f"more{number}", "a.d{1..100}.test")
    wait_until(lambda: len(reviewer.chunks()) == 512, "the queue to fill")
    ultari.call("sandbox", "stop", ultari.name).ok()
    assert len(reviewer.chunks()) == 512


def test_proposals_and_calls_that_need_the_gateway(ultari, inside):
    def rejections(*numbers):
        operations = [proposal(f"a.d{n}.test")["operations"][0] for n in numbers]
        return " ".join(agent.post({"operations": operations}).json["rejection_reasons"])

    configure(ultari, **{ADVISOR: True})
    agent = Agent(inside(policy()))
    for first in (0, 32):
        wait_until(lambda first=first: not rejections(*range(first, first + 32)), "room")
    assert "too many" in wait_until(lambda: "too fast" not in (said := rejections(64)) and said)
    assert len(Reviewer(ultari).chunks()) == 64

    calls = [agent.box.proxy("policy.local") for _ in range(129)]
    path = f"http://policy.local/v1/proposals/{Reviewer(ultari).await_chunk()['id']}"
    with stopped(Gateway(ultari).pid()):
        for call in calls:
            call.send_request("GET", path)
        select.select([call.socket for call in calls], [], [], TIMEOUT)
    assert sum(b"too_many_requests" in call.read_reply().body for call in calls) == 1


@pytest.mark.costly
def test_automatic_approvals(ultari):
    ultari.create(policy=policy(), flags=("--detach", "--approval-mode", "auto")).ok()
    reviewer = Reviewer(ultari)
    for number in range(5):
        deny_all(ultari, f"tool{number}", f"a.d{number}x{{1..100}}.test")
        wait_until(lambda n=number: len(reviewer.chunks("approved")) == 100 * (n + 1), "approvals")
    deny_all(ultari, "last", "a.last.test")
    waiting = reviewer.await_chunk()
    assert len(reviewer.chunks("approved")) == 500
    reviewer.approve(waiting["id"])


def test_calls_of_lua_wait_their_turn(inside, origin):
    script = "return { request = function() for _ = 1, 30000 do end return true end }"
    guard = {"middleware": "ultari/lua", "endpoints": {"include": [HOST]}}
    guards = {"network_middlewares": {"slow": guard | {"config": {"script": script}}}}
    box = inside(allow(HOST, binary=PYTHON) | guards)
    calls = [box.https(HOST) for _ in range(40)]
    for call in calls:
        call.send_request()
    assert [call.read_reply().status for call in calls] == [200] * 40


@pytest.mark.costly
def test_output_that_a_client_does_not_read(ultari):
    arguments = ultari.run_arguments("sh", "-c", "head -c 1100M /dev/zero; touch written")
    client = ultari.popen("sandbox", "create", *arguments[1:])
    wait_until((ultari.files() / "written").exists)
    ultari.host("wc", "-c", stdin=client.stdout).ok()
    assert client.wait(TIMEOUT) == 74 and client.stderr.read()
