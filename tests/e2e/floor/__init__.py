"""Fixtures of the floor's tests, which run on this kernel and on an imitation of Linux 6.2."""

import shutil
import subprocess
import textwrap
from functools import cache

import pytest

from rig import layout

FOLDER = layout.CHECKOUT / "tests/e2e/floor"
IMPORTS = "import ctypes, os, signal, socket, struct, subprocess, sys, threading, time\n"


@cache
def older_kernel(folder, abi=3):
    """Builds, in that folder, the program that runs a command under this version of Landlock."""
    program = folder / f"older_kernel_{abi}"
    sources = [FOLDER / "older_kernel.c", layout.CHECKOUT / "base/filter.c"]
    compiler = ["gcc", "-D_GNU_SOURCE", "-I", layout.CHECKOUT, "-o", program, *sources]
    subprocess.run([*compiler, f"-DABI={abi}"], env=layout.ENVIRONMENT, check=True)
    return program


@pytest.fixture(name="inside")
def inside_fixture(ultari):
    """inside(code, *arguments, **options) runs Python in a sandbox, with floor/probe.py imported,
    and returns its output. The test fails if the code does."""
    shutil.copy(FOLDER / "probe.py", ultari.work)
    probe = (FOLDER / "probe.py").read_text() if ultari.cluster else "from probe import *\n"

    def run(code, *arguments, **options):
        code = IMPORTS + probe + textwrap.dedent(code)
        return ultari.python(code, *arguments, **options).ok()

    return run


@pytest.fixture(name="kernel", params=["this", "older"])
def kernel_fixture(request, ultari, tmp_path_factory):
    """Runs the test twice; the second time, `ultari` sees only what Linux 6.2 offers."""
    if request.param == "older":
        launcher = older_kernel(tmp_path_factory.getbasetemp())
        ultari.popen = lambda *words, **how: ultari.spawn(launcher, ultari.path, *words, **how)
    return request.param
