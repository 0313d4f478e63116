"""Fresh roots to prove things in. They are kept in build/proofs, to look at after a failure."""

import os
import shutil
import subprocess
from pathlib import Path

HERE = Path(__file__).resolve().parent
CHECKOUT = HERE.parents[1]
WORK = CHECKOUT / "build/proofs"
VERSION = (CHECKOUT / "dist/VERSION").read_text().strip()
NAME = f"ultari-{VERSION}"


def host(*argv, **options):
    """Returns the command's output, or fails with the end of it."""
    defaults = {"cwd": CHECKOUT, "text": True, "stdin": subprocess.DEVNULL}
    done = subprocess.run(list(map(str, argv)), capture_output=True, **defaults | options)
    assert done.returncode == 0, f"{argv}\n{done.stdout[-3000:]}\n{done.stderr[-3000:]}"
    return done.stdout


def from_build_scripts(script):
    return host("bash", "-c", f". dist/common.sh; . dist/debian.sh; {script}").strip()


def mirrors():
    """The main archive and the security archive, as the build itself finds them."""
    lines = from_build_scripts("debian_sources_list").splitlines()
    return [line.split()[2] for line in lines[:2]]


def fresh(path):
    shutil.rmtree(path, ignore_errors=True)
    path.mkdir(parents=True)
    return path


def once(path, make):
    """Calls make(path) unless an earlier run finished doing so."""
    done = Path(f"{path}.done")
    if not done.exists():
        make(fresh(path))
        done.touch()
    return path


def debootstrap(path):
    main, security = mirrors()
    extras = "--include=ca-certificates,curl,git,sudo"
    # The /proc that it mounts stays out of the host's sight.
    host("unshare", "--mount", "debootstrap", "--variant=minbase", extras, "bookworm", path, main)
    sources = f"deb {main} bookworm main\ndeb {security} bookworm-security main\n"
    (path / "etc/apt/sources.list").write_text(sources)
    for package in path.glob("var/cache/apt/archives/*.deb"):
        package.unlink()


class Root:
    """A root with one user, who is not root. Commands start in that user's home."""

    def __init__(self, path, uid):
        self.path, self.uid = path, uid
        self.home = path / f"home/{uid}"

    def make_empty(self):
        for folder in ("proc", "dev", "tmp", self.home):
            (self.path / folder).mkdir(parents=True, exist_ok=True)
        (self.path / "tmp").chmod(0o1777)
        os.chown(self.home, self.uid, self.uid)
        return self

    def make_debian(self, base):
        host("cp", "-a", f"{base}/.", self.path)
        name = f"user{self.uid}"
        host("chroot", self.path, "useradd", "-u", self.uid, "-d", f"/home/{self.uid}", name)
        (self.path / "etc/sudoers.d/user").write_text(f"{name} ALL=(ALL) NOPASSWD: ALL\n")
        return self.make_empty()

    def give(self, *sources):
        host("cp", "-R", *sources, self.home)
        host("chown", "-R", f"{self.uid}:{self.uid}", self.home)

    def run(self, *argv, online=False, folder="."):
        start = ["unshare", "--pid", "--kill-child", HERE / "enter", self.path, self.uid, folder]
        return host(*start, "online" if online else "offline", *argv)

    def sh(self, script, **options):
        return self.run("/bin/bash", "-ec", script, **options)

    def check_main_job(self, ultari, examples):
        """A policy lets one request through and stops another, and the log has both."""
        url = "http://host.openshell.internal:8000/local-server.yaml"
        curl = f"{ultari} run --name demo --policy {examples}/local-server.yaml -- curl -sS"
        output = self.sh(
            f"""mkdir -p project && cd project
            {ultari} doctor check
            {curl} {url}
            {curl} -d x=1 -o /dev/null -w 'POST got %{{http_code}}' {url}
            {ultari} logs demo"""
        )
        assert (CHECKOUT / "examples/local-server.yaml").read_text() in output
        assert "POST got 403" in output and "ALLOWED" in output and "DENIED" in output
