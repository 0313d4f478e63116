"""Denials on their way to the queue, and calls that wait for the verdict."""

import select

import pytest

from rig import layout, registries
from rig.advisor import Reviewer, configure
from rig.gateway import Gateway
from rig.inside import ENTRIES, Connection
from rig.policies import CURL, PYTHON, READ_ONLY, allow, policy
from rig.product import TIMEOUT, wait_until

HOST = "api.example.com"
WAYS_IN = {"explicit": [], "captured": ["--noproxy", "*"]}


def is_waiting(connection):
    return not select.select([connection.socket], [], [], 0)[0]


def request_in_the_clear(box, entry="captured"):
    """Sends a request that no rule allows, and leaves the reply unread."""
    if entry == "captured":
        connection, target = Connection(box.connect(HOST, 80), HOST), "/x"
    else:
        connection, target = box.proxy(HOST), f"http://{HOST}/x"
    connection.send_request("GET", target)
    return connection


@pytest.fixture
def holding(ultari):
    configure(ultari, hold_denials=True)


# Reporting.


def test_repeats_are_counted_by_the_time_a_run_ends(ultari):
    code = f"""
        import socket
        for _ in range(500):
            assert socket.socket().connect_ex(({HOST!r}, 443))"""
    ultari.python(code, policy=policy()).ok()
    (draft,) = Reviewer(ultari).chunks()
    assert (draft["binary"], draft["hit_count"]) == (PYTHON, 500)


def test_a_request_is_reported_without_its_query(ultari, origin):
    ultari.run("curl", "-d", "x", f"https://{HOST}/a?k=hunter2", policy=allow(HOST, **READ_ONLY))
    (draft,) = Reviewer(ultari).chunks()
    assert draft["stage"] == "request" and "hunter2" not in str(draft)
    assert draft["proposed_rule"]["endpoints"][0]["rules"] == [
        {"allow": {"method": "POST", "path": "/a"}}
    ]


def test_denials_are_kept_while_the_gateway_is_away(ultari, inside):
    box = inside(policy())
    ultari.call("gateway", "stop").ok()
    for _ in range(3):
        box.refusal(HOST)
    assert Reviewer(ultari).await_chunk()["hit_count"] == 3


@pytest.mark.slow
def test_a_flood_with_no_gateway_is_capped(ultari, inside):
    box = inside(policy())
    ultari.call("gateway", "stop").ok()
    attempt = "load('socket').socket().connect_ex((f'h{n}.example.com', 443))"
    assert all(box.evaluate(f"[{attempt} for n in range(1100)]"))
    assert len(box.logs("Too many different denials")) == 1


def test_losing_permission_makes_no_draft(ultari, inside, tcp_server):
    server = tcp_server()
    box = inside(allow(HOST, server.port, binary=PYTHON, protocol="tcp"))
    box.stream(HOST, server.port)
    ultari.call("policy", "update", box.name, "--remove-rule", "test", "--wait").ok()
    assert box.logs("DENIED")
    assert Reviewer(ultari).chunks() == []


def test_a_replaced_binary_works_once_it_is_approved(ultari, origin):
    tool = "/sandbox/tool"
    ultari.create(policy=allow(HOST, binary=tool)).ok()
    ultari.exec_sh(f"cp {CURL} {tool} && {tool} -f https://{HOST}/first").ok()
    assert ultari.exec_sh(f"echo >> {tool} && {tool} https://{HOST}/denied").returncode == 56
    reviewer = Reviewer(ultari)
    draft = reviewer.await_chunk()
    assert draft["sha256"] == ultari.exec("sha256sum", tool).ok().split()[0]
    reviewer.approve(draft["id"])
    ultari.exec(tool, "-f", f"https://{HOST}/second").ok()
    assert ultari.exec_sh(f"echo >> {tool} && {tool} https://{HOST}/denied").returncode == 56
    assert origin.seen == [f"GET {HOST}/first", f"GET {HOST}/second"]


# Holding.


