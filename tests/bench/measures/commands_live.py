"""Changing the policy of a running sandbox, and its queue of drafts."""

import json

import inputs
from rig import advisor
from rig.policies import CURL, PYTHON
from rig.product import wait_until
from rig.terminal import Terminal

TITLE = "A running sandbox with 200 and 2,000 rules, and 10 and 100 drafts"

DENIED_CALLS = """
import socket, sys
for n in range(int(sys.argv[1])):
    socket.socket().connect_ex((f"www.{sys.argv[2]}{n}.test", 443))
"""
HOOK = 'return {on_proposal = function(p) return "reject", p.endpoints[1].host end}'


def jobs(meter, scale):
    policy = inputs.mixed_policy(200 * scale)
    change_policy(meter, policy, inputs.mixed_policy(200 * scale, "**"))
    use_policy_local(meter)
    review_drafts(meter, 10 * scale)


def change_policy(meter, first, second):
    file = ["--policy", meter.save("first.json", first)]
    meter.call("sandbox create", "sandbox", "create", "--name", "box", "--detach", *file)
    meter.call("sandbox get", "sandbox", "get", "box")
    meter.call("sandbox exec", "sandbox", "exec", "box", "--", "true")
    meter.call("policy get", "policy", "get", "box", "--full")
    meter.api("API: get a policy", "GET", "/v1/sandboxes/box/policy?view=full")
    meter.call("policy set", "policy", "set", "--wait", "--policy", meter.save("next.json", second))
    added = ["--add-endpoint", "new.example.com:443:read-only", "--binary", CURL]
    meter.call("policy update", "policy", "update", "--wait", *added)
    meter.call("policy update --add-preset", "policy", "update", "--wait", "--add-preset", "npm")
    meter.api("API: put a policy", "PUT", "/v1/sandboxes/box/policy", {"policy": first})
    setting = ["--key", advisor.ADVISOR, "--value", "true"]
    meter.call("settings set", "settings", "set", "box", *setting)


def use_policy_local(meter):
    curl = ["sandbox", "exec", "box", "--", "curl", "-fsS"]
    wait_until(lambda: not meter.ultari.call(*curl, "policy.local/v1/denials").returncode)
    meter.call("policy.local: the policy", *curl, "policy.local/v1/policy/current")
    with open(meter.ultari.work / meter.save("asked", advisor.proposal("a.example.com"))) as body:
        meter.call("policy.local: propose", *curl, "-d@-", "policy.local/v1/proposals", stdin=body)


def review_drafts(meter, count):
    def deny(label, name, event):
        def judged(process):
            process.wait()
            seen = (json.loads(line) for line in watcher.stdout if f"www.{name}" in line)
            for _ in range(count):
                next(each for each in seen if each["event"] == event)

        watcher = meter.ultari.popen("rule", "watch", "box", "-o", "json")
        next(line for line in watcher.stdout if '"synced"' in line)
        python = ["sandbox", "exec", "box", "--", PYTHON, "-c", DENIED_CALLS]
        meter.call(label, *python, count, name, finish=judged)
        watcher.kill()
        watcher.wait()

    deny("denials, until drafted", "first", "created")
    meter.call("rule get", "rule", "get", "box")
    meter.api("API: list proposals", "GET", "/v1/proposals")
    open_term(meter)
    chunk = advisor.Reviewer(meter.ultari, "box").chunks()[0]["id"]
    meter.call("rule approve", "rule", "approve", "box", "--chunk-id", chunk)
    meter.call("rule approve-all", "rule", "approve-all", "box")
    meter.call("rule history", "rule", "history", "box")
    hook = meter.save("hook.lua", HOOK)
    meter.call("hook test", "hook", "test", hook, "--sandbox", "box", "--host", "a.test")
    meter.call("hook add", "hook", "add", hook)
    advisor.configure(meter.ultari, "box", proposal_approval_mode="hook")
    deny("denials, until a hook rejects", "second", "rejected")


def open_term(meter):
    def leave(_):
        terminal.expect("Endpoints:")
        terminal.type("q")

    terminal = Terminal(meter.ultari)
    meter.ultari.environment["TERM"] = "xterm"
    meter.call("term", "term", spawn=terminal.spawn, stdout=terminal.slave, finish=leave)
    terminal.close()
