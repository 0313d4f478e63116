"""Past a limit of docs/limits.md comes a clear refusal, with memory and CPU time capped."""

import json
import resource
import subprocess

import pytest

from rig import keys
from rig.advisor import ADVISOR, Agent, Reviewer, configure, proposal
from rig.bodies import HOST, allows, poster
from rig.census import Census
from rig.http2 import NodeOrigin
from rig.policies import PYTHON, allow, policy, rule
from rig.sanitized import memory_bound, memory_cap

pytestmark = pytest.mark.only_as("user")

BYTES, SECONDS = memory_cap(128 << 20), 5
REGEX = {"middleware": "openshell/regex", "endpoints": {"include": [HOST]}}
WICKED_GLOB = "/" + "*a" * 300 + "*b"


def capped(ultari, *words):
    """A process that outgrows a cap is killed by a signal, or says that it is out of memory."""
    caps = (f"--data={BYTES}", f"--cpu={SECONDS}")
    return ultari.host("prlimit", *caps, ultari.path, *words)


def cap_supervisor(ultari):
    pid = ultari.sandbox()["pid"]
    resource.prlimit(pid, resource.RLIMIT_DATA, (BYTES, BYTES))
    resource.prlimit(pid, resource.RLIMIT_CPU, (SECONDS, SECONDS))


def assert_refused(result, cause):
    assert result.returncode in (1, 2) and cause in result.stderr + result.stdout, cause


def files(**lists):
    return {"version": 1, "filesystem_policy": lists}


def with_path(path):
    return allow(HOST, rules=allows({"method": "GET", "path": path}))


def middlewares(*entries):
    numbered = {f"m{order}": each | {"order": order} for order, each in enumerate(entries)}
    return policy() | {"network_middlewares": numbered}


def alias_bomb():
    levels = [f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]" for n in range(1, 30)]
    return "\n".join(["a0: &a0 [x]", *levels])


def test_policy_files(ultari):
    row, hosts = f"[{'1,' * 9000}]", [f"h{n}.example.com" for n in range(33)]
    for document, cause in (
        ("#" * (5 << 20), "limit of 4194304 bytes"),
        (alias_bomb(), "100 alias expansions"),
        (f"a: &a {row}\nb: [{'*a,' * 60}]", "500000 keys and values"),
        (f"[{f'{row},' * 60}]", "500000 keys and values"),
        ("[" * 1000000, "64 levels"),
        (f"[{'1,' * 10001}]", "10000 entries"),
        (f"version: 1\nnetwork_policies:\n  ? {'n' * 1030}\n  : {{}}", "longer than 1000 bytes"),
        (f"version: 1\nnetwork_policies:\n  {'é' * 200}: {{}}", "longer than 1000 bytes"),
        (files(read_only=[f"/{n}" for n in range(257)]), "256 paths"),
        (files(deny_read=[f"/{n}" for n in range(4097)]), "4096 deny entries"),
        (files(read_only=["/" + "a" * 4096]), "4096 bytes"),
        (files(deny_read=["{a," * 500 + "}" * 500]), "nest"),
        (files(deny_write=["*a" * 1000]), "wildcards span more than"),
        (allow("a." * 200 + "com"), "253"),
        (middlewares(*[REGEX] * 11), "10 middlewares"),
        (middlewares(REGEX | {"endpoints": {"include": hosts}}), "32 host patterns"),
    ):
        file = ultari.policy_file(document)
        assert_refused(capped(ultari, "policy", "validate", "--policy", file), cause)


def test_every_reader_of_yaml_and_json_refuses_a_bomb_and_an_endless_file(ultari):
    bomb = ultari.policy_file(alias_bomb())
    for command in ("preset show", "preset list --tiers", "policy test", "policy lint"):
        assert_refused(capped(ultari, *command.split(), bomb), "alias expansions")
        assert_refused(capped(ultari, *command.split(), "/dev/zero"), "/dev/zero")
    assert_refused(capped(ultari, "profile", "lint", "-f", bomb), "alias expansions")
    deep = ultari.policy_file("[" * 500000 + "]" * 500000)
    assert_refused(capped(ultari, "policy", "convert", deep), "64 levels")


def test_the_longest_key_loads_again_as_json(ultari):
    file = ultari.policy_file(policy(**{"n" * 1000: rule(HOST)}))
    ultari.call("policy", "set", "--global", "--yes", "--policy", file).ok()
    printed = ultari.call("policy", "get", "--global", "--full", "-o", "json").ok()
    ultari.call("policy", "validate", "--policy", ultari.policy_file(printed)).ok()


def test_a_pathological_glob_is_matched_without_backtracking(ultari):
    file, url = ultari.policy_file(with_path(WICKED_GLOB)), f"https://{HOST}/{'a' * 4000}"
    explain = ("policy", "explain", "--policy", file, "-o", "json", "--binary", "/usr/bin/curl")
    verdicts = [json.loads(capped(ultari, *explain, url + end).stdout) for end in ("", "b")]
    assert [each["verdict"] for each in verdicts] == ["deny", "allow"]
    for number in range(200):
        (ultari.work / f"{'a' * 250}{number}").touch()
    file = ultari.policy_file(files(deny_read=["*a" * 100 + "*b"]))
    capped(ultari, "run", "--policy", file, "--", "true").ok()


