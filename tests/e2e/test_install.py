"""The installer, and which bubblewrap an installed Ultari runs. See also tests/release."""

import shutil

import pytest
from rig import layout

pytestmark = pytest.mark.only_as("user")


@pytest.fixture
def tree(ultari):
    """Laid out as the tarball is, with stand-ins for the large files."""
    top = ultari.folder / "tree"
    for name in ("bin/ultari", "libexec/ultari/bwrap", "share/man/man1/ultari-old.1"):
        (top / name).parent.mkdir(parents=True)
        shutil.copy("/usr/bin/true", top / name)
    (top / "share/ultari").mkdir()
    for name in ("ultari.service", "ultari.apparmor"):
        shutil.copy(layout.CHECKOUT / "dist/files" / name, top / "share/ultari")
    shutil.copy(layout.CHECKOUT / "dist/install.sh", top / "install")
    return top


def files_in(folder):
    return {str(path.relative_to(folder)) for path in folder.rglob("*") if not path.is_dir()}


def test_install_upgrade_and_uninstall_touch_only_our_files(ultari, tree):
    prefix = ultari.work / "my apps & tools"
    (prefix / "bin").mkdir(parents=True)
    (prefix / "bin/openshell").write_text("theirs")
    ultari.host(tree / "install", "--prefix", prefix.name, "--link=srt").ok()
    ours = files_in(tree) - {"install"} | {"bin/srt", "share/ultari/installed.txt"}
    assert files_in(prefix) == ours | {"bin/openshell"}
    ultari.host(prefix / "bin/srt").ok()
    for name in ("ultari.service", "ultari.apparmor"):
        assert f'"{prefix}/bin/ultari" ' in (prefix / "share/ultari" / name).read_text()

    (tree / "share/man/man1/ultari-old.1").unlink()
    ultari.host(tree / "install", "--prefix", prefix, "--link", "srt").ok()
    assert files_in(prefix) == ours - {"share/man/man1/ultari-old.1"} | {"bin/openshell"}

    ultari.host(tree / "install", "--uninstall", "--prefix", prefix).ok()
    assert files_in(prefix) == {"bin/openshell"}
    assert not list(prefix.rglob("ultari*"))
    assert "not installed" in ultari.host(tree / "install", "--uninstall").stderr


@pytest.mark.parametrize("target", ["/usr/bin/true", "dangling", None])
def test_a_link_never_replaces_another_program(ultari, tree, target):
    theirs = ultari.home / ".local/bin/srt"
    theirs.parent.mkdir(parents=True)
    theirs.symlink_to(target) if target else theirs.write_text("theirs")
    before = theirs.lstat()
    result = ultari.host(tree / "install", "--link", "openshell", "--link", "srt")
    assert result.returncode == 1 and f"{theirs} is another program" in result.stderr
    assert files_in(ultari.home) == {".local/bin/srt"} and theirs.lstat() == before


@pytest.mark.parametrize("words", [["--link", "ls"], ["--prefix"], ["--prefix="], ["--force"]])
def test_a_bad_option_installs_nothing(ultari, tree, words):
    result = ultari.host(tree / "install", *words)
    assert result.returncode == 1 and "; " in result.stderr
    assert not files_in(ultari.home) and not files_in(ultari.work)


def unpack(ultari, prefix, bwrap):
    for name, source in (("bin/ultari", ultari.path), ("libexec/ultari/bwrap", bwrap)):
        (prefix / name).parent.mkdir(parents=True)
        shutil.copy(source, prefix / name)
    ultari.path = prefix / "bin/ultari"


def test_the_hosts_bwrap_comes_first_and_ours_cannot_be_changed(ultari):
    unpack(ultari, ultari.work, "/usr/bin/false")
    attempts = "echo >> libexec/ultari/bwrap || mv libexec moved || rm libexec/ultari/bwrap"
    assert ultari.sh(f"{attempts} || echo kept").ok() == "kept\n"


@pytest.mark.parametrize("hosts", ["/dev/null", "/usr/bin/false"], ids=["absent", "old"])
def test_ours_is_used_when_the_hosts_does_not_fit(ultari, hosts):
    unpack(ultari, ultari.folder / "unpacked", shutil.which("bwrap"))
    script = f"""
        mount --bind {hosts} "$(which bwrap)"
        mount --bind {ultari.folder}/unpacked /tmp
        exec unshare --map-user=$1 --map-group=$1 /tmp/bin/ultari run -- echo fenced
    """
    ultari.call("gateway", "start").ok()
    uid = ultari.work.stat().st_uid
    result = ultari.host("unshare", "--map-root-user", "--mount", "sh", "-ec", script, "sh", uid)
    assert result.ok() == "fenced\n"
