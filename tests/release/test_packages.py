"""What `./build.sh dist` writes, each used as its user would."""

import hashlib
import json
import re
import shutil

import pytest
from roots import CHECKOUT, HERE, NAME, VERSION, WORK, Root, fresh, host, once

FENCED = """\
getpid: allowed
ptrace: EPERM
keyctl: EPERM
memfd_create: ENOSYS
openat2: ENOSYS
packet socket: EAFNOSUPPORT
set-id file: EPERM
set-id chmod: EPERM
unshare: EPERM
"""


def unpack(dist, arch, folder):
    host("tar", "-xzf", dist / f"{NAME}-{arch}.tar.gz", "-C", folder)
    return folder / f"{NAME}-{arch}"


def compile_static(arch, name, output):
    host(f"{arch}-linux-gnu-gcc", "-static", "-D_GNU_SOURCE", "-o", output, HERE / name)


def assert_fenced(outside, inside):
    assert inside == FENCED
    assert set(outside.splitlines()) & set(FENCED.splitlines()) == {"getpid: allowed"}
    assert len(outside.splitlines()) == len(FENCED.splitlines())


@pytest.fixture(scope="module")
def tree(dist):
    return unpack(dist, "x86_64", fresh(WORK / "tree"))


def test_every_file_has_its_checksum(dist):
    checked = re.findall(r"(.*): OK", host("sha256sum", "-c", "SHA256SUMS", cwd=dist))
    assert {*checked, "SHA256SUMS"} == {file.name for file in dist.iterdir()}
    assert len(checked) == 9


@pytest.mark.parametrize("arch, machine", [("x86_64", "X86-64"), ("aarch64", "AArch64")])
def test_the_programs_are_static_and_stripped_and_as_the_sbom_says(dist, tmp_path, arch, machine):
    top = unpack(dist, arch, tmp_path)
    for program in ("bin/ultari", "libexec/ultari/bwrap"):
        facts = host("readelf", "--headers", "--dynamic", top / program)
        assert machine in facts and not re.search(r"INTERP|NEEDED|\.symtab|\.debug", facts)

    sbom = json.loads((dist / f"{NAME}-{arch}.cdx.json").read_text())
    for file in (dist / f"{NAME}-{arch}", top / "bin/ultari"):
        digest = hashlib.sha256(file.read_bytes()).hexdigest()
        assert sbom["metadata"]["component"]["hashes"][0]["content"] == digest
    listed = {part["name"]: part["version"] for part in sbom["components"]}
    view = CHECKOUT / ("build/aarch64" if arch == "aarch64" else "")
    for line in (view / "build/libraries.txt").read_text().splitlines():
        assert listed[line.split()[0]] == line.split()[1]
    said = host(f"qemu-{arch}", top / "libexec/ultari/bwrap", "--version")
    assert said.split() == ["bubblewrap", listed["bubblewrap"].partition("-")[0]]


@pytest.mark.parametrize("arch, platform", [("x86_64", "amd64"), ("aarch64", "arm64")])
def test_the_image_holds_that_executable_alone(dist, tmp_path, arch, platform):
    copy = ["copy", f"oci-archive:{dist}/{NAME}.oci.tar", f"dir:{tmp_path}/image"]
    host("skopeo", "--insecure-policy", "--override-arch", platform, *copy)
    (layer,) = json.loads((tmp_path / "image/manifest.json").read_text())["layers"]
    archive = tmp_path / "image" / layer["digest"].removeprefix("sha256:")
    assert host("tar", "-xvf", archive, cwd=tmp_path).split() == ["ultari"]
    assert (tmp_path / "ultari").read_bytes() == (dist / f"{NAME}-{arch}").read_bytes()


def test_every_recipe_has_its_licence(tree):
    licences = tree / "share/doc/ultari/licences"
    for recipe in (CHECKOUT / "dist/recipes").iterdir():
        assert (licences / recipe.stem / "copyright").stat().st_size
    assert "LESSER GENERAL PUBLIC LICENSE" in (licences / "bubblewrap/COPYING").read_text()


def test_the_source_that_travels_with_bwrap_builds_that_very_program(tree, tmp_path):
    source = tree / "share/doc/ultari/licences/bubblewrap/bwrap-source.tar.gz"
    host("tar", "-xzf", source, cwd=tmp_path)
    cache = f"ULTARI_BUILD_CACHE={tmp_path}/cache"
    host("unshare", "--net", "env", cache, "bwrap-source/dist/build-bwrap.sh", cwd=tmp_path)
    host("cmp", tmp_path / "bwrap-source/build/bwrap", tree / "libexec/ultari/bwrap")