@pytest.mark.parametrize("way", WAYS_IN)
def test_a_held_connection_goes_on_when_approved(ultari, holding, origin, resolver, way):
    client = ultari.start("curl", "-fsS", *WAYS_IN[way], f"https://{HOST}/x", policy=policy())
    reviewer = Reviewer(ultari)
    draft = reviewer.await_chunk()
    assert (client.poll(), resolver.queries, origin.connections) == (None, [], 0)
    reviewer.approve(draft["id"])
    assert client.wait(TIMEOUT) == 0
    assert origin.seen == [f"GET {HOST}/x"]
    assert ultari.logs("NET:HOLD") and not ultari.logs("DENIED")


@pytest.mark.parametrize("entry", ENTRIES)
def test_a_held_request_arrives_whole_when_approved(ultari, holding, inside, origin, entry):
    connection = inside(allow(HOST, binary=PYTHON, **READ_ONLY)).https(HOST, entry=entry)
    connection.send_request("POST", "/x", body=b"payload")
    reviewer = Reviewer(ultari)
    draft = reviewer.await_chunk()
    assert origin.connections == 0
    reviewer.approve(draft["id"])
    assert connection.read_reply().status == 200
    assert [request.body for request in origin.requests] == [b"payload"]


def test_a_held_stream_gets_a_greeting_or_a_reset(ultari, holding, inside, tcp_server):
    server = tcp_server(handler=lambda connection: connection.sendall(b"hello"))
    box = inside(policy())
    reviewer = Reviewer(ultari)
    stream = box.connect("no.example.com", server.port)
    stream.sendall(b"\0")
    reviewer.reject(reviewer.await_chunk()["id"], "no")
    with pytest.raises(ConnectionResetError):
        stream.recv(5)
    stream = box.connect(HOST, server.port)
    reviewer.approve(reviewer.await_chunk()["id"])
    assert (stream.recv(5), server.connections) == (b"hello", 1)


@pytest.mark.parametrize("entry", ["url", "captured"])
def test_a_rejection_denies_with_its_reason(ultari, holding, inside, origin, entry):
    box = inside(policy())
    connection = request_in_the_clear(box, entry)
    reviewer = Reviewer(ultari)
    reviewer.reject(reviewer.await_chunk()["id"], "not today")
    reply = connection.read_reply()
    assert reply.refusal == (403, "policy_denied") and "not today" in reply.json["reason"]
    assert origin.connections == 0


@pytest.mark.slow
def test_a_hold_times_out_and_the_draft_stays(ultari, inside):
    configure(ultari, hold_denials=True, hold_denials_seconds=1)
    assert "not decided in time" in inside(policy()).refusal(HOST).json["reason"]
    assert len(Reviewer(ultari).chunks()) == 1


def test_a_held_call_is_judged_afresh(ultari, holding, inside, origin):
    connection = Connection(inside(policy()).connect(HOST, 80), HOST)
    connection.send_request("DELETE", "/x")
    reviewer = Reviewer(ultari)
    reviewer.approve(reviewer.await_chunk()["id"], "--read-only")
    second = reviewer.await_chunk()
    assert second["stage"] == "request" and is_waiting(connection)
    reviewer.reject(second["id"], "no")
    assert connection.read_reply().status == 403
    assert origin.requests == []


def test_a_hand_written_rule_also_frees_a_held_call(ultari, holding, inside, origin):
    connection = request_in_the_clear(inside(policy()))
    Reviewer(ultari).await_chunk()
    flags = ["--add-endpoint", f"{HOST}:80", "--binary", PYTHON]
    ultari.call("policy", "update", ultari.name, *flags).ok()
    assert connection.read_reply().status == 200


def test_what_a_client_gave_up_on_is_never_sent(ultari, holding, inside, origin):
    box = inside(policy())
    connection = request_in_the_clear(box)
    reviewer = Reviewer(ultari)
    draft = reviewer.await_chunk()
    connection.socket.close()
    ultari.await_logs("the client left")
    reviewer.approve(draft["id"])
    assert origin.connections == 0


