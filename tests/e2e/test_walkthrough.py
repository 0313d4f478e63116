"""The first session that OpenShell's users know, typed as they type it."""

import json
import re

import pytest

from rig import registries
from rig.advisor import ADVISOR, GUIDE, LOCAL, proposal
from rig.policies import CURL, PYTHON
from rig.product import wait_until

pytestmark = pytest.mark.slow

KEY = "sk-ant-made-up-0123456789"
API = "api.anthropic.com"
PIP = [PYTHON, "-m", "pip", "install", "--retries=0", "--target=/sandbox/lib", "greeting"]
PIP += [f"--index-url={registries.URL}/simple"]

PACKAGES_RULE = f"""network_policies:
  packages:
    endpoints:
      - {{host: {registries.HOST}, port: 443, protocol: rest, access: read-only}}
    binaries:
      - {{path: {PYTHON}}}
"""


class Session:
    def __init__(self, ultari):
        self.ultari = ultari
        self.link = ultari.folder / "openshell"
        self.link.symlink_to(ultari.path)

    def openshell(self, line, *more, **options):
        return self.ultari.host(self.link, *line.split(), *more, **options)

    def inside(self, *command):
        return self.openshell("sandbox exec -n demo --", *command)

    def set_policy(self, text):
        self.openshell("policy set demo --wait --policy", self.ultari.policy_file(text)).ok()

    def propose(self, **endpoint):
        """Returns the chunk's id, and the agent's wait for it."""
        body = json.dumps(proposal(API, "models", CURL, protocol="rest", **endpoint))
        receipt = json.loads(self.inside("curl", "-d", body, f"{LOCAL}/v1/proposals").ok())
        (chunk,) = receipt["accepted_chunk_ids"]
        assert chunk in self.openshell("rule get demo --status pending").ok()
        wait = ["curl", f"{LOCAL}/v1/proposals/{chunk}/wait"]
        return chunk, self.ultari.spawn(self.link, "sandbox", "exec", "-n", "demo", "--", *wait)

    def call_api(self, path):
        script = f'curl -s -H "x-api-key: $ANTHROPIC_API_KEY" https://{API}{path}'
        return self.inside("sh", "-c", script)


def prepare(session, corpus):
    for key, value in {ADVISOR: "true", "proposal_approval_mode": "manual"}.items():
        session.openshell(f"settings set --global --yes --key {key} --value {value}").ok()
    session.openshell("profile import -f", corpus / "profiles/openshell-claude-code.yaml").ok()
    environment = session.ultari.environment | {"ANTHROPIC_API_KEY": KEY}
    create = "provider create --name claude --type claude-code --from-existing"
    session.openshell(create, env=environment).ok()
    session.openshell("sandbox create --name demo --provider claude --detach").ok()


def allow_pip_by_hand(session):
    assert session.inside(*PIP).returncode != 0
    assert registries.HOST in session.openshell("rule get demo").ok()
    base = session.openshell("policy get demo --base").ok()
    session.set_policy(re.sub(r"(?m)^network_policies: \{\}\n", "", base) + PACKAGES_RULE)
    assert re.search(r"(?m)^2 .*Loaded", session.openshell("policy list demo").ok())
    assert "Successfully installed greeting" in session.inside(*PIP).ok()
    story = re.compile(r"DENIED .*registry.*CONFIG:LOADED.*ALLOWED .*registry", re.S)
    command = "logs demo --since 5m --source sandbox"
    wait_until(lambda: story.search(session.openshell(command).ok()), "the log to tell it")


def let_the_agent_ask(session, origin):
    assert GUIDE in session.inside("cat", "/AGENTS.md").ok()
    assert session.call_api("/v1/models").returncode != 0
    current = session.inside("curl", f"{LOCAL}/v1/policy/current").ok()
    assert "_provider_claude" in current and KEY not in current

    chunk, wait = session.propose(access="full")
    session.openshell(f"rule reject demo --chunk-id {chunk} --reason", "only list models").ok()
    state = json.loads(wait.communicate()[0])
    assert (state["status"], state["rejection_reason"]) == ("rejected", "only list models")
    assert f"credential_reach_expansion: {API}:443 via {CURL}" in state["validation_result"]

    chunk, wait = session.propose(rules=[{"allow": {"method": "GET", "path": "/v1/models"}}])
    session.openshell(f"rule approve demo --chunk-id {chunk}").ok()
    assert json.loads(wait.communicate()[0])["policy_reloaded"] is True
    session.call_api("/v1/models").ok()
    assert json.loads(session.call_api("/v1/files").ok())["next_steps"]
    assert origin.seen[-1] == f"GET {API}/v1/models"
    assert origin.requests[-1].headers["x-api-key"] == KEY


def roll_back(session):
    session.set_policy(session.openshell("policy get demo --rev 2 --base").ok())
    assert session.call_api("/v1/models").returncode != 0
    session.inside(*PIP, "--upgrade").ok()
    wait_until(lambda: API in session.openshell("rule get demo --status pending").ok(), "a draft")


def test_from_first_denial_to_rollback(ultari, origin, corpus):
    registries.publish_wheel(origin)
    session = Session(ultari)
    prepare(session, corpus)
    allow_pip_by_hand(session)
    let_the_agent_ask(session, origin)
    roll_back(session)
    assert session.ultari.sandbox("demo")["generation"] == 1
