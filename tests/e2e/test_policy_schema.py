"""The JSON Schema of policies, in the hands of a real validator."""

import json

import pytest
import yaml
from jsonschema import Draft7Validator

from rig import layout

pytestmark = pytest.mark.only_as("user")

SCHEMA = layout.CHECKOUT / "docs/policy.schema.json"
OBSOLETE_TLS = ("terminate", "passthrough", "none")


class Loader(yaml.CSafeLoader):
    """As in an editor, which reads YAML 1.2: a time is text."""


Loader.add_constructor("tag:yaml.org,2002:timestamp", Loader.construct_yaml_str)


def faults(text):
    errors = Draft7Validator(json.loads(SCHEMA.read_text())).iter_errors(yaml.load(text, Loader))
    return [f"{e.json_path}: {e.message}" for e in errors if e.instance not in OBSOLETE_TLS]


def loads(ultari, policy):
    return ultari.call("policy", "validate", "--policy", ultari.policy_file(policy)).returncode == 0


def test_the_copy_is_current(ultari):
    printed = ultari.call("policy", "schema").ok()
    assert printed == SCHEMA.read_text(), "run: ultari policy schema > docs/policy.schema.json"
    Draft7Validator.check_schema(json.loads(printed))


def test_our_own_files_fit():
    files = [*layout.CHECKOUT.glob("examples/*.yaml"), *layout.CHECKOUT.glob("policy/presets/*")]
    found = {file.name: faults(file.read_text()) for file in files if file.name != "tiers.yaml"}
    assert len(found) > 5 and found == dict.fromkeys(found, [])


def test_public_files_fit(ultari, corpus):
    files = [*corpus.glob("policies/*.y*ml"), *corpus.glob("presets/*.y*ml")]
    unfit = {file: found for file in files if (found := faults(file.read_text()))}
    assert len(files) - len(unfit) > 20
    assert {file.name: found for file, found in unfit.items() if loads(ultari, file)} == {}


@pytest.mark.parametrize(
    "endpoint, valid",
    [
        ("port: 443, rules: [{allow: {method: GET, path: /, query: {a: 1, b: {any: [c]}}}}]", True),
        ("port: 443, protocl: rest", False),
        ("port: 65536", False),
        ("ports: 443", False),
        ("port: 443, access: readonly", False),
        ("port: 443, public_only: maybe", False),
        ("port: 443, rules: [{}]", False),
        ("port: 443, deny_rules: [{query: {a: [b]}}]", False),
    ],
)
def test_it_agrees_with_the_loader(ultari, endpoint, valid):
    text = f"network_policies: {{a: {{endpoints: [{{host: example.com, {endpoint}}}]}}}}"
    assert (not faults(text), loads(ultari, text)) == (valid, valid)