def test_a_hold_outlasts_the_gateway(ultari, holding, inside, origin):
    connection = request_in_the_clear(inside(policy()))
    reviewer = Reviewer(ultari)
    draft = reviewer.await_chunk()
    Gateway(ultari).kill()
    reviewer.reject(draft["id"], "no")
    assert connection.read_reply().status == 403


def test_clearing_the_queue_denies_those_that_wait(ultari, holding, inside):
    connection = request_in_the_clear(inside(policy()))
    Reviewer(ultari).await_chunk()
    ultari.call("rule", "clear", ultari.name).ok()
    assert connection.read_reply().status == 403


def test_one_approval_frees_all_that_wait_for_it(ultari, holding, inside, origin):
    box = inside(policy())
    connections = [request_in_the_clear(box) for _ in range(50)]
    reviewer = Reviewer(ultari)
    wait_until(lambda: reviewer.await_chunk()["hit_count"] == 50, "every denial")
    reviewer.approve(reviewer.await_chunk()["id"])
    assert {connection.read_reply().status for connection in connections} == {200}


def test_a_held_private_address_takes_a_grant(ultari, holding, origin):
    client = ultari.start("curl", "-fsS", "https://wiki.lan/", policy=policy())
    reviewer = Reviewer(ultari)
    reviewer.approve(reviewer.await_chunk()["id"])
    draft = reviewer.await_chunk()
    assert (draft["address"], origin.connections) == (layout.PRIVATE, 0)
    reviewer.approve(draft["id"], "--allowed-ip", f"{layout.PRIVATE}/32")
    assert client.wait(TIMEOUT) == 0


def test_turning_holding_off_denies_those_that_wait(ultari, holding, inside):
    connection = request_in_the_clear(inside(policy()))
    Reviewer(ultari).await_chunk()
    configure(ultari, hold_denials=False)
    assert connection.read_reply().status == 403


def test_what_no_approval_could_cure_is_not_held(ultari, holding, inside, origin):
    deny_rules = [{"method": "GET", "path": "/x"}]
    box = inside(allow(HOST, binary=PYTHON, deny_rules=deny_rules, **READ_ONLY))
    assert box.https(HOST).request("GET", "/x").status == 403
    assert box.refusal("127.0.0.1").status == 403
    with pytest.raises(PermissionError):
        box.connect("host.openshell.internal", 8080)
    assert Reviewer(ultari).chunks() == []


@pytest.mark.parametrize("way", WAYS_IN)
def test_an_automatic_verdict_is_waited_for(ultari, origin, way):
    configure(ultari, proposal_approval_mode="auto")
    ultari.run("curl", "-fsS", *WAYS_IN[way], f"https://{HOST}/x", policy=policy()).ok()
    assert not ultari.logs("DENIED")


def test_a_hook_is_waited_for_but_a_person_is_not(ultari, inside, origin):
    hook = ultari.folder / "one-host.lua"
    hook.write_text(f"""return {{on_proposal = function(p)
        if p.endpoints[1].host == "{HOST}" then return "approve" end end}}""")
    configure(ultari, proposal_approval_mode="hook")
    ultari.call("hook", "add", hook).ok()
    box = inside(policy())
    assert box.https(HOST).request().status == 200
    assert box.refusal("b.example.com").refusal == (403, "policy_denied")


@pytest.mark.slow
def test_the_first_pip_install_succeeds(ultari, holding, origin):
    registries.publish_wheel(origin, files_host="files.example.com")
    arguments = ["--retries=0", "--target=.", f"--index-url={registries.URL}/simple", "greeting"]
    pip = ultari.start(PYTHON, "-m", "pip", "install", *arguments, policy=policy())
    reviewer = Reviewer(ultari)
    for host in (registries.HOST, "files.example.com"):
        draft = reviewer.await_chunk()
        assert draft["proposed_rule"]["endpoints"][0]["host"] == host
        reviewer.approve(draft["id"], "--read-only")
    assert pip.wait(TIMEOUT) == 0
    assert (ultari.work / "greeting.py").exists()
