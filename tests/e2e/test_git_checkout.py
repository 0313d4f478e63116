"""Everyday git in a shared checkout, with the host's git at work beside it."""

import os
import signal
from contextlib import suppress

import pytest

from rig.census import GONE, descendants, living
from rig.checkout import add_submodule, host, make_repository
from rig.policies import files
from rig.product import wait_until
from rig.shell import Shell


@pytest.fixture
def checkout(ultari):
    return make_repository(ultari, ultari.work)


def quietly(result):
    """The output of a run in which nothing was refused."""
    assert "ultari:" not in result.stderr
    return result.ok()


def test_a_day_of_work_reaches_the_host(ultari, checkout):
    remote = ultari.folder / "remote.git"
    host(ultari, f"git init -q --bare {remote}; git branch packed; git tag -am v v1; git gc -q")
    script = f"""
        set -e
        git remote add origin {remote}; git remote add web git@example.com:team/app.git
        git switch -qc topic; echo two > b; git add b; git commit -qm second
        git push -qu origin topic
        echo stashed > b; git stash -q; echo popped > b; git stash -q; git stash pop -q
        git checkout -q b; git switch -q main; echo three > c; git add c; git commit -qm third
        git switch -q topic; git rebase -q main; git branch -qD packed; git branch -m renamed
        git gc -q; git pack-refs --all; git fsck --no-dangling
        echo staged > d; git add d
    """
    quietly(ultari.sh(script, policy=files([], [remote])))
    assert host(ultari, "git log --format=%s") == "second\nthird\nfirst\n"
    assert host(ultari, "git status -sb") == (
        "## renamed...origin/topic [ahead 2, behind 1]\nA  d\n"
    )
    assert host(ultari, "git branch --format='%(refname:short)'; git tag") == "main\nrenamed\nv1\n"
    assert host(ultari, "git remote; git show stash:b") == "origin\nweb\nstashed\n"
    assert host(ultari, f"git fsck --no-dangling; git -C {remote} log -1 --format=%s topic") == (
        "second\n"
    )
    assert "packRefs" not in (checkout / ".git/config").read_text()


@pytest.mark.drivers
@pytest.mark.shares_files
def test_each_side_sees_the_others_work_during_the_run(ultari, checkout):
    shell = Shell(ultari)
    host(ultari, "git config user.name Host; git switch -qc side; touch h; git add h; git gc -q")
    assert shell.can("git rev-parse --verify side")  # packed, and seen at once
    assert shell.can("git config user.name | grep Host && git ls-files | grep h")
    assert shell.can("git branch --show-current | grep side")
    assert shell.can("git commit -m inside && git config user.name Inside && git switch -c next")
    assert host(ultari, "git log -1 --format=%an:%s side") == "Host:inside\n"
    wait_until(lambda: host(ultari, "git config user.name; git branch --show") == "Inside\nnext\n")
    assert shell.finish() == ""
    assert host(ultari, "git status -s") == ""


def test_no_commit_is_lost_while_the_host_commits_and_packs(ultari, checkout):
    commits = """
        for i in $(seq 20); do
            git update-ref refs/heads/$1 $(git commit-tree -m $i -p $1 main^{tree}) || exit
            eval "$2"
        done
    """
    host(ultari, "git branch inner; git branch outer; for i in $(seq 20); do git tag t$i; done")
    host(ultari, "git pack-refs --all")
    patient = "git -c core.packedRefsTimeout=30000"
    host(ultari, "git config core.filesRefLockTimeout 30000")
    shell = Shell(ultari)
    outer = ultari.spawn("sh", "-c", commits, "sh", "outer", f"{patient} pack-refs --all")
    assert shell.can(f"set inner '{patient} tag -d t$i'; {commits}")
    assert outer.wait() == 0
    assert all("refs/rescued/" in line for line in shell.finish().splitlines())
    assert host(ultari, "git rev-list --count inner; git rev-list --count outer") == "21\n21\n"
    assert host(ultari, "git tag") == ""


