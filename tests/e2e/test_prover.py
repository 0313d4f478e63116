"""`ultari prover check`, also under the name `openshell-prover`."""

import json
import os
import signal
import time
from pathlib import Path

import pytest

from rig.policies import CURL

COVERAGE = "coverage: domains=filesystem,network_l4,network_rest,process,landlock\n"
ENFORCED = {"protocol": "rest", "enforcement": "enforce"}


def network(**options):
    endpoint = {"host": "api.example.com", "port": 443} | options
    return {"network_policies": {"api": {"endpoints": [endpoint], "binaries": [{"path": CURL}]}}}


def paths(*globs):
    return network(**ENFORCED, rules=[{"allow": {"method": "GET", "path": g}} for g in globs])


def files(**lists):
    return {"version": 1, "filesystem_policy": lists}


def write(ultari, candidate, boundary):
    for name, policy in (("c.yaml", candidate), ("b.yaml", boundary)):
        (ultari.work / name).write_text(json.dumps(policy))
    return ["check", "c.yaml", "--boundary", "b.yaml"]


def check(ultari, candidate, boundary, *flags):
    return ultari.call("prover", *write(ultari, candidate, boundary), *flags)


def test_within(ultari):
    result = check(ultari, paths("/a/b"), paths("/a/**"))
    assert (result.returncode, result.stderr) == (0, "")
    assert result.stdout == "result: within_boundary\n" + COVERAGE


def test_a_counterexample_as_text(ultari):
    result = check(ultari, paths("/a/b", "/c"), paths("/a/**"))
    assert result.returncode == 1
    assert result.stdout == (
        f"result: exceeds_boundary\n{COVERAGE}counterexample: network binary={CURL} "
        "ancestor_binary=- binary_identity_required=true host=api.example.com:443 "
        "destination_ip=1.0.0.1 trusted_gateway=false protocol=rest method=GET path=/c\n"
    )


def test_a_counterexample_as_json(ultari):
    result = check(ultari, files(read_write=["/tmp"]), files(read_only=["/"]), "-o", "json")
    answer = json.loads(result.stdout)
    assert answer.pop("prover_version") in ultari.call("--version").ok()
    assert answer.pop("coverage")["domains"][0] == "filesystem"
    assert answer == {
        "schema_version": 1,
        "check": "boundary",
        "result": "exceeds_boundary",
        "exit_code": result.returncode,
        "inputs": {"candidate": "c.yaml", "boundary": "b.yaml"},
        "counterexample": {"domain": "filesystem", "access": "write", "path": "/tmp"},
        "reason_code": None,
        "reason": None,
    }


def test_unsupported(ultari):
    result = check(ultari, files(include_workdir=True), files(), "-o", "json")
    answer = json.loads(result.stdout)
    assert (result.returncode, answer["result"]) == (3, "unsupported")
    assert answer["reason_code"] == "unresolved_workdir"


def test_an_invalid_policy(ultari):
    result = check(ultari, network(protocl="rest"), network())
    assert (result.returncode, result.stdout) == (2, "")
    assert "c.yaml:1:" in result.stderr
    result = check(ultari, network(), network(protocl="rest"), "--output=json")
    answer = json.loads(result.stdout)
    assert (result.returncode, result.stderr, answer["coverage"]) == (2, "", None)
    assert (answer["result"], answer["reason_code"]) == ("error", "invalid_input")


@pytest.mark.parametrize("name", ["missing.yaml", ".", "pipe"])
def test_only_regular_files_are_read(ultari, name):
    os.mkfifo(ultari.work / "pipe")
    result = ultari.call("prover", "check", name, "--boundary", name)
    assert result.returncode == 2
    assert name in result.stderr


@pytest.mark.parametrize("timeout", ["0s", "5", "1h", "1.5s", "ms", "9" * 30 + "m"])
def test_a_bad_timeout(ultari, timeout):
    result = check(ultari, network(), network(), "--timeout", timeout)
    assert result.returncode == 2
    assert "invalid --timeout" in result.stderr


# Its automaton has a state for each subset of the question marks.
HARD = (paths("/*b"), paths("/*a" + "?" * 40, "/**/*"))


def test_a_timeout_is_inconclusive(ultari):
    result = check(ultari, *HARD, "--timeout", "20ms", "-o", "json")
    answer = json.loads(result.stdout)
    assert (result.returncode, answer["result"]) == (3, "inconclusive")
    assert answer["reason_code"] == "solver_timeout"


def catches_interrupts(pid):
    caught = Path(f"/proc/{pid}/status").read_text().split("SigCgt:")[1].split()[0]
    return int(caught, 16) >> (signal.SIGINT - 1) & 1


def test_an_interrupt_cancels(ultari):
    process = ultari.popen("prover", *write(ultari, *HARD), "-o", "json")
    deadline = time.monotonic() + 10
    while not catches_interrupts(process.pid) and time.monotonic() < deadline:
        time.sleep(0.001)
    process.send_signal(signal.SIGINT)
    answer = json.loads(process.communicate(timeout=10)[0])
    assert (process.returncode, answer["exit_code"]) == (130, 130)
    assert (answer["result"], answer["reason_code"]) == ("inconclusive", "cancelled")


@pytest.mark.parametrize("options", [{"protocol": "rest"}, {"enforcement": "enforce"}])
def test_it_warns_only_where_openshell_would_answer_otherwise(ultari, options):
    lax = network(**options, access="read-only")
    result = check(ultari, lax, network(**ENFORCED, access="read-only"))
    assert result.returncode == 0
    assert "for it the result is exceeds_boundary" in result.stderr
    assert check(ultari, lax, lax).stderr == ""


def test_a_witness_cannot_drive_the_terminal(ultari):
    result = check(ultari, files(read_only=["/a\u202eb"]), files())
    assert result.stdout.endswith("filesystem read /a\\u{202e}b\n")


def test_it_answers_as_openshell_prover(ultari):
    link = ultari.folder / "openshell-prover"
    link.symlink_to(ultari.path)
    ultari.environment["OPENSHELL_GATEWAY"] = "elsewhere"
    assert "within_boundary" in ultari.host(link, *write(ultari, network(), network())).ok()
    assert "\n  openshell-prover check policy.yaml" in ultari.host(link, "check", "-h").ok()
    assert ultari.host(link, "check", "c.yaml").returncode == 2
