"""`sandbox upload`, `sandbox download` and `create --upload`."""

import os

import pytest


@pytest.fixture
def box(ultari):
    ultari.create().ok()
    return ultari


def upload(box, *words):
    return box.call("sandbox", "upload", box.name, *words)


def download(box, *words):
    return box.call("sandbox", "download", box.name, *words)


def describe(top):
    def entry(path):
        content = os.readlink(path) if path.is_symlink() else path.is_file() and path.read_bytes()
        return content, path.lstat().st_mode

    return {str(path.relative_to(top)): entry(path) for path in top.rglob("*")}


def test_a_tree_comes_back_as_it_went(box):
    box.host("sh", "-ec", """
        mkdir -p tree/empty tree/a/b; cd tree; git init -q; ln -s /etc/passwd out; ln -s gone broken
        echo x > a/b/run; chmod 750 a/b/run; echo y > "$(printf 'odd\\nname\\377')"; : > a/nothing
        head -c 5000000 /dev/urandom > big""").ok()
    upload(box, "tree").ok()
    assert box.exec("cat", "tree/a/b/run").ok() == "x\n"
    download(box, "/sandbox/tree", "back").ok()
    assert describe(box.work / "back") == describe(box.work / "tree")


def test_destinations(box):
    (box.work / "f").write_text("data")
    for destination in ((), ("renamed",), ("new/folder/",), ("new",), ("/tmp",)):
        upload(box, "f", *destination).ok()
    upload(box, ".", "here").ok()
    assert box.exec_sh("cat f renamed new/folder/f new/f /tmp/f here/f").ok() == "data" * 6
    for words in (("renamed",), ("f", "copy"), ("f", "into/"), ("new",)):
        download(box, *words).ok()
    for path in ("renamed", "copy", "into/f", "new/folder/f"):
        assert (box.work / path).read_text() == "data"
    assert "cannot write /usr/f" in upload(box, "f", "/usr").stderr
    assert "cannot upload absent" in upload(box, "absent").stderr


def test_a_folder_in_the_place_of_a_file_replaces_nothing(box):
    box.exec_sh("""
        mkdir report.txt log notes out
        echo new | tee report.txt/added log/mine notes/.profile out/added""").ok()
    (box.work / "mine").write_text("old")
    for name in ("report.txt", "log", "notes"):
        result = download(box, name, ".")
        assert result.returncode == 1 and f"write it as {name}/" in result.stderr
    assert os.listdir(box.work) == ["mine"] and (box.work / "mine").read_text() == "old"
    (box.work / "empty").mkdir()
    for words in (("out", "."), ("log/", "."), ("notes", "empty"), *[("log", "./log")] * 2):
        download(box, *words).ok()
    for path in ("added", "mine", "empty/.profile", "log/mine"):
        assert (box.work / path).read_text() == "new\n"


def test_holes_stay_holes_and_too_many_are_refused(box):
    box.host("sh", "-ec", """
        mkdir d; cd d; truncate -s 1T huge; echo a > some; truncate -s 8M some
        echo b >> some; truncate -s 16M some""").ok()
    result = upload(box, "d")
    assert result.returncode == 1 and "skipped d/huge: sparse files" in result.stderr
    download(box, "d/some").ok()
    assert (box.work / "some").read_bytes() == (box.work / "d/some").read_bytes()
    assert (box.work / "some").stat().st_blocks * 512 < 12 << 20


def test_special_files_are_reported_and_set_id_bits_dropped(box):
    box.host("sh", "-ec", "mkdir d; mkfifo d/pipe; touch d/tool; chmod 6755 d/tool").ok()
    result = upload(box, "d")
    assert result.returncode == 0 and "skipped d/pipe" in result.stderr
    assert box.exec_sh("stat -c '%n %a' d/*").ok() == "d/tool 755\n"
    box.exec("mkfifo", "d/inner").ok()
    assert "skipped d/inner" in download(box, "d", "back").stderr


@pytest.mark.parametrize("index_version", ["2", "4"])
def test_what_git_ignores_is_left_out(box, index_version):
    box.host("sh", "-ec", f"""
        mkdir r; cd r; git init -q; mkdir -p build src/build src/gen/x logs docs/a/b
        printf '\\357\\273\\277*.log\\r\\n!keep.log\\n' > .gitignore
        printf '/build/\\n# note\\ndocs/**/*.tmp  \\nlogs\\nHEAD\\n' >> .gitignore
        echo 'gen/**' > src/.gitignore; echo '.env' >> .git/info/exclude
        touch a.log keep.log .env build/o build/tracked src/build/o src/gen/x/y src/b.log src/c
        touch docs/t.tmp docs/a/b/t.tmp docs/a/t.md logs/l
        git add -f build/tracked src/c; git update-index --index-version {index_version}""").ok()

    def listed(folder):
        return box.host("git", "-C", folder, "ls-files", "-co", "--exclude-standard").ok().split()

    def arrived(folder):
        found = box.exec_sh(f"cd {folder}; find . -name .git -prune -o -type f -printf '%P\\n'")
        return sorted(found.ok().split())

    assert "that git ignores" in upload(box, "r").stderr
    assert arrived("r") == sorted(listed("r"))
    box.exec("test", "-f", "r/.git/HEAD").ok()
    upload(box, "r/src").ok()
    assert arrived("src") == sorted(listed("r/src"))
    upload(box, "--no-git-ignore", "r").ok()
    assert ".env" in arrived("r")


def test_the_state_folder_is_never_uploaded(box):
    assert "state folder" in upload(box, "..").stderr
    assert box.exec("ls").ok().split() == ["home", "work"]


def test_a_download_stays_in_the_work_directory(box):
    box.exec("ln", "-s", "/etc", "etc").ok()
    for path in ("/etc/passwd", "../etc", "etc/passwd"):
        result = download(box, path)
        assert result.returncode == 1 and "outside the work directory" in result.stderr
    assert not os.listdir(box.work)


def test_the_host_never_follows_a_link_of_the_workload(box):
    private = box.folder / "private"
    private.mkdir()
    (private / "f").write_text("untouched")
    box.exec_sh(f"mkdir d; ln -s {private} d/sub; ln -s {private}/f d/file").ok()
    download(box, "d").ok()
    box.exec_sh("rm d/sub d/file; echo new > d/file").ok()
    download(box, "d").ok()
    assert (box.work / "d/file").read_text() == "new\n"
    box.exec_sh("mkdir d/sub; echo new > d/sub/f").ok()
    for result in (download(box, "d"), download(box, "d/sub/f", "d/sub"), upload(box, "d/sub/f")):
        assert result.returncode == 1 and "symbolic link" in result.stderr
    assert os.listdir(private) == ["f"] and (private / "f").read_text() == "untouched"


def test_create_uploads(ultari):
    (ultari.work / "f").write_text("data")
    ultari.create(flags=("--upload", "f", "--upload", "f:sub/g")).ok()
    assert ultari.exec("cat", "f", "sub/g").ok() == "datadata"
    assert ultari.create(flags=("--upload", "absent")).returncode == 1
    assert ultari.create("true", flags=("--upload", "f")).returncode == 2
    assert len(ultari.names()) == 1