def test_each_command_has_a_man_page_that_says_what_its_help_does(tree):
    pending, seen = [[]], set()
    while pending:
        words = pending.pop()
        page = tree / "share/man/man1" / ("-".join(["ultari", *words]) + ".1")
        seen.add(page)
        shown = host("sh", "-c", 'MANWIDTH=500 LC_ALL=C.UTF-8 man --warnings -l "$0" 2>&1', page)
        assert "troff:" not in shown, shown
        text = host(tree / "bin/ultari", *words, "--help")
        assert set(re.findall(r"--[a-z][\w-]*", text)) == set(re.findall(r"--[a-z][\w-]*", shown))
        assert " ".join(text.splitlines()[0].split()) in " ".join(shown.split())
        commands = text.partition("\nCommands:\n")[2].partition("\n\n")[0]
        pending += [[*words, name] for name in re.findall(r"^  (\S+)", commands, re.M)]
    assert seen == set((tree / "share/man/man1").iterdir()) and len(seen) > 50


def test_the_deb_installs_does_the_main_job_and_leaves_nothing(dist, base):
    root = Root(fresh(WORK / "deb"), 1000).make_debian(base)
    root.give(dist / f"ultari_{VERSION}_amd64.deb")
    assert root.sh("sudo dpkg -i ultari_*.deb >&2; dpkg --verify ultari") == ""
    root.check_main_job("ultari", "/usr/share/doc/ultari/examples")
    complete = "COMP_WORDS=(ultari sand); COMP_CWORD=1; _ultari; echo $COMPREPLY"
    assert root.sh(f". /usr/share/bash-completion/completions/ultari; {complete}") == "sandbox\n"
    profile = root.path / "etc/apparmor.d/ultari"
    assert not profile.is_symlink()

    root.sh("sudo install -D /dev/null /etc/apparmor.d/abi/4.0; sudo dpkg -i ultari_*.deb")
    assert "userns," in root.sh("cat /etc/apparmor.d/ultari")
    assert root.sh("sudo dpkg -r ultari >&2; sudo find /usr /etc -name '*ultari*'") == ""


def test_the_tarball_installs_for_everyone_through_sudo(dist, base):
    root = Root(fresh(WORK / "tarball"), 1000).make_debian(base)
    root.give(dist / f"{NAME}-x86_64.tar.gz")
    install = f"{NAME}-x86_64/install --prefix /usr/local"
    root.sh(f"umask 077; tar -xzf *.tar.gz; {install} --link openshell")
    root.check_main_job("openshell", "/usr/local/share/doc/ultari/examples")
    assert root.sh(f"{install} --uninstall; find /usr/local -type f -o -name openshell") == ""


def test_the_tarball_needs_no_libc_and_no_bubblewrap(dist):
    root = Root(fresh(WORK / "empty"), 1000).make_empty()
    unpack(dist, "x86_64", root.path / "tmp")
    project = fresh(WORK / "project")
    compile_static("x86_64", "probe.c", project / "probe")
    root.give(project)
    probe, ultari = "/home/1000/project/probe", f"/tmp/{NAME}-x86_64/bin/ultari"
    assert {path.name for path in root.path.iterdir()} == {"dev", "home", "proc", "tmp"}
    assert_fenced(root.run(probe), root.run(ultari, "run", "--", probe, folder="project"))


def test_aarch64_passes_the_unit_tests():
    assert re.search(r"^\d{3,} passed, 0 failed", host("./build.sh", "test", "aarch64"), re.M)


def test_aarch64_fences_on_a_real_kernel(dist):
    kernel = once(WORK / "arm64-kernel", lambda path: host(HERE / "fetch-arm64-kernel", path))
    guest = fresh(WORK / "arm64-guest")
    shutil.move(unpack(dist, "aarch64", guest), guest / "opt")
    (guest / "home/project").mkdir(parents=True)
    compile_static("aarch64", "probe.c", guest / "home/project/probe")
    compile_static("aarch64", "init.c", guest / "init")
    host("chown", "-R", "1000:1000", guest / "home")
    host("sh", "-c", "find . | cpio -o -H newc >../arm64-initrd", cwd=guest)
    console = host(
        *"qemu-system-aarch64 -M virt -cpu cortex-a72 -m 1024 -nic none -no-reboot".split(),
        *("-display", "none", "-serial", "stdio", "-append", "quiet loglevel=0 panic=-1"),
        *("-kernel", next(kernel.glob("src/**/vmlinuz-*")), "-initrd", WORK / "arm64-initrd"),
        timeout=1200,
    )
    assert console.count("== ") == 3, console
    assert "Namespaces cannot be made inside the fence" in console
    assert_fenced(*re.sub(r"^ultari: .*\n", "", console, flags=re.M).split("== \n")[1:3])
