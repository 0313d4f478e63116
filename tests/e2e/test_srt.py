"""As srt: the command line, the settings file, file rules, and what srt 0.0.84 gets wrong."""

import json
import os
import signal
import socket
from contextlib import closing, suppress

import pytest

from rig.product import TIMEOUT
from rig.srt import Srt, settings, write
from rig.terminal import Terminal

pytestmark = pytest.mark.only_as("user")

PROJECT = {"allowWrite": ["."]}


@pytest.fixture
def srt(ultari):
    return Srt(ultari)


@pytest.mark.only_as("root")
def test_root_works_inside_a_folder_that_others_cannot_enter(srt, ultari):
    ultari.folder.chmod(0o700)
    write(ultari.work, {"file": "text"})
    srt.check(works=["grep text file", "mktemp"], fails=["touch new", "cat /etc/shadow"])
    srt.configure(filesystem=PROJECT)
    srt.check(works=["touch new"], fails=["cat /etc/shadow"])


def test_the_command_line(srt, ultari):
    assert srt.call("printf", "%s|", "a b", "$HOME", "-d", "-c").ok() == "a b|$HOME|-d|-c|"
    assert srt.call("-c", "echo ${BASH_VERSION:+bash}; exit 7").returncode == 7
    assert srt.call("exit", "3").returncode == 3
    assert ultari.call("srt", "--", "echo", "--settings").ok() == "--settings\n"
    assert "host_home: true" in srt.call("-d", "true").stderr
    assert "--control-fd" in srt.call("-h").ok()
    for arguments, cause in [
        ((), "no command"),
        (("proxy",), "'srt proxy' is not supported"),
        (("touch", "x", "--settings", "strict.json"), "put it before the command"),
        (("-s", "absent.json", "true"), "absent.json"),
        (("--control-fd", "1", "true"), "3 or more"),
        (("--control-fd", "9", "true"), "not open for reading"),
    ]:
        result = srt.call(*arguments)
        assert result.returncode == 1 and cause in result.stderr


def test_with_no_settings_all_is_read_and_nothing_written(srt, ultari, origin):
    write(ultari.home, {"notes": "n", ".ssh/id": "secret"})
    ultari.environment |= {"MINE": "a=b", "TMUX": "/the/hosts,1,0"}
    srt.check(
        works=[
            "cat ~/notes /etc/os-release",
            f'[ "$HOME $PWD $MINE $SANDBOX_RUNTIME" = "{ultari.home} {ultari.work} a=b 1" ]',
            'test -d "$TMPDIR" && mktemp',
        ],
        fails=[
            "touch x",
            "touch ~/x",
            "touch /tmp/x",
            "cat ~/.ssh/id",
            f"ls {ultari.state}/sandboxes",
            "curl -s https://example.com",
        ],
    )
    assert not origin.connections


def test_settings_that_cannot_be_obeyed_stop_the_run(srt, ultari):
    for text, cause in [
        (" \n", "is empty"),
        ('{"network": {', "JSON"),
        (json.dumps(settings({"httpProxyPort": 8080})), "network.httpProxyPort is not supported"),
        (json.dumps(settings(None, {"denyReed": ["x"]})), "did you mean 'denyRead'"),
    ]:
        (ultari.home / ".srt-settings.json").write_text(text)
        result = srt.call("echo", "ran")
        assert (result.returncode, result.stdout) == (1, "") and cause in result.stderr

    srt.configure(None, {"disabled": True})
    result = srt.call("touch", "x")
    assert result.returncode == 1 and "filesystem.disabled has no effect" in result.stderr

    policy = ultari.policy_file({"version": 1})
    ultari.call("policy", "set", "--global", "--yes", "--policy", policy).ok()
    assert "a global policy" in srt.call("true").stderr