def test_a_refresh_of_the_index_does_not_undo_the_hosts_commit(ultari, checkout):
    """The host's git keeps its lock for as long as the editor is open."""
    editor = "touch .git/editing; until test -e close; do sleep .01; done; rm close; echo m >"
    shell = Shell(ultari)
    for text, inside in [("two", "touch b; git status"), ("three", "touch c; git add c")]:
        host(ultari, f"rm -f .git/editing; touch b; git add b; echo {text} > a")
        commit = ultari.spawn("git", "-c", f"core.editor={editor}", "commit", "-qa")
        wait_until((checkout / ".git/editing").exists)
        assert shell.can(f"git status; touch -d yesterday b; git status; {inside}; touch close")
        assert commit.wait() == 0
        if text == "two":
            assert shell.can("git diff --cached --quiet")
            assert host(ultari, "git status -s") == ""
    said = shell.finish()
    [aside] = checkout.glob(".git/index.set-aside-*")
    assert aside.name in said and "c" in host(ultari, "git ls-files").split()
    assert host(ultari, f"GIT_INDEX_FILE={aside} git show :a") == "three\n"


def kill_outright(shell):
    processes = living([shell.process.pid, *descendants(shell.process.pid)])
    ours = [pid for pid, process in processes.items() if "gateway" not in process.words]
    assert len(ours) > 3
    for sent in (signal.SIGSTOP, signal.SIGKILL):
        for pid in reversed(ours):
            with suppress(*GONE):
                os.kill(pid, sent)
    shell.finish()


def test_a_kill_loses_no_commit_and_leaves_no_litter(ultari, checkout):
    before = set(checkout.rglob("*"))
    shell = Shell(ultari)
    assert set(checkout.rglob("*")) == before
    assert shell.can("git commit -m kept --allow-empty")
    kill_outright(shell)
    assert host(ultari, "git log --format=%s; git status -s; git fsck") == "kept\nfirst\n"


@pytest.mark.parametrize("host_packs", [False, True])
def test_refs_packed_just_before_a_kill_are_restored(ultari, checkout, host_packs):
    host(ultari, "git pack-refs --all")
    shell = Shell(ultari)
    lock = checkout / ".git/packed-refs.lock"
    lock.touch()  # keeps the sandbox's version from arriving
    assert shell.can("git commit -m kept --allow-empty && git tag v1 && git pack-refs --all")
    kill_outright(shell)
    lock.unlink()
    assert host(ultari, "git tag; git log --format=%s") == "first\n"
    host(ultari, "git pack-refs --all" if host_packs else "touch -d yesterday .git/packed-refs")
    wait_until(lambda: "restored the refs" in ultari.run("git", "status").stderr)
    kept = "--glob=refs/rescued" if host_packs else "main"
    assert host(ultari, f"git tag; git log --format=%s {kept}; git fsck") == "v1\nkept\nfirst\n"
    assert not (checkout / ".git/.ultari").exists()


def test_a_large_index_is_whole_from_the_first_read(ultari, checkout):
    blob = host(ultari, "git rev-parse HEAD:a").strip()
    host(ultari, f"seq -f '100644 {blob}\tfile-%g' 3000 | git update-index --index-info")
    script = "grep -q file-3000 .git/index && git rm -q a && git ls-files | wc -l"
    assert quietly(ultari.sh(script)) == "3000\n"
    assert quietly(ultari.sh("tar cf /dev/null .")) == ""
    assert host(ultari, "git ls-files | wc -l") == "3000\n"


def test_what_a_stale_lock_keeps_out_is_left_beside_it(ultari, checkout):
    (checkout / ".git/index.lock").touch()
    result = ultari.sh("touch b; git add b")
    [aside] = checkout.glob(".git/index.set-aside-*")
    assert aside.name in result.stderr
    assert host(ultari, f"GIT_INDEX_FILE={aside} git ls-files") == "a\nb\n"


def test_a_rebase_can_be_finished_on_the_other_side(ultari, checkout):
    host(ultari, "git switch -qc topic; echo t > a; git commit -qam topic; git switch -q main")
    quietly(ultari.sh("echo m > a; git commit -qam main; ! git rebase main topic"))
    host(ultari, "echo both > a; git add a; GIT_EDITOR=true git rebase --continue")
    assert quietly(ultari.sh("git log --format=%s; git status -sb")) == (
        "topic\nmain\nfirst\n## topic\n"
    )


