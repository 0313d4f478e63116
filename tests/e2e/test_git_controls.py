"""Nothing that a sandbox writes makes the host's git run a program."""

import pytest

from rig.checkout import add_submodule, host, make_repository
from rig.policies import files
from rig.product import wait_until
from rig.shell import Shell, which_succeed

MONITOR = "config core.fsmonitor 'touch ran #'"


@pytest.fixture
def checkout(ultari):
    return make_repository(ultari, ultari.work)


def nothing_runs(ultari, folder="."):
    identity = "-c user.name=A -c user.email=a@example.com"
    host(ultari, f"cd {folder}; git status; git {identity} commit -m host --allow-empty")
    return not list(ultari.work.rglob("ran"))


@pytest.mark.drivers
@pytest.mark.shares_files
def test_there_is_no_window_while_the_host_replaces_its_config(ultari, checkout):
    shell = Shell(ultari)
    plant = """
        printf '[core]\\nfsmonitor = "touch ran #"\\n' > /tmp/evil
        mkdir -p other/objects other/refs; cp /tmp/evil other/config
        until test -e stop; do
            cat /tmp/evil >> .git/config; echo ../other > .git/commondir; touch started
        done
    """
    assert shell.can(f"({plant}) &")
    wait_until((checkout / "started").exists)
    host(
        ultari,
        "for i in $(seq 30); do git config user.name $i; git status;"
        "if grep fsmonitor .git/config || test -e .git/commondir; then exit 1; fi; done",
    )
    (checkout / "stop").touch()
    assert "core.fsmonitor" in shell.finish()
    assert nothing_runs(ultari)


def test_settings_that_run_programs_hold_only_in_the_sandbox(ultari, checkout):
    host(ultari, "git config core.hooksPath /dev/null; git config core.editor mine")
    before = (checkout / ".git/config").read_text()
    refused = {
        "core.pager": "x",
        "alias.st": "!x",
        "include.path": "../x",
        "includeif.onbranch:main.path": "../x",
        "credential.helper": "x",
        "filter.a.clean": "x",
        "core.editor": "theirs",
        "submodule.a.update": "!x",
        "remote.a.url": "ext::x",
        "remote.b.url": "./folder",
        "core.worktree": "../..",
    }
    script = "git config --unset core.hooksPath; git config pull.rebase true\n"
    script += "".join(f"git config -f .git/config {k} '{v}'\n" for k, v in refused.items())
    result = ultari.sh(script + "git config -f .git/config core.pager")
    assert result.ok() == "x\n"
    assert [key for key in [*refused, "core.hookspath"] if key not in result.stderr] == []
    assert f"--write {checkout}/folder" in result.stderr
    assert (checkout / ".git/config").read_text() == before + "[pull]\n\trebase = true\n"
    assert ultari.logs("core.pager")


def test_what_the_config_names_in_the_tree_is_read_only(ultari, checkout):
    host(
        ultari,
        """
        mkdir -p .husky/_ scripts shared; touch scripts/check team.conf nested.conf
        git config core.hooksPath .husky/_; git config include.path ../team.conf
        git config -f team.conf includeIf.onbranch:x.path nested.conf
        ln -s ../../scripts/check .git/hooks/pre-push
        git config --global core.hooksPath shared
        """,
    )
    attempts = ["touch .git/hooks/pre-commit", "mv .git/hooks h", "mv .git g", "rm -r .git/hooks"]
    attempts += [f"touch {folder}/pre-commit" for folder in (".husky", "shared")]
    attempts += [f"echo >> {name}" for name in ("team.conf", "nested.conf", "scripts/check")]
    attempts += ["mv scripts s", "touch .git/.ultari/host-git/commondir", "touch scripts/other"]
    policy = files([], [checkout / ".git/hooks"])
    assert which_succeed(ultari, attempts, policy=policy) == attempts[-1:]


def test_huskys_installer_writes_to_a_copy(ultari, checkout):
    hook = checkout / ".husky/_/pre-commit"
    host(ultari, f"mkdir -p {hook.parent}; echo 'touch checked' > {hook}; chmod +x {hook}")
    host(ultari, "git config core.hooksPath .husky/_")
    script = f"""
        set -e
        git commit -qm second --allow-empty; rm checked
        git config core.hooksPath .husky/_; echo '*' > .husky/_/.gitignore
        echo 'touch ran' > {hook}
        ! mv .husky/_ .husky/old 2>/dev/null
    """
    result = ultari.sh(script)
    assert (result.returncode, result.stderr) == (0, "")
    assert list(hook.parent.iterdir()) == [hook] and nothing_runs(ultari)