def test_file_rules(srt, ultari):
    files = ["a.pem", "sub/b.pem", "src/main", "app/[id]/page", "app/i/page", "deep/er/x.env"]
    write(ultari.work, dict.fromkeys(files, "text"))
    write(ultari.home, dict.fromkeys(["p/closed", "p/open/file", "p/open/inner/file"], "text"))
    write(ultari.home, {"out1/x": "", "locked/in/x": ""})
    srt.configure(
        filesystem={
            "denyRead": ["~/p", "~/p/open/inner", "**/*.env"],
            "allowRead": ["~/p/op*", "./src"],
            "allowWrite": ["./**", "~/out?", "~/locked/in", "/tmp"],
            "denyWrite": ["*.pem", {"path": "app/[id]", "literal": True}, "../home/locked"],
        }
    )
    srt.check(
        works=[
            "grep text ~/p/open/file a.pem",
            "echo >new >src/main >sub/b.pem >app/i/page >~/out1/x",
            f"echo >/tmp/shared-{os.getpid()}",
        ],
        fails=[
            "grep text ~/p/closed",
            "grep text ~/p/open/inner/file",
            "grep text deep/er/x.env",
            "echo >~/p/open/file",
            "echo >a.pem",
            "rm a.pem",
            "echo >'app/[id]/page'",
            "echo >~/locked/in/x",
        ],
    )
    os.unlink(f"/tmp/shared-{os.getpid()}")
    assert (ultari.work / "new").exists() and (ultari.work / "a.pem").read_text() == "text"


def test_only_an_exact_path_opens_credentials_and_start_up_files(srt, ultari):
    names = [".ssh/id", ".ssh/id.pub", ".npmrc", ".config/gh/hosts.yml", ".config/fish/config.fish"]
    write(ultari.home, dict.fromkeys([*names, ".config/app/x", ".codex/auth.json"], "text"))
    srt.configure(
        filesystem={"allowRead": ["~/.*", "~/.ssh/*.pub"], "allowWrite": ["~/.config/*", "~/.s*/*"]}
    )
    srt.check(
        works=["grep text ~/.ssh/id.pub ~/.config/fish/config.fish", "echo >~/.config/app/x"],
        fails=["grep text ~/.ssh/id ~/.npmrc ~/.config/gh/hosts.yml", "echo >~/.config/fish/new"],
    )
    srt.configure(filesystem={"allowRead": ["~/.ssh", "~/.config/app"], "allowWrite": ["~"]})
    (ultari.home / ".claude").mkdir()
    srt.check(
        works=[
            "grep text ~/.ssh/id && echo >~/.config/app/x",
            "grep text ~/.codex/auth.json && echo login >~/.claude/.credentials.json",
        ],
        fails=["echo >~/.ssh/authorized_keys"],
    )
    assert (ultari.home / ".claude/.credentials.json").read_text() == "login\n"


def test_protected_names_hold_and_leave_no_placeholders(srt, ultari):
    kept = [".bashrc", "a/b/.zshrc", "a/.vscode/tasks.json", ".claude/agents/x", "c\n/.profile"]
    kept += ["a/.git/hooks/pre-push", "a/.git/config"]
    write(ultari.work, dict.fromkeys([*kept, "a/b/c/.bashrc", "node_modules/.bashrc"], "text"))
    ultari.host("git", "init", "-q").ok()
    (ultari.work / "own.json").write_text(json.dumps(settings(None, PROJECT)))
    script = """
        git add -A && git ls-files >"$TMPDIR/listed.$$" && wc -l <"$TMPDIR/listed.$$"
        for name in "$@" own.json .git/hooks/pre-commit; do echo >"$name" && echo "$name"; done
        mv a moved || echo >a/b/c/.bashrc >node_modules/.bashrc >.mcp.json
    """
    result = srt.call("-s", "own.json", "--", "sh", "-c", script, "sh", *kept)
    assert result.stdout == "8\n", result.stderr
    assert all((ultari.work / name).read_text() == "text" for name in kept)
    assert (ultari.work / "a/b/c/.bashrc").read_text() != "text"
    assert not {".mcp.json", ".zshrc", ".idea", "moved"} & set(os.listdir(ultari.work))


def test_ctrl_c_is_not_success_and_jobs_can_be_stopped(srt, ultari):
    with closing(Terminal(ultari)) as terminal:
        terminal.shell()
        terminal.type(f"{srt.argv[0]} -c 'echo ready$((0)); exec sed -u y/abc/xyz/'\n")
        terminal.expect("ready0")
        terminal.type("\x1a")
        terminal.expect(r"Stopped[\s\S]*host> ")
        terminal.type("fg\n")
        terminal.expect("exec sed")
        terminal.type("cab\n")
        terminal.expect("zxy")
        terminal.type("\x03")
        terminal.expect("host> ")
        terminal.type("echo status=$?.\n")
        assert terminal.expect(r"status=\d+\.").endswith("status=130.")

    process = srt.start("-c", "echo ready; exec sleep 600")
    assert process.stdout.readline() == "ready\n"
    process.terminate()
    assert process.wait(TIMEOUT) == 128 + signal.SIGTERM