def test_starting_in_a_linked_worktree(ultari):
    main = make_repository(ultari, ultari.folder / "main")
    other = ultari.folder / "other"
    host(ultari, f"git worktree add -q {ultari.work}; git worktree add -q {other}", cwd=main)
    script = f"""
        set -e
        touch b; git add b; git commit -qm second; git remote add origin https://example.com/a.git
        git worktree prune; git gc -q
        ! test -e {main}/a && ! (echo >> .git) 2>/dev/null && ! rm .git 2>/dev/null
    """
    quietly(ultari.sh(script))
    assert host(ultari, "git log --format=%s work; git remote", cwd=main) == (
        "second\nfirst\norigin\n"
    )
    assert host(ultari, f"git status -s; git -C {other} status -sb") == "## other\n"
    assert not list(main.glob(".git/worktrees/*/locked"))


def test_worktrees_made_in_the_sandbox(ultari, checkout):
    shell = Shell(ultari)
    assert shell.can("git worktree add kept && git worktree add gone && cd kept && touch b")
    assert shell.can("cd kept && git add b && git commit -m second")
    wait_until(lambda: (checkout / ".git/worktrees/gone/HEAD").exists())
    assert shell.can("git worktree remove gone")
    assert shell.finish() == ""
    assert [path.name for path in checkout.glob(".git/worktrees/*")] == ["kept"]
    assert host(ultari, "cd kept; git status -s; git log --format=%s") == "second\nfirst\n"


def test_submodules(ultari, checkout):
    library = add_submodule(ultari, "libs/old")
    script = f"""
        set -e
        (cd libs/old; touch b; git add b; git commit -qm inside)
        git -c protocol.file.allow=always submodule -q add {library} new
        git -C new -c user.name=A -c user.email=a@example.com commit -qm fresh --allow-empty
        git commit -qam both
    """
    quietly(ultari.sh(script, policy=files([], [library])))
    each = "git submodule -q foreach 'git fsck; git log -1 --format=$name:%s'"
    assert host(ultari, f"git status -s; {each}") == "libs/old:inside\nnew:fresh\n"
    quietly(ultari.sh("git commit -qm alone --allow-empty", cwd=checkout / "libs/old"))
    assert host(ultari, "git -C libs/old log -1 --format=%s") == "alone\n"


@pytest.mark.parametrize("flags", [[], ["--review"]], ids=["in_place", "reviewed"])
def test_clones_keep_the_objects_that_they_borrow(ultari, checkout, flags):
    library = make_repository(ultari, ultari.folder / "library")
    script = f"""
        set -e; git config --global safe.directory '*'
        git clone -q --shared . copy; git -C copy remote remove origin
        git -c protocol.file.allow=always submodule -q add --reference {library} file://{library} s
    """
    ultari.sh(script, flags=[*flags, "--read", library], name="r").ok()
    if flags:
        ultari.call("apply", "r").ok()
    assert host(ultari, "git -C copy show HEAD:a; git -C s show HEAD:a") == "one\none\n"


def test_starting_in_a_subfolder(ultari, checkout):
    (checkout / "part").mkdir()
    script = "touch b; git add -A; git commit -qam second; ! touch ../c 2>/dev/null"
    result = ultari.sh(script, cwd=checkout / "part")
    result.ok()
    assert "read-only" in result.stderr
    assert host(ultari, "git status -s; git ls-tree -r --name-only HEAD") == "a\npart/b\n"


def test_an_ordinary_new_repository_stays_whole(ultari):
    script = """
        set -e
        for folder in deep/er .; do
            git init -q --object-format=sha256 $folder; cd $folder
            git config user.name Test; git config user.email test@example.com
            git remote add origin git@example.com:team/project.git
            git commit -qm first --allow-empty; git worktree add -q linked; cd - >/dev/null
        done
    """
    quietly(ultari.sh(script))
    for folder in ("linked", "deep/er/linked"):
        assert host(ultari, f"cd {folder}; git log --format=%an; git remote") == "Test\norigin\n"
