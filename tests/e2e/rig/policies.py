"""Builds policies as dicts: policy(github_api=rule("api.github.com", **READ_ONLY))."""

import os
import shutil

import pytest

from rig import layout

CURL = "/usr/bin/curl"
PYTHON = os.path.realpath("/usr/bin/python3")
ANY_BINARY = "/**"

READ_ONLY = {"protocol": "rest", "access": "read-only"}


def rule(host, port=443, binary=CURL, **endpoint):
    """One endpoint for one binary. Other keywords are the endpoint's fields."""
    return {"endpoints": [{"host": host, "port": port, **endpoint}], "binaries": [{"path": binary}]}


def policy(**rules):
    return {"version": 1, "network_policies": rules}


def allow(*target, **fields):
    """A policy of one rule, named "test"; takes what rule() takes."""
    return policy(test=rule(*target, **fields))


def files(read_only=(), read_write=(), **sections):
    """The system folders, the work directory and these paths. Other keywords are sections."""
    lists = {
        "include_workdir": True,
        "read_only": ["/bin", "/usr", "/lib", "/etc", *map(str, read_only)],
        "read_write": [*map(str, read_write)],
    }
    return {"version": 1, "filesystem_policy": lists, **sections}


def program(name):
    """The real path of an installed client; skips the test if there is none."""
    path = shutil.which(name, path=f"{layout.CLIENTS}/bin:{layout.ENVIRONMENT['PATH']}")
    if not path:
        pytest.skip(f"{name} is not installed; see tests/e2e/clients/install")
    return os.path.realpath(path)


def allow_program(name, host, **fields):
    """Like allow(), for program(name), which may lie among the rig's own clients."""
    network = allow(host, binary=program(name), **fields)
    return files([layout.CLIENTS], **network) if layout.CLIENTS.exists() else network