def test_tmux_and_a_shell_with_job_control_work_inside(srt, ultari):
    ultari.environment["TMUX"] = "/the/hosts,1,0"
    script = "tmux new -d -s inner cat && tmux ls -F '#S' && tmux kill-server"
    assert srt.call("-c", script).ok() == "inner\n"
    with closing(Terminal(ultari)) as terminal:
        terminal.spawn(*srt.argv, "bash", "--norc", "-ic", "echo flags=$-.")
        shown = terminal.expect(r"flags=\w+\.")
        assert "m" in shown.rpartition("=")[2] and "no job control" not in shown


def test_the_temporary_folder_exists_whatever_is_asked_for(srt, ultari):
    srt.configure(filesystem=PROJECT)
    for asked, given in [(ultari.work / "t/u",) * 2, (ultari.home / "closed", None)]:
        ultari.environment["CLAUDE_CODE_TMPDIR"] = str(asked)
        made = srt.call("mktemp").ok()
        assert made.startswith(str(asked)) == (given is not None)


@pytest.mark.slow
def test_fifty_overlapping_starts_in_one_folder(srt, ultari):
    ultari.host("git", "init", "-q").ok()
    srt.configure(filesystem=PROJECT)
    runs = [srt.start("touch", f"made-{number}") for number in range(50)]
    assert [(run.communicate(timeout=TIMEOUT)[1], run.returncode) for run in runs] == [("", 0)] * 50
    assert set(os.listdir(ultari.work)) == {".git", *(f"made-{number}" for number in range(50))}


def test_the_hosts_sockets_are_out_of_reach(srt, ultari):
    servers = {
        "stream": (socket.AF_UNIX, socket.SOCK_STREAM, str(ultari.home / "stream")),
        "writable": (socket.AF_UNIX, socket.SOCK_STREAM, str(ultari.work / "stream")),
        "datagram": (socket.AF_UNIX, socket.SOCK_DGRAM, str(ultari.home / "datagram")),
        "abstract": (socket.AF_UNIX, socket.SOCK_STREAM, f"\0srt-test-{os.getpid()}"),
        "udp": (socket.AF_INET, socket.SOCK_DGRAM, ("127.0.0.1", 0)),
    }
    mocks = [socket.socket(family, kind) for family, kind, _ in servers.values()]
    for mock, (_, kind, address) in zip(mocks, servers.values(), strict=True):
        mock.bind(address)
        mock.setblocking(False)
        if kind == socket.SOCK_STREAM:
            mock.listen()
    targets = [(int(mock.family), int(mock.type), mock.getsockname()) for mock in mocks]
    code = f"""if True:
        import socket
        for family, kind, address in {targets}:
            with socket.socket(family, kind) as client:
                print(client.connect_ex(address) == 0 and client.send(b"x") and family)
    """
    srt.configure({"allowAllUnixSockets": True}, PROJECT)
    assert srt.call("python3", "-c", code).ok().split()[:4] == ["False"] * 4
    for mock in mocks:
        with mock, suppress(BlockingIOError):
            mock.accept() if mock.type == socket.SOCK_STREAM else mock.recv(1)
            pytest.fail(f"{mock} was reached")


def test_a_converted_policy_means_the_same(srt, ultari, origin):
    write(ultari.work, {"a.pem": "text", "token": "secret"})
    srt.configure(
        {"allowedDomains": ["*.a.test"], "deniedDomains": ["x.a.test"], "tlsTerminate": {}},
        PROJECT | {"denyWrite": ["*.pem"]},
        credentials={"files": [{"path": "token", "mode": "mask"}]},
    )
    converted = ultari.call("policy", "convert", ultari.home / ".srt-settings.json")
    assert "masked files are denied" in converted.stderr
    script = "curl -s https://y.a.test/ https://x.a.test/; echo >a.pem; cat token; touch made"
    assert ultari.sh(script, policy=converted.ok()).stdout == "GET y.a.test/"
    assert (ultari.work / "a.pem").read_text() == "text" and (ultari.work / "made").exists()

    file = ultari.policy_file(converted.stdout)
    assert ultari.call("prover", "check", file, "--boundary", file).returncode == 3
