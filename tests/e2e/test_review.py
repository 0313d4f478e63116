"""`run --review`, `diff`, `apply` and `discard`."""

import json
import os
import stat

import pytest

from rig.product import wait_until
from rig.shell import Shell

GIT = "git -c user.name=Test -c user.email=test@example.com"
REVIEW = {"flags": ["--review"], "name": "r"}

TREE = """
    mkdir -p src/deep gone/sub to-file renewed shut moved
    seq 100 > src/a; seq 3 > src/deep/b; echo 1 > gone/sub/c; echo 2 > to-file/d; echo 3 > to-folder
    echo 4 > renewed/old; echo 5 > renewed/same; echo 6 > tool; echo 7 > old-name; echo 8 > touched
    echo 9 > moved/e; echo 10 > to-link; ln -s src link; ln -s src/a to-plain; printf 'a\\0b' > blob
    echo 11 > twin; ln twin other-twin
"""
WORK = """
    set -e
    sed -i -e 5d -e 's/^50$/fifty/' -e '$s/$/\\r/' src/a; printf 4 >> src/deep/b
    rm -r gone to-file to-folder renewed to-link to-plain link
    echo f > to-file; mkdir to-folder renewed; echo g > to-folder/g; echo 5 > renewed/same
    ln -s /etc to-link; echo h > to-plain; mkdir link; echo i > link/a
    chmod 755 tool; chmod 700 shut; mv old-name new-name; mv moved there; touch touched
    mkdir -p empty sealed; echo j > sealed/j; chmod 500 sealed; echo k > 'odd name é'
    echo x | tee twin > other-twin; printf 'a\\0c' > blob
"""


def snapshot(top):
    found = {}
    for folder, folders, files in os.walk(top):
        for path in (os.path.join(folder, name) for name in folders + files):
            mode = os.lstat(path).st_mode
            content = os.readlink(path) if stat.S_ISLNK(mode) else None
            if stat.S_ISREG(mode):
                with open(path, "rb") as file:
                    content = file.read()
            found[os.path.relpath(path, top)] = (mode, os.lstat(path).st_uid, content)
    return found


def on_host(ultari, script, **options):
    return ultari.host("sh", "-ec", script, **options).ok()


def changes(ultari, field="state"):
    listed = json.loads(ultari.call("diff", "r", "-o", "json").ok())["changes"]
    return {change["path"]: change[field] for change in listed}


def test_applying_gives_what_working_in_place_gives(ultari):
    direct, patched = ultari.folder / "direct", ultari.folder / "patched"
    for folder in (ultari.work, direct, patched):
        folder.mkdir(exist_ok=True)
        on_host(ultari, TREE, cwd=folder)
    before = snapshot(ultari.work)
    on_host(ultari, WORK, cwd=direct)
    result = ultari.sh(f"umask {on_host(ultari, 'umask')}{WORK}", **REVIEW)
    assert result.ok() == "" and "see 'ultari diff r'" in result.stderr
    assert snapshot(ultari.work) == before

    kinds = changes(ultari, "change")
    assert (kinds["src/a"], kinds["gone/sub/c"]) == ("modified", "deleted")
    assert (kinds["new-name"], kinds["to-file"]) == ("added", "replaced")
    assert not {"touched", "renewed/same", "src"} & kinds.keys()
    listing = ultari.call("diff", "r").ok()
    assert "to-link -> /etc\n" in listing and "tool (mode 644 to 755)\n" in listing
    assert "Binary files a/blob and b/blob differ" in ultari.call("diff", "r", "-p").ok()
    patch = ultari.call("diff", "r", "--raw", "src", "tool", "odd name é", text=False).stdout
    ultari.host("git", "apply", cwd=patched, input=patch, text=False).ok()
    for path in ("src/a", "src/deep/b", "tool", "odd name é"):
        assert snapshot(patched)[path] == snapshot(direct)[path]

    ultari.call("apply", "r", "./link/a").ok()
    ultari.call("apply", "r", "deep/", cwd=ultari.work / "src").ok()
    assert snapshot(ultari.work)["src/a"] == before["src/a"]
    assert (ultari.work / "src/deep/b").read_text() == "1\n2\n3\n4"
    assert "has no change at 'link/a'" in ultari.call("apply", "r", "link/a").stderr
    ultari.call("apply", "r").ok()
    assert snapshot(ultari.work) == snapshot(direct)
    assert not list((ultari.state / "reviews").iterdir())


