"""What lasts from one run in a project to the next: its home and its trusted policy."""

import json
import subprocess
from contextlib import closing
from pathlib import Path

from rig.policies import allow
from rig.srt import write
from rig.terminal import Terminal

FETCH = ("curl", "-fsS", "https://api.example.com/x")


def test_the_home_lasts_for_its_project_alone(ultari):
    ultari.sh("echo kept > ~/login; chmod 0 ~").ok()
    assert ultari.sh("cat ~/login").ok() == "kept\n"
    other = ultari.folder / "other"
    other.mkdir()
    assert ultari.sh("ls ~", cwd=other).ok() == ""
    assert ultari.sh("ls ~; touch ~/lost", flags=("--fresh-home",)).ok() == ""
    apart = {"version": 1, "filesystem_policy": {"read_only": ["/usr", "/bin", "/lib"]}}
    assert ultari.sh("ls ~", policy=apart).ok() == ""

    kept = Path(ultari.call("home", "path").ok().strip())
    assert sorted(path.name for path in kept.iterdir()) == [".pki", "login"]
    listed = json.loads(ultari.call("home", "list", "-o", "json").ok())
    assert [each["project"] for each in listed] == [str(other), str(ultari.work)]
    assert "--yes" in ultari.call("home", "clear").stderr
    ultari.call("home", "clear", "--yes").ok()
    assert "no home is kept" in ultari.call("home", "path").stderr
    other.rmdir()
    ultari.call("home", "clear", other, "--yes").ok()
    assert json.loads(ultari.call("home", "list", "-o", "json").ok()) == []
    assert ultari.sh("ls ~").ok() == ""


def test_overlapping_runs_share_the_home_but_not_the_browsers_trust(ultari):
    script = "touch ~/$0; sha256sum ~/.pki/nssdb/cert9.db; read line; ls ~"
    names = [f"run{number}" for number in range(6)]
    runs = [ultari.start("sh", "-c", script, name, stdin=subprocess.PIPE) for name in names]
    assert len({run.stdout.readline() for run in runs} - {""}) == len(runs)
    assert "is using its home" in ultari.call("home", "clear", "--all", "--yes").stderr
    for run in runs:
        assert run.communicate("\n") == ("\n".join(names) + "\n", "")


def test_a_projects_policy_counts_only_as_it_was_trusted(ultari, origin):
    file = ultari.work / ".ultari/policy.yaml"
    file.parent.mkdir()
    file.write_text(json.dumps(allow("api.example.com")))
    result = ultari.run(*FETCH)
    assert result.returncode == 1 and "is not trusted yet" in result.stderr
    assert "is not trusted yet" in ultari.create(flags=("--workdir", ".")).stderr
    assert ultari.call("trust").returncode == 1
    ultari.run("true", policy={"version": 1}).ok()
    assert origin.seen == []

    shown = ultari.call("trust", "--yes").stderr
    assert "asks for:\n" in shown and "host: api.example.com" in shown
    ultari.run(*FETCH).ok()
    file.write_text(file.read_text() + "\n")
    assert "has changed since" in ultari.run(*FETCH).stderr
    for answer, code in (("", 1), ("y", 0)):
        with closing(Terminal(ultari)) as terminal:
            run = terminal.run(*FETCH)
            terminal.expect(r"(?s)api\.example\.com.*Trust it\? \[y/N\] ")
            terminal.type(answer + "\n")
            assert run.wait() == code
    ultari.run(*FETCH).ok()
    ultari.call("trust", "--revoke").ok()
    assert ultari.run(*FETCH).returncode == 1 and len(origin.seen) == 3


def test_a_projects_policy_holds_in_its_subfolders(ultari):
    denials = {"deny_read": ["app/.env", "*.key", "../work/app/up"], "deny_write": ["./app/lock"]}
    names = [".env", "a.key", "up", "lock", "app/.env"]
    write(ultari.work / "app", {name: f"{name}\n" for name in names})
    policy = json.dumps({"version": 1, "filesystem_policy": denials})
    write(ultari.work, {".ultari/policy.yaml": policy})
    below = {"cwd": ultari.work / "app"}
    assert "is not trusted yet" in ultari.run("true", **below).stderr
    ultari.call("trust", "--yes", **below).ok()
    assert ultari.sh('echo >lock; cat "$@"', *names, **below).stdout == "lock\napp/.env\n"


