"""Two builds with no cache, side by side: from a clone, and from the bundle with no network."""

import re
from concurrent.futures import ThreadPoolExecutor

import pytest
from roots import NAME, Root, host, once

CLONER, BUNDLER = 1001, 1002


def build_clone(path, base, release):
    root = Root(path, CLONER).make_debian(base)
    host("git", "clone", "-q", "--bare", release, path / "srv/ultari.git")
    host("chown", "-R", CLONER, path / "srv/ultari.git")
    root.sh("git clone file:///srv/ultari.git; cd ultari; ./build.sh", online=True)
    root.sh("cd ultari; ./build.sh dist x86_64", online=True)


def build_bundle(path, base, release):
    root = Root(path, BUNDLER).make_debian(base)
    manual = (release / "docs/install.md").read_text()
    tools = re.search(r"apt-get install (gcc .*)", manual)[1]
    root.sh(
        f"""sudo apt-get update; sudo apt-get install -y --no-install-recommends {tools}
        sudo rm /usr/bin/apt* /usr/bin/dpkg* /usr/bin/git /usr/bin/sudo""",
        online=True,
    )
    host("./build.sh", "bundle", cwd=release)
    root.give(release / f"build/dist/{NAME}-bundle.tar.gz")
    root.sh(
        f"""umask 077; export TZ=Asia/Seoul LANG=C.UTF-8
        mkdir -p far/away; cd far/away; tar -xzf ~/{NAME}-bundle.tar.gz; cd {NAME}
        ./build.sh dist x86_64"""
    )


@pytest.fixture(scope="module")
def builds(base, release):
    def start(name, build):
        return pool.submit(once, release.parent / name, lambda path: build(path, base, release))

    with ThreadPoolExecutor() as pool:
        return {"clone": start("clone", build_clone), "bundle": start("bundle", build_bundle)}


@pytest.fixture
def cloned(builds):
    return Root(builds["clone"].result(), CLONER)


@pytest.fixture
def bundled(builds):
    return Root(builds["bundle"].result(), BUNDLER)


def test_a_clone_builds_and_does_the_main_job(cloned):
    cloned.check_main_job("~/ultari/build/ultari", "~/ultari/examples")


def test_the_bundle_builds_and_installs_with_no_network_and_no_apt(bundled):
    assert not (bundled.path / "usr/bin/bwrap").exists()
    bundled.sh(f"far/away/{NAME}/build.sh install")
    bundled.check_main_job("~/.local/bin/ultari", "~/.local/share/doc/ultari/examples")
    bundled.sh(f"far/away/{NAME}/build.sh uninstall")
    assert bundled.sh("find .local -type f -not -path '.local/state/*'") == ""


def test_the_two_builds_are_identical(cloned, bundled):
    first = host("sh", "-c", "sha256sum *", cwd=cloned.home / "ultari/build/dist")
    second = host("sh", "-c", "sha256sum *", cwd=bundled.home / f"far/away/{NAME}/build/dist")
    assert first == second and len(first.splitlines()) == 6