def test_what_the_host_changed_meanwhile_is_not_overwritten(ultari):
    on_host(ultari, "mkdir d e f; for n in during after lost calm d/x e/x f/x; do echo 0 >$n; done")
    outside = ultari.folder / "outside"
    outside.mkdir()
    shell = Shell(ultari, **REVIEW)
    assert shell.can("for n in during after lost calm new e/y; do echo box >> $n; done; rm -r d f")
    assert changes(ultari)["during"] == "ready"
    assert "still running" in ultari.call("apply", "r").stderr
    assert "still running" in ultari.call("discard", "r").stderr
    on_host(ultari, "echo 1 > during; touch -d 2001-01-01 during; rm lost; echo 1 > d/y")
    shell.finish()
    on_host(ultari, f"echo 1 | tee after new f/z; rm -r e; ln -s {outside} e")

    conflicts = {path for path, state in changes(ultari).items() if state == "conflict"}
    assert conflicts == {"during", "after", "lost", "new", "d/y", "e/y"}
    before = snapshot(ultari.work)
    refused = ultari.call("apply", "r")
    assert refused.returncode == 1 and "during: changed on the host" in refused.stderr
    assert "is now a link" in ultari.call("apply", "r", "e", "--force").stderr
    assert snapshot(ultari.work) == before and not list(outside.iterdir())

    ultari.call("apply", "r", "--force", "after").ok()
    ultari.call("discard", "r", "during", "lost", "new", "d/y", "e").ok()
    ultari.call("apply", "r").ok()
    assert on_host(ultari, "cat after during calm d/* f/*") == "0\nbox\n1\n0\nbox\n1\n1\n"


def test_names_and_contents_stay_text(ultari):
    ultari.sh(r"""printf 'a\033[2J\tb\r\n' > "$(printf 'x\033]0;\n\377')" """, **REVIEW).ok()
    for flags in ([], ["-p"], ["-o", "json"], ["-o", "yaml"]):
        shown = ultari.call("diff", "r", *flags, text=False).stdout
        assert shown and not set(shown) & {0x1B, 0x0D, 0xFF}
    assert "+a\\u{1b}[2J\tb\\u{d}\n" in ultari.call("diff", "r", "-p").ok()
    ultari.call("apply", "r").ok()
    assert os.listdir(bytes(ultari.work)) == [b"x\033]0;\n\377"]


@pytest.mark.parametrize("start", ["work", "linked", "work/sub"])
def test_commits_are_held_back_too(ultari, start):
    on_host(ultari, "git init -q; mkdir sub; echo 1 | tee a sub/a; git add .")
    on_host(ultari, f"{GIT} commit -qm first")
    if start == "linked":
        on_host(ultari, "git worktree add -q ../linked")
    ultari.work = ultari.folder / start
    script = f"""set -e; echo 2 > a; {GIT} commit -qam second; git gc -q; git tag v
        git remote add origin https://example.com/r; git config core.fsmonitor ./x"""
    ultari.sh(script, **REVIEW).ok()
    assert on_host(ultari, "git log --all --format=%s; git remote") == "first\n"
    on_host(ultari, "touch -d 2001-01-01 .; git update-index --force-write-index")
    assert ".git/refs/tags/v\n" in ultari.call("diff", "r").ok()
    ultari.call("apply", "r").ok()
    after = on_host(ultari, "git fsck; git status -s; git log --format=%s v; git remote")
    assert after == "second\nfirst\norigin\n"
    assert "fsmonitor" not in on_host(ultari, "git config -l")


def test_a_repository_made_inside_lands_without_its_hooks(ultari):
    script = f"""set -e; git init -q a/b; cd a/b; {GIT} commit -q --allow-empty -m made
        echo x > .git/hooks/post-commit; git config core.fsmonitor ./x"""
    ultari.sh(script, **REVIEW).ok()
    assert "post-commit: it could make the host's git run" in ultari.call("apply", "r").stderr
    assert on_host(ultari, "git -C a/b log --format=%s") == "made\n"
    assert "fsmonitor" not in (ultari.work / "a/b/.git/config").read_text()
    assert not (ultari.work / "a/b/.git/hooks/post-commit").exists()


def test_a_run_that_only_looks_leaves_nothing_to_review(ultari):
    on_host(ultari, "git init -q --object-format=sha256; touch a; git add a; touch -d yesterday a")
    script = "cp .git/index /tmp; git status; ! cmp -s .git/index /tmp/index"
    result = ultari.sh(script, **REVIEW)
    assert result.returncode == 0 and "nothing to review" in result.stderr


def test_a_branch_that_the_host_moved_and_packed_is_a_conflict(ultari):
    commit = f"{GIT} commit -q --allow-empty -m"
    on_host(ultari, f"git init -qb main; {commit} first; git pack-refs --all")
    shell = Shell(ultari, **REVIEW)
    assert shell.can(f"{commit} box")
    on_host(ultari, f"{commit} host; git pack-refs --all")
    shell.finish()
    assert changes(ultari)[".git/refs/heads/main"] == "conflict"