def test_other_files_and_options(ultari):
    def lua(body):
        (ultari.folder / "hook.lua").write_text(f"return {{on_proposal = function() {body} end}}")
        return capped(ultari, "hook", "test", ultari.folder / "hook.lua", "--host", HOST)

    assert_refused(lua("while true do end"), "250 ms")
    assert_refused(lua("return ('x'):rep(1 << 30)"), "memory")
    endpoints = [{"host": f"h{n}.example.com", "port": 443} for n in range(1001)]
    preset = {"network_policies": {"a": rule(HOST) | {"endpoints": endpoints}}}
    assert_refused(capped(ultari, "preset", "show", ultari.policy_file(preset)), "1000")
    crowded = keys.profile([f"K{n}" for n in range(33)])
    for profile, cause in ((crowded, "32"), ("#" * (2 << 20), "limit of 1048576 bytes")):
        assert_refused(capped(ultari, "profile", "lint", "-f", ultari.policy_file(profile)), cause)
    labels = [f"--label=k{n}=v" for n in range(101)]
    assert_refused(capped(ultari, "run", *labels, "--", "true"), "100")
    assert_refused(capped(ultari, "run", "--name", "n" * 64, "--", "true"), "63")
    for number in range(4097):
        (ultari.work / f"{number}.pem").touch()
    file = ultari.policy_file(files(deny_read=["*.pem"]))
    assert_refused(capped(ultari, "run", "--policy", file, "--", "true"), "4096 paths")


def test_requests(ultari, inside, origin):
    def endpoint(path, protocol, **fields):
        return rule(HOST, 443, PYTHON, path=path, protocol=protocol, **fields)

    rules = policy(
        rest=endpoint("/rest/**", "rest", access="full"),
        rpc=endpoint("/rpc", "json-rpc", rules=allows({"method": "a"})),
        graphql=endpoint("/graphql", "graphql", rules=allows({"operation_type": "query"})),
    )
    post = poster(inside(rules), "/rest/a")
    cap_supervisor(ultari)
    call = {"jsonrpc": "2.0", "method": "a"}
    for reply, status, cause in (
        (post(headers={"Big": "x" * 66000}), 431, "64 KiB"),
        (post(headers={f"F{n}": 1 for n in range(257)}), 431, "256"),
        (post(target="/rest/" + "a" * 4096), 400, "4096"),
        (post(" " * 65537, target="/rpc"), 413, "65536"),
        (post([call] * 1025, target="/rpc"), 400, "1024"),
        (post("[" * 30000 + "]" * 30000, target="/rpc"), 400, "256"),
        (post({"query": "{a" * 20000 + "}" * 20000}, target="/graphql"), 400, "nested too deeply"),
    ):
        assert (reply.status, cause in reply.body.decode()) == (status, True), reply.body[:400]
    assert post().status == 200 and len(origin.requests) == 1


def test_trailers(ultari, inside, origin):
    box = inside(allow(HOST, binary=PYTHON, access="full"))
    cap_supervisor(ultari)
    for trailers, cause in ((b"A: 1\r\n" * 257, "256"), (b"A: %s\r\n" % (b"x" * 66000), "64 KiB")):
        connection = box.https(HOST)
        connection.send_request("POST", "/", {"Transfer-Encoding": "chunked"})
        connection.socket.sendall(b"1\r\na\r\n0\r\n%s\r\n" % trailers)
        reply = connection.read_reply()
        assert reply.status == 400 and cause in reply.json["detail"]
    assert not any(request.complete for request in origin.requests)


def test_a_proposal_and_a_denial(ultari, inside, origin):
    configure(ultari, **{ADVISOR: True}, hold_denials=True, hold_denials_seconds=300)
    box = inside(allow(HOST, binary=PYTHON, protocol="json-rpc", rules=allows({"method": "a"})))
    cap_supervisor(ultari)
    refused = Agent(box).post(json.dumps(proposal("b.test")).ljust(65537).encode())
    assert refused.refusal == (400, "invalid_proposal") and "64 KiB" in refused.json["detail"]
    ultari.call("gateway", "stop").ok()  # so a denial that is kept for it holds its call
    assert poster(box)({"jsonrpc": "2.0", "method": "m" * 8192}).refusal == (403, "policy_denied")
    assert box.logs("DENIED POST") and Reviewer(ultari).chunks() == []


@pytest.mark.costly
def test_a_proof(ultari):
    """The automaton of this boundary has 2^40 states."""
    globs = [{"method": "GET", "path": path} for path in ("/*a" + "?" * 40, "/**/*")]
    hard = ultari.policy_file(allow(HOST, rules=allows(*globs)))
    check = ("prover", "check", ultari.policy_file(with_path("/*b")), "--boundary", hard)
    check += ("--timeout", "170s", "-o", "json")
    caps = (f"--data={memory_cap(350 << 20)}", "--cpu=60")
    result = ultari.host("prlimit", *caps, ultari.path, *check)
    assert (result.returncode, json.loads(result.stdout)["reason_code"]) == (3, "resource_limit")


@pytest.mark.costly
def test_the_windows_of_clients_that_kept_up_and_then_stopped(ultari, authority, resolver):
    def stall(clients):
        print(clients, file=shell.stdin, flush=True)
        assert [shell.stdout.readline() for _ in range(clients)] == ["stalled\n"] * clients
        census.await_rest()
        return ultari.peak_memory()

    census = Census()
    NodeOrigin(ultari, authority, HOST)
    script = f"""while read -r count; do for _ in $(seq $count); do
        curl -s https://{HOST}/blocks/100000 | (head -c 40M >/dev/null; echo stalled; sleep 999) &
    done; done"""
    shell = ultari.start("sh", "-c", script, policy=allow(HOST), stdin=subprocess.PIPE)
    before = stall(0)
    assert stall(1) - before < memory_bound(14 << 20)
    assert stall(9) - before < memory_bound(50 << 20)