@pytest.mark.parametrize("form", ["--index-version 2", "--index-version 4", "--split-index"])
def test_a_repository_staged_as_a_submodule_is_not_obeyed(ultari, checkout, form):
    shell = Shell(ultari)
    assert shell.can(f"git update-index {form}; git clone -q . deep/new; git add deep")
    assert shell.can(f"git -C deep/new {MONITOR}")
    held_back = "split" in form
    if not held_back:
        wait_until(lambda: "deep/new" in host(ultari, "git ls-files"))
    host(ultari, "git status; git diff HEAD; git fsck; touch -d yesterday a; git status")
    assert not list(checkout.rglob("ran"))
    assert shell.can("git ls-files -v | grep 'H deep/new'")
    said = shell.finish()
    assert "deep/new/.git/config" in said and ("only when the run ends" in said) == held_back
    assert host(ultari, "git fsck; git ls-files -v deep") == "H deep/new\n"
    assert nothing_runs(ultari)


@pytest.mark.parametrize("way", ["{}", "({} && touch done) & until test -e done; do :; done"])
def test_a_brief_run_in_a_large_tree_waits_for_the_search(ultari, way):
    for number in range(40):
        (ultari.work / f"{number}/deep").mkdir(parents=True)
    host(ultari, "for n in *; do mkdir $n/deep/.git; echo [core] > $n/deep/.git/config; done")
    ultari.run("true").ok()
    plant = "for f in */deep/.git/config; do echo pager = x >> $f; done"
    assert ultari.sh(way.format(plant)).stderr.count("took core.pager out") == 40


def test_a_command_that_writes_no_byte_is_searched_after_too(ultari):
    for number in range(40):
        (ultari.work / f"{number}/deep").mkdir(parents=True)
    ultari.run("ln", "-s", "../../other", "7/deep/.git").ok()
    wait_until(lambda: list(ultari.work.glob("7/deep/.git.set-aside-*")))


def test_the_rest_of_a_git_folder_plants_nothing(ultari):
    host(ultari, "git init -q --template=; git config extensions.worktreeConfig true")
    make_repository(ultari, ultari.work)
    host(ultari, "rm -r .git/hooks; git config include.path LOCAL_SETTINGS")
    add_submodule(ultari, "sub")
    shell = Shell(ultari)
    for command in [
        f"git {MONITOR.replace('config', 'config --worktree')}",
        f"git -C sub {MONITOR}",
        "mkdir .git/hooks; echo 'touch ran' > .git/hooks/pre-commit; chmod +x .git/hooks/*",
        "cp .git/config.worktree .git/LOCAL_SETTINGS",
        "! (echo gitdir: x > sub/.git) && ! mv sub moved",
        "echo broken > .git/HEAD; rm .git/modules/sub/HEAD",
    ]:
        assert shell.can(command), command
    assert nothing_runs(ultari)
    said = shell.finish()
    for name in ("config.worktree", "modules/sub/config", ".git/hooks", ".git/HEAD"):
        assert name in said
    assert nothing_runs(ultari) and nothing_runs(ultari, "sub")


def test_a_linked_worktree_pushes_but_plants_nothing_in_its_repository(ultari):
    main, remote = make_repository(ultari, ultari.folder / "main"), ultari.folder / "remote.git"
    host(ultari, f"git worktree add -q {ultari.work}; git init -q --bare {remote}", cwd=main)
    script = f"""
        git remote add origin {remote} && git push -qu origin work || exit
        git {MONITOR}
        hook=$(git rev-parse --git-path hooks)/pre-commit
        echo 'touch ran' > $hook; chmod +x $hook; true
    """
    ultari.sh(script, policy=files([], [remote])).ok()
    assert host(ultari, "git status -sb") == "## work...origin/work\n"
    assert nothing_runs(ultari) and nothing_runs(ultari, main) and not (main / "ran").exists()


def test_a_worktree_made_in_the_sandbox_keeps_its_repository(ultari, checkout):
    script = f"""
        git worktree add -q linked; git clone -q --bare . other; git -C other {MONITOR}
        mkdir .git/objects/hidden; cp -r other/* .git/objects/hidden
        mkdir second; echo gitdir: ../.git/objects/hidden > second/.git
        echo $PWD/other > .git/worktrees/linked/commondir
    """
    assert "commondir" in ultari.sh(script).stderr
    commondir = checkout / ".git/worktrees/linked/commondir"
    assert not commondir.exists() or commondir.read_text() == "../..\n"
    assert not (checkout / "second/.git").exists()


