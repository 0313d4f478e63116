"""Git's other files do not lead the host's git out of what was checked."""

import os
import resource
import subprocess

import pytest

from rig.checkout import add_submodule, host, make_repository
from rig.product import wait_until
from rig.shell import Shell

MONITOR = "config core.fsmonitor 'touch ran #'"
# Gives the entry of an index a folder that git would not stage. It has ten characters.
RENAME = """
    rename_entry() {
        git update-index --add --cacheinfo 100755,$(git rev-parse HEAD:a),xxxxxxxxxx/post-commit
        sed -i "s,xxxxxxxxxx,$1," .git/index
    }
"""


@pytest.fixture
def checkout(ultari):
    return make_repository(ultari, ultari.work)


def test_an_index_names_no_file_outside_the_work_tree(ultari, checkout):
    script = f"""{RENAME}
        git clone -q . new; (cd new; rename_entry ../outside)
        rename_entry .git/hooks
    """
    said = ultari.sh(script).stderr
    host(ultari, "git checkout -q .; git -C new checkout-index -a")
    assert not (checkout / "outside").exists()
    assert not (checkout / ".git/hooks/post-commit").exists()
    assert f"{checkout}/.git/index" in said and "new/.git/index" in said


def test_an_index_with_a_table_of_offsets_or_very_many_submodules_arrives(ultari, checkout):
    script = """
        seq 8193 | sed "s/^/160000 $(git rev-parse HEAD) 0\t/" |
            git -c index.threads=3 update-index --index-version 4 --index-info
    """
    assert "only when the run ends" in ultari.sh(script).stderr
    assert b"IEOT" in (checkout / ".git/index").read_bytes()
    assert host(ultari, "git ls-files | wc -l") == "8194\n"


def test_an_index_keeps_the_size_of_its_hashes(ultari, checkout):
    said = ultari.sh("git config extensions.objectFormat sha256").stderr
    assert ".git/config stays in this sandbox" in said
    assert "sha256" not in (checkout / ".git/config").read_text()


def test_a_recorded_resolution_rewrites_no_setting(ultari, checkout):
    script = r"""
        id=$(git rev-parse HEAD); mkdir -p .git/rr-cache/$id
        cp .git/.ultari/host-git/config .git/rr-cache/$id/preimage
        cp .git/.ultari/host-git/config .git/rr-cache/$id/postimage
        echo 'planted = yes' >> .git/rr-cache/$id/postimage
        printf '%s.-1\t.git/config\0' $id > .git/MERGE_RR
    """
    ultari.sh(script).ok()
    host(ultari, "git commit -qm host --allow-empty")
    assert "planted" not in (checkout / ".git/config").read_text()


def test_a_running_sandbox_leads_the_hosts_git_to_no_other_repository(ultari, checkout):
    lender = make_repository(ultari, ultari.folder / "lender") / ".git/objects"
    alternates = checkout / ".git/objects/info/alternates"
    alternates.write_text(f"{lender}\n")
    shell = Shell(ultari)
    assert shell.can("cd .git; echo 'ref: refs/heads/other' > new; chmod 0 new; mv new HEAD")
    head = checkout / ".git/HEAD"
    wait_until(lambda: head.stat().st_size == len("ref: refs/heads/other\n"))
    assert head.stat().st_mode & 0o400
    assert shell.can(f"echo $PWD/other/objects >> {alternates}")
    wait_until(lambda: list(alternates.parent.glob("alternates.set-aside-*")))
    assert shell.can("ln -s ../../../a .git/objects/info/commit-graph")
    wait_until(lambda: not (checkout / ".git/objects/info/commit-graph").is_symlink())
    assert "alternates" in shell.finish()
    assert alternates.read_text() == f"{lender}\n"


def test_a_push_reaches_no_repository_of_the_workloads(ultari, checkout):
    unchecked = ultari.folder / "unchecked.git"  # as one in the sandbox's home is
    hook = unchecked / "hooks/pre-receive"
    host(ultari, f"git init -q --bare {unchecked}; git remote add old https://example.com/a.git")
    host(ultari, "git config branch.main.remote old; git config push.default current")
    hook.write_text("#!/bin/sh\necho the hook ran >&2; exit 1\n")
    hook.chmod(0o755)
    script = f"""
        git remote rename old new; git config branch.main.pushRemote trap
        ln -s {unchecked} trap; ln -s {unchecked} origin; echo 'gitdir: {unchecked}' > upstream.git
        echo text > upstream; truncate -s 20M origin.git
    """
    assert "branch.main.pushremote" in ultari.sh(script).stderr
    assert host(ultari, "git config --get-regexp ^branch; cat upstream") == (
        "branch.main.remote new\ntext\n"
    )
    assert (checkout / "origin.git").exists()  # as a large program of that name would
    ultari.sh("git config --unset remote.new.url; rm upstream; cp -P trap new").ok()
    for words in [], ["origin", "main"], ["upstream", "main"], ["trap", "main"]:
        assert ("the hook ran" in ultari.host("git", "push", *words).stderr) == ("trap" in words)


