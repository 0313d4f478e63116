"""Makes providers for tests: provide(ultari, {"KEY": "value"}, auth_style="basic")."""

import json

from rig.policies import CURL, PYTHON

HOST = "api.example.com"
KEY = "sk-real/Zm9v+0123456789abcdefghijKLMNOP"
ATTACHED = ("--provider", "acme")


def profile(variables=("KEY",), endpoint=None, **credential):
    """Other keywords are the fields of each credential."""
    inspected = {"host": HOST, "port": 443, "protocol": "rest", "access": "full"}
    return {
        "id": "acme",
        "display_name": "Acme",
        "credentials": [{"name": v.lower(), "env_vars": [v], **credential} for v in variables],
        "endpoints": [inspected | (endpoint or {})],
        "binaries": [CURL, PYTHON],
    }


def provide(ultari, values=None, document=None, flags=(), **fields):
    """Creates the provider "acme" from a profile's dict or Lua text, or from profile()'s fields."""
    values = values or {"KEY": KEY}
    document = document or profile(values, **fields)
    path = ultari.folder / ("acme.lua" if isinstance(document, str) else "acme.json")
    path.write_text(document if isinstance(document, str) else json.dumps(document))
    ultari.call("profile", "import", "-f", path).ok()
    _store(ultari, values, "create", "--name", "acme", "--type", "acme", *flags)


def rotate(ultari, value):
    _store(ultari, {"KEY": value}, "update", "acme")


def _store(ultari, values, *arguments):
    names = [word for name in values for word in ("--credential", name)]
    ultari.call("provider", *arguments, *names, env=ultari.environment | values).ok()
