"""The two ends of approval: the agent at policy.local, and the person with `ultari rule`."""

import json

from rig.inside import Connection
from rig.policies import PYTHON
from rig.product import wait_until

LOCAL = "policy.local"
GUIDE = "/etc/openshell/skills/policy_advisor.md"
ADVISOR = "agent_policy_proposals_enabled"


def configure(ultari, sandbox=None, **settings):
    """Sets them for one sandbox, or globally."""
    scope = [sandbox] if sandbox else ["--global", "--yes"]
    for key, value in settings.items():
        ultari.call("settings", "set", *scope, "--key", key, "--value", str(value)).ok()


def proposal(host, name="wanted", binary=PYTHON, **endpoint):
    endpoints = [{"host": host, "port": 443, **endpoint}]
    rule = {"endpoints": endpoints, "binaries": [{"path": binary}]}
    operation = {"addRule": {"ruleName": name, "rule": rule}}
    return {"intent_summary": "a test", "operations": [operation]}


class Agent:
    """Talks to policy.local from a rig.inside.Inside; entry is "url", "connect" or "captured"."""

    def __init__(self, box, entry="url"):
        self.box, self.entry = box, entry

    def send(self, method, path, body=b"", headers=None):
        """Returns the Connection, with the reply still to be read."""
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        if self.entry == "url":
            connection, path = self.box.proxy(LOCAL), f"http://{LOCAL}{path}"
        else:
            connection = Connection(self.box.stream(LOCAL, 80, self.entry), LOCAL)
        connection.send_request(method, path, headers, body)
        return connection

    def get(self, path):
        return self.send("GET", path).read_reply()

    def post(self, body):
        return self.send("POST", "/v1/proposals", body).read_reply()

    def propose(self, *target, **fields):
        """Returns the id of the one chunk."""
        reply = self.post(proposal(*target, **fields))
        assert (reply.status, reply.json["rejection_reasons"]) == (202, [])
        return reply.json["accepted_chunk_ids"][0]

    def start_wait(self, chunk, seconds=300):
        return self.send("GET", f"/v1/proposals/{chunk}/wait?timeout={seconds}")


class Reviewer:
    def __init__(self, ultari, sandbox=None):
        self.ultari, self.sandbox = ultari, sandbox or ultari.name

    def chunks(self, status="pending"):
        listed = self.ultari.call("rule", "get", self.sandbox, "--status", status, "-o", "json")
        return json.loads(listed.stdout)["chunks"] if listed.returncode == 0 else []

    def await_chunk(self):
        return wait_until(self.chunks, "a pending chunk")[-1]

    def approve(self, chunk, *flags):
        self.ultari.call("rule", "approve", self.sandbox, "--chunk-id", chunk, *flags).ok()

    def reject(self, chunk, reason):
        flags = ["--chunk-id", chunk, "--reason", reason]
        self.ultari.call("rule", "reject", self.sandbox, *flags).ok()