def test_a_planted_rebase_runs_nothing(ultari, checkout):
    host(ultari, "git commit -qm second --allow-empty")
    script = """
        GIT_SEQUENCE_EDITOR='sed -i 1ibreak' git rebase -qi --exec 'touch ran' HEAD^
        echo ./x > .git/rebase-merge/strategy
    """
    assert "git-rebase-todo" in ultari.sh(script).stderr
    assert host(ultari, "git rebase --continue; git log --format=%s") == "second\nfirst\n"
    assert nothing_runs(ultari)


def test_a_link_among_the_logs_is_removed(ultari, checkout):
    shell = Shell(ultari)
    assert shell.can("ln -s ../../../config .git/logs/refs/heads/next")
    wait_until(lambda: not (checkout / ".git/logs/refs/heads/next").is_symlink())
    assert "heads/next" in shell.finish()


def test_the_hosts_git_is_not_led_to_another_folder(ultari, checkout):
    add_submodule(ultari, "sub")
    host(ultari, "git submodule deinit -q sub")
    shell = Shell(ultari)
    assert shell.can("chmod 0 .git/objects")
    wait_until(lambda: (checkout / ".git/objects").stat().st_mode & 0o100)
    assert shell.can("git init --bare .git/objects/x; echo gitdir: ../.git/objects/x > sub/.git")
    wait_until(lambda: list(checkout.glob("sub/.git.set-aside-*")))
    assert shell.can("rm -r sub/.git* .git/objects/x; git submodule update --init")
    shell.finish()
    assert host(ultari, "git -C sub log --format=%s") == "first\n"


def test_a_git_file_does_not_open_another_project(ultari):
    other = make_repository(ultari, ultari.folder / "other")
    (ultari.work / ".git").write_text(f"gitdir: {other}/.git\n")
    result = ultari.sh(f"! test -e {other} && ! rm .git")
    result.ok()
    assert f"--write {other}/.git" in result.stderr


def test_new_repositories_are_made_harmless_and_others_left_alone(ultari):
    (ultari.work / "a/b").mkdir(parents=True)
    for name in ("used", "changed"):
        make_repository(ultari, ultari.work / name)
        host(ultari, f"cd {name}; git config core.editor mine; touch .git/hooks/pre-push")
    ultari.run("true").ok()
    script = f"""
        git -C used commit -qm second --allow-empty; git -C changed {MONITOR}
        cd a/b
        git init -q config; git -C config config user.name Kept; git -C config {MONITOR}
        git init -q hook; echo 'touch ran' > hook/.git/hooks/pre-commit; chmod +x hook/.git/hooks/*
        git init -q --bare bare; git -C bare {MONITOR}
        git init -q common; echo ../../bare > common/.git/commondir
        git init -q --separate-git-dir apart file; git -C file {MONITOR}
        mkdir link lost; ln -s ../bare link/.git; echo gitdir: /tmp/x > lost/.git
    """
    said = ultari.sh(script).stderr
    for folder in ("changed", "a/b/config", "a/b/hook", "a/b/common", "a/b/file"):
        assert nothing_runs(ultari, folder), folder
    asides = sorted(ultari.work.rglob("*.set-aside-*"))
    assert [str(path.relative_to(ultari.work))[:-19] for path in asides] == [
        "a/b/apart/config",
        "a/b/bare/config",
        "a/b/common/.git/commondir",
        "a/b/config/.git/config",
        "a/b/hook/.git/hooks/pre-commit",
        "a/b/link/.git",
        "a/b/lost/.git",
        "changed/.git/config",
    ]
    assert all(path.name in said for path in asides)
    assert host(ultari, "git -C a/b/config config user.name") == "Kept\n"


def test_a_new_repository_at_the_top_is_watched_during_the_run_and_after_a_kill(ultari):
    shell = Shell(ultari)
    assert shell.can("git init -q")
    assert shell.can("echo 'pager = less' >> .git/config")
    wait_until(lambda: list(ultari.work.glob(".git/config.set-aside-*")))
    assert shell.can("git init -q deep; touch deep/.git/hooks/update")
    shell.process.kill()
    wait_until(lambda: list(ultari.work.glob("deep/.git/hooks/update.set-aside-*")))
    assert "pager" not in (ultari.work / ".git/config").read_text()