def test_a_file_that_the_host_removed_and_the_sandbox_replaced_is_a_conflict(ultari):
    on_host(ultari, "git init -q; mkdir d; echo 0 | tee a b c d/e; git add .; echo 0 > untracked")
    on_host(ultari, "mkdir -p far/off; cd far/off; seq 10000 | xargs touch; echo 0 > x")
    shell = Shell(ultari, **REVIEW)
    assert shell.can("sed -i s/0/1/ a b c d/e untracked far/off/x && echo 1 > new")
    assert shell.can("mkdir both && echo 1 > both/ours")
    on_host(ultari, "rm -r a d untracked far/off/x; git rm -qf b; mkdir both; touch both/theirs")
    shell.finish()
    conflicts = {path for path, state in changes(ultari).items() if state == "conflict"}
    assert conflicts == {"a", "b", "d", "d/e", "untracked", "far/off/x"}


def test_nothing_is_lost_to_a_kill_a_reused_name_or_a_failed_apply(ultari):
    (ultari.work / "z").mkdir()
    shell = Shell(ultari, **REVIEW)
    assert shell.can("echo a > a; head -c 100000 /dev/zero > z/big")
    shell.process.kill()
    shell.process.wait()
    assert "still wait for review" in ultari.run("true", **REVIEW).stderr
    wait_until(lambda: ultari.call("sandbox", "delete", "r").returncode == 0)
    assert ultari.call("diff").ok() == "r\n"

    cut_short = ultari.host("sh", "-c", 'ulimit -f 20; exec "$0" apply r', ultari.path)
    assert cut_short.returncode != 0 and (ultari.work / "a").exists()
    assert changes(ultari) == {"z/big": "ready"}
    ultari.call("apply", "r").ok()
    assert snapshot(ultari.work).keys() == {"a", "z", "z/big"}

    assert "nothing changed" in ultari.run("cat", "a", **REVIEW).stderr
    ultari.sh("rm -r a z", **REVIEW).ok()
    ultari.call("discard", "r").ok()
    assert (ultari.work / "a").exists() and ultari.call("diff").ok() == ""
    assert "no changes wait" in ultari.call("apply", "r").stderr
    assert "not a sandbox name" in ultari.call("discard", "../sandboxes").stderr


def test_apply_screens_the_layer_for_itself(ultari):
    """The layer is filled from outside, as if the fence had been killed before it could tidy up."""
    on_host(ultari, "git init -q; mkdir keep; echo secret > .env")
    rules = {"deny_write": ["keep", "*.pem", "conf/prod"], "deny_read": [".env"]}
    rules |= {"include_workdir": True, "read_only": ["/usr", "/lib", "/bin", "/etc"]}
    shell = Shell(ultari, policy={"version": 1, "filesystem_policy": rules}, **REVIEW)
    assert not shell.can("cat .env") and not shell.can("touch keep/x")
    assert shell.can("echo > fine; echo > k.pem; mkfifo pipe")
    shell.finish()
    review = ultari.state / "reviews/r"
    (review / "list").unlink()
    script = """mkdir -p keep .git/hooks sub; echo x | tee keep/x .env .git/hooks/pre-commit setuid
        chmod 6755 setuid; ln -s sub conf; echo 'gitdir: ../bare' > sub/.git; ln -s /tmp .git/logs
        git init -q new; git init -q --bare bare; echo x | tee bare/hooks/update bare/info/code
        git -C new config core.pager evil; git -C new config user.name Kept"""
    on_host(ultari, script, cwd=review / "0/upper")

    refused = {path for path, state in changes(ultari).items() if state == "refused"}
    assert refused == {"keep/x", ".env", "k.pem", "pipe", "conf", "sub/.git", ".git/logs"} | {
        ".git/hooks/pre-commit",
        "bare/hooks/update",
    }
    assert all("bare/info/code" in ultari.call("diff", "r", *how).ok() for how in ([], ["-p"]))
    result = ultari.call("apply", "r", "--force")
    assert result.returncode == 1 and "core.pager" in result.stderr
    after = snapshot(ultari.work)
    assert refused & after.keys() == {".env"} and after[".env"][2] == b"secret\n"
    assert stat.S_IMODE(after["setuid"][0]) == 0o755 and "fine" in after
    assert b"Kept" in after["new/.git/config"][2] and b"evil" not in after["new/.git/config"][2]
    assert changes(ultari).keys() == refused


def test_a_writable_parent_is_refused(ultari):
    inner = ultari.work / "inner"
    inner.mkdir()
    result = ultari.run("touch", "x", flags=["--review", "--write", ".."], cwd=inner)
    assert "--review cannot hold changes back" in result.stderr
    assert not list(inner.iterdir()) and ultari.call("diff").ok() == ""


@pytest.mark.drivers("docker")
def test_other_drivers_hold_changes_back(ultari):
    ultari.sh("echo box > new", **REVIEW).ok()
    assert not (ultari.work / "new").exists()
    ultari.call("apply", "r").ok()
    assert (ultari.work / "new").read_text() == "box\n"
