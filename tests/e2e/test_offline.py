"""Ultari has no use of its own for the network."""

import shutil
from pathlib import Path


def test_a_copied_executable_works_and_calls_nobody(ultari, origin, resolver):
    ultari.path = Path(shutil.copy(ultari.path, ultari.folder / "ultari"))
    for command in (["--version"], ["status"], ["profile", "list"], ["doctor", "check"]):
        ultari.call(*command).ok()
    key = ["--type", "anthropic", "--credential", "ANTHROPIC_API_KEY=made-up"]
    ultari.call("provider", "create", "--name", "model", *key).ok()
    assert ultari.run("echo", "hello", flags=["--provider", "model"]).ok() == "hello\n"
    assert resolver.queries == [] and origin.requests == []
