"""The lint rule that keeps includes pointing down."""

import subprocess

import pytest
from rig import layout

pytestmark = pytest.mark.only_as("user")


@pytest.mark.parametrize(
    "file, header, allowed",
    [
        ("cli/term/a.c", "drivers/git/b.h", True),
        ("drivers/vm/a.c", "drivers/carrier/b.h", True),
        ("drivers/vm/a.c", "drivers/b.h", True),
        ("drivers/a.c", "drivers/image/b.h", True),
        ("drivers/git/a.c", "gateway/b.h", False),
        ("drivers/fence/a.c", "drivers/git/b.h", False),
        ("drivers/carrier/a.c", "drivers/vm/b.h", False),
        ("drivers/engine/a.c", "drivers/vm/b.h", False),
        ("drivers/a.c", "drivers/engine/b.h", False),
        ("cli/access/a.c", "cli/launch/b.h", False),
        ("cli/unlisted/a.c", "cli/launch/b.h", False),
        ("gateway/a.c", "supervisor/b.h", False),
        ("warden/a.c", "policy/b.h", False),
        ("base/a.c", "b.h", False),
    ],
)
def test_an_include(tmp_path, file, header, allowed):
    (tmp_path / file).parent.mkdir(parents=True)
    (tmp_path / file).write_text(f'#include "{header}"\n')
    check = ["awk", "-f", layout.CHECKOUT / "dist/includes.awk", file]
    result = subprocess.run(check, cwd=tmp_path, capture_output=True, text=True)
    assert (result.returncode == 0, header not in result.stdout) == (allowed, allowed)