def test_init_writes_a_policy_that_is_used_at_once(ultari, origin):
    ultari.call("init", "--allow", "api.example.com").ok()
    ultari.run(*FETCH).ok()
    file = ultari.work / ".ultari/policy.yaml"
    before = file.read_text()
    assert "exists" in ultari.call("init").stderr and file.read_text() == before

    file.unlink()
    ultari.call("init").ok()
    text, _, example = file.read_text().partition("#\n")
    file.write_text(text + example.replace("# ", ""))
    ultari.call("trust", "--yes").ok()
    ultari.run("curl", "-fsS", "https://docs.example.com/").ok()


def test_the_workload_changes_neither_the_policy_nor_an_agents_hooks(ultari):
    names = [".ultari/policy.yaml", ".claude/settings.json", ".claude/settings.local.json"]
    names += [".mcp.json", ".codex/config.toml", ".gemini/settings.json"]
    plant = 'for name; do mkdir -p "$(dirname $name)"; echo "version: 1" > $name; done; true'
    result = ultari.sh(plant, *names)
    assert result.stderr.count("set aside") >= len(names)
    assert not any((ultari.work / name).exists() for name in names)

    ultari.call("init").ok()
    for name in names[1:]:
        (ultari.work / name).write_text("{}")
    before = [(ultari.work / name).read_text() for name in names]
    ultari.sh(f"mv .ultari .claude /tmp; rm -rf .ultari .mcp.json; {plant}", *names).ok()
    assert [(ultari.work / name).read_text() for name in names] == before


def test_git_commits_under_the_name_that_it_has_outside(ultari):
    (ultari.home / ".config/git").mkdir(parents=True)
    files = {
        ".config/git/config": "[user]\nname = Overruled\nemail = home@example.com\n",
        ".gitconfig": f"""\ufeff[User]\r
            Name = "Zoë \\"Z\\" Example" ; a comment\r
            [http]
            extraHeader = made-up-token
            [includeIf "gitdir:{ultari.work}/job/"]
            path = job
            [includeIf "hasconfig:remote.*.url:https://club.example.com/**"]
            path = ~/club
            """,
        "job": "[user]\nemail = job@example.com\n",
        "club": "[user]\nemail = club@example.com\n",
    }
    for name, text in files.items():
        (ultari.home / name).write_text(text)
    settings = {
        "home": ("core.bare", "false"),
        "job": ("core.bare", "false"),
        "club": ("remote.origin.url", "https://club.example.com/a/b.git"),
        "local": ("user.email", "local@example.com"),
    }
    script = """git commit -q --allow-empty -m x; git log --format="%an <%ae>"
        git config http.extraHeader"""
    for name, setting in settings.items():
        ultari.host("git", "init", name).ok()
        ultari.host("git", "-C", name, "config", *setting).ok()
        seen = ultari.sh(script, cwd=ultari.work / name).stdout
        assert seen == f'Zoë "Z" Example <{name}@example.com>\n'


def test_links_left_in_the_home_lead_the_next_start_nowhere(ultari):
    """Each start puts trust, settings and granted groups in the lasting home."""
    decoy = ultari.folder / "decoy"
    decoy.mkdir()
    (decoy / "file").write_text("untouched")
    (ultari.home / ".ssh").mkdir()
    (ultari.home / ".gitconfig").write_text("[user]\nname = Someone\n")
    plant = """cd ~; for name in .pki .ssh .config .cache .local .gitconfig .npmrc; do
        rm -rf $name; ln -s "$1" $name; done 2>/dev/null; readlink .cache"""
    for target in (decoy, decoy / "file", decoy / "new"):
        assert ultari.sh(plant, target).ok() == f"{target}\n"
        result = ultari.run("cat", target, flags=["--grant", "ssh"])
        assert result.stdout == "" and f"cat: {target}: No such file" in result.stderr
    assert [(path.name, path.read_text()) for path in decoy.iterdir()] == [("file", "untouched")]
