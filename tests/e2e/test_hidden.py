"""Credential groups, deny entries, and the flags that open a path."""

import socket
import subprocess
from pathlib import Path

import pytest

from rig.images import Image, system
from rig.policies import files

# For each path: what it holds, or "-", then "w" if it can be changed.
PROBE = """
    for f; do
        printf '%s:%s:' "${f##*/}" "$(cat "$f" 2>/dev/null || echo -)"
        if (: >>"$f") 2>/dev/null; then echo w; else echo; fi
    done
"""


def write(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text("x")
    return [folder / name for name in names]


def with_files(read_only=(), read_write=(), **keys):
    policy = files(read_only, read_write)
    policy["filesystem_policy"] |= keys
    return policy


@pytest.mark.drivers("bwrap", "docker")
def test_denials_and_groups_hold_under_broad_grants(ultari):
    paths = write(ultari.home, "notes", ".bashrc", ".npmrc", ".aws/config", ".ssh/id", ".ssh/prod")
    paths += write(ultari.home, "diary/2020", "diary/open/list")
    paths += write(ultari.work, "main.c", "certs/a.pem", ".env")
    paths += write(ultari.home, ".codex/auth.json", ".claude/settings.json")
    policy = with_files(
        [ultari.home / "missing", ultari.home / "diary/open"],
        deny_read=[".env", "~/diary", "~/.ssh/prod"],
        deny_write=["*.pem"],
    )
    flags = ["--write", ultari.home, "--grant", "ssh"]
    script = PROBE + "mv certs moved 2>/dev/null || rm .env 2>/dev/null || echo kept"
    assert ultari.sh(script, *paths, policy=policy, flags=flags).ok().split() == [
        *("notes:x:w", ".bashrc:x:", ".npmrc::", "config:-:", "id:x:", "prod:-:"),
        *("2020:-:", "list:x:", "main.c:x:w", "a.pem:x:", ".env:-:"),
        *("auth.json::", "settings.json:x:", "kept"),
    ]


def test_a_granted_group_is_in_the_sandboxs_home_for_that_run(ultari):
    write(ultari.home, ".ssh/id", ".ssh/prod", ".npmrc", ".aws/config")
    script = "set -- ~/.ssh/id ~/.ssh/prod ~/.npmrc ~/.aws/config; for f; do cat $f || echo -; done"
    policy = with_files(deny_read=["~/.ssh/prod"])
    flags = ["--grant", "ssh", "--grant", "registries"]
    assert ultari.sh(f"mkdir ~/.ssh; {script}").ok().split() == ["-"] * 4
    waiting = ("sh", "-c", f"echo; read line; {script}")
    granted = ultari.start(*waiting, policy=policy, flags=flags, stdin=subprocess.PIPE)
    granted.stdout.readline()
    assert ultari.sh(script).ok().split() == ["-"] * 4
    assert granted.communicate("\n")[0].split() == ["x-", "x-"]
    assert ultari.sh(f"{script}; echo own >~/.npmrc").ok().split() == ["-"] * 4


def test_a_credential_folder_made_in_a_writable_home_is_set_aside(ultari):
    script = "cd; mkdir new; echo key >new/authorized_keys; mv new .ssh; echo x >.zshrc"
    result = ultari.sh(script, flags=["--write", ultari.home])
    assert not (ultari.home / ".ssh").exists()
    assert not (ultari.home / ".zshrc").exists()
    assert result.stderr.count("set aside") == 2


def test_flags_open_paths_for_a_sandbox_that_lasts(ultari):
    paths = write(ultari.folder, "docs/a", "cache/b", "other/c")
    write(ultari.home, ".kube/config")
    flags = ["--detach", "--grant", "kubernetes", "--read", "../docs"]
    flags += ["--write", ultari.folder / "cache"]
    ultari.create("sleep", "infinity", flags=flags).ok()
    assert ultari.exec("sh", "-c", PROBE, "sh", *paths).ok().split() == ["a:x:", "b:x:w", "c:-:"]
    assert ultari.exec_sh("cat ~/.kube/config").ok() == "x"


def test_a_flag_that_opens_nothing_says_so(ultari):
    ultari.state.mkdir(exist_ok=True)
    for flags, cause in [
        (["--read", "absent"], "No such file"),
        (["--read", ""], "empty path"),
        (["--write", ultari.state], "nothing opens"),
        (["--write", "/"], "cannot be writable"),
        (["--read", "/tmp"], "has its own"),
        (["--grant", "shh"], "choose from ssh, aws"),
    ]:
        result = ultari.run("true", flags=flags)
        assert result.returncode != 0
        assert cause in result.stderr
    write(ultari.work, "vendor/lib/a")
    policy = with_files(deny_write=["vendor"])
    result = ultari.run("true", policy=policy, flags=["--write", "vendor/lib"])
    assert "deny_write entry vendor" in result.stderr


def test_an_image_keeps_denials_in_the_work_directory_and_refuses_the_rest(ultari):
    image = ["--from", Image(system(), packing=None).save(ultari.folder / "app.tar")]
    paths = write(ultari.work, ".env", "a.pem")
    policy = with_files(deny_read=[".env"], deny_write=["*.pem"])
    assert ultari.sh(PROBE, *paths, policy=policy, flags=image).ok() == ".env:-:\na.pem:x:\n"
    for flags, policy in [
        (["--read", ultari.home], None),
        (["--grant", "ssh"], None),
        ([], with_files(deny_read=["/etc/motd"])),
    ]:
        result = ultari.sh("echo ran", policy=policy, flags=image + flags)
        assert result.stdout == ""
        assert "an image" in result.stderr


def test_a_trace_names_the_path_and_the_rule(ultari):
    key, _ = write(ultari.home, ".ssh/id", "notes")
    (outside,) = write(ultari.folder, "outside")
    write(ultari.work, "a.pem", "fine")
    policy = with_files([ultari.home], deny_write=["*.pem"])
    script = 'exec 2>/dev/null; cat "$@" "$@" fine absent; echo >a.pem; mkdir -p /usr ~/x; true'
    lines = ultari.sh(script, key, outside, policy=policy, flags=["--trace-files"]).stderr
    ours = [line for line in lines.splitlines() if str(ultari.folder) in line]
    assert len(ours) == 3
    assert f"/cat may not read {key}: the credential group ssh; only --grant ssh" in ours[0]
    assert f"read {outside}: no entry lists it; to allow it, use --read" in ours[1]
    assert ours[2].endswith(f"write {ultari.work}/a.pem: deny_write entry *.pem")
    assert "write /usr" not in lines
    assert ultari.logs("A file access was denied")
    assert "--grant ssh" in ultari.run("cat", key, flags=["--trace-files"]).stderr


CONNECT = """
    import socket, sys
    for name in sys.argv[1:]:
        print(socket.socket(socket.AF_UNIX).connect_ex(name.replace("@", "\\0")) == 0)
    udp = socket.socket(type=socket.SOCK_DGRAM)
    udp.sendto(b"from the sandbox", ("127.0.0.1", 5399))
"""


def test_reading_a_folder_opens_none_of_its_sockets(ultari):
    names = [str(ultari.home / "agent.sock"), str(ultari.home / "named.sock"), "@hidden-test"]
    listeners = [socket.socket(socket.AF_UNIX) for _ in names]
    with listeners[0], listeners[1], listeners[2], socket.socket(type=socket.SOCK_DGRAM) as udp:
        for listener, name in zip(listeners, names):
            listener.bind(name.replace("@", "\0"))
            listener.listen()
        for name in names[:2]:
            Path(name).chmod(0o777)
        udp.bind(("127.0.0.1", 5399))
        udp.setblocking(False)
        flags = ["--read", "/", "--read", ultari.home, "--read", names[1]]
        reached = ultari.python(CONNECT, *names, flags=flags).ok().split()
        assert reached == ["False", "True", "False"]
        with pytest.raises(BlockingIOError):
            udp.recv(100)


@pytest.mark.only_as("root")
def test_wsl_cannot_be_asked_to_start_a_windows_program(ultari):
    interop = Path("/run/WSL/1_interop")
    interop.parent.mkdir()
    ultari.environment["WSL_INTEROP"] = str(interop)
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(interop))
        listener.listen()
        interop.chmod(0o777)
        try:
            result = ultari.python(CONNECT, interop, flags=["--read", "/", "--read", interop])
            assert result.ok() == "False\n"
            assert "Windows programs" in result.stderr
            assert "starts no Windows program" in ultari.call("doctor", "check").ok()
        finally:
            interop.unlink()
            interop.parent.rmdir()