def test_the_last_search_misses_no_place(ultari, checkout):
    add_submodule(ultari, "sub")
    host(ultari, "git pack-refs --all")
    hidden = [".git/objects/a", ".git/logs/a", "new/.git/objects/a", "closed/a"]
    script = f"""
        set -e
        cp -a .git/ copy.git; git clone -q --shared . borrower; git clone -q . new
        for place in {" ".join(hidden)}; do
            git init -q --template= $place; git -C $place {MONITOR}
        done
        chmod 111 closed
        ln -sf $PWD/a new/.git/logs/HEAD; ln -sf $PWD/absent new/.git/packed-refs
        ln -s $PWD/a new/.git/ADD_EDIT.patch; echo $HOME/objects > new/.git/objects/info/alternates
        git config -f .git/modules/sub/config core.worktree ../../../later
        git rev-parse HEAD; ln -s .. later
    """
    ultari.sh(script).ok()
    (checkout / "closed").chmod(0o755)
    left = [p for p in hidden if "fsmonitor" in (checkout / p / ".git/config").read_text()]
    names = ("logs/HEAD", "packed-refs", "ADD_EDIT.patch", "objects/info/alternates")
    left += [name for name in names if os.path.lexists(checkout / "new/.git" / name)]
    left += ["worktree"] * ("later" in (checkout / ".git/modules/sub/config").read_text())
    assert left == []
    for intact in ("copy.git", "borrower"):
        assert host(ultari, f"git -C {intact} log --format=%s") == "sub\nfirst\n"


def test_a_link_too_deep_to_watch_does_not_stay(ultari, checkout):
    folder = ".git/logs/refs/heads" + "/d" * 40
    ultari.sh(f"mkdir -p {folder}; ln -s $PWD/a {folder}/x")
    assert not (checkout / folder / "x").is_symlink()


def test_a_keeper_without_descriptors_ends_the_sandbox_and_still_searches(ultari, checkout):
    script = f"""
        git init -q --template= far/off; git -C far/off {MONITOR}
        cd .git/refs; mkdir -p $(seq -f new.lock/%g 300); mv new.lock new; read never
    """
    process = ultari.start(
        *("sh", "-c", script),
        stdin=subprocess.PIPE,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256)),
    )
    wait_until(lambda: process.poll() is not None)
    assert "cannot watch all the refs" in process.communicate()[1]
    assert "fsmonitor" not in (checkout / "far/off/.git/config").read_text()


def test_review_lets_through_no_detour(ultari):
    script = f"""{RENAME}
        git init -q --template= new; cd new; echo 1 > a; git add a
        git -c user.name=A -c user.email=a@example.com commit -qm first
        rename_entry ../outside; echo $HOME/objects > .git/objects/info/alternates; cd ..
        git init -q --bare --template= bare; mkdir bare/info; echo gitdir: $HOME > bare/info/.git
        mkdir -p $HOME/objects sub; ln -s $HOME door; echo gitdir: ../door/.git/modules/x > sub/.git
    """
    ultari.sh(script, flags=["--review"], name="r").ok()
    ultari.call("apply", "r")
    detours = ["new/.git/index", "new/.git/objects/info/alternates", "bare/info/.git", "sub/.git"]
    assert [path for path in detours if (ultari.work / path).exists()] == []
    assert (ultari.work / "new/.git/HEAD").exists()


def test_a_part_of_a_remade_repository_is_screened_too(ultari):
    host(ultari, "git init -q --bare --template= bare")
    script = "rm -r bare; mkdir bare; git config -f bare/config core.fsmonitor ./x"
    ultari.sh(script, flags=["--review"], name="r").ok()
    assert "core.fsmonitor" in ultari.call("apply", "r", "bare/config").stderr
    assert "fsmonitor" not in (ultari.work / "bare/config").read_text()


def test_holes_cost_the_host_nothing(ultari, checkout):
    script = """
        plant() { truncate -s $1 $2.lock; mv $2.lock $2; }
        plant 1T .git/ORIG_HEAD; plant 1000M .git/index
        git init -q --template= new; truncate -s 1000M new/.git/index
    """
    said = ultari.sh(script).stderr
    assert said.count("64 KiB of holes") == 2 and "new/.git/index" in said
    assert host(ultari, "git ls-files; test ! -e .git/ORIG_HEAD") == "a\n"
    script = "truncate -s 1T disk; echo end >> disk; truncate -s 2T disk"
    ultari.sh(script, flags=["--review"], name="r").ok()
    ultari.call("apply", "r").ok()
    assert host(ultari, "stat -c %s disk; tail -c +$((1 + (1 << 40))) disk | head -c 4") == (
        f"{2 << 40}\nend\n"
    )
