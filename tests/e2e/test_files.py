"""What exists in the fence, and what can be written there."""

import os
import shutil
import socket
import tempfile
from pathlib import Path

import pytest

from rig.policies import files, rule
from rig.policies import policy as network_policy
from rig.product import wait_until


@pytest.mark.drivers
@pytest.mark.shares_files
def test_the_work_directory_is_shared_live(ultari):
    (ultari.work / "in").write_text("from the host\n")
    output = ultari.sh("pwd; cat in; mkdir -p a/b; echo out > a/b/out").ok()
    assert output == f"{ultari.work}\nfrom the host\n"
    made = (ultari.work / "a/b/out").stat()
    assert (made.st_uid, made.st_gid) == (os.geteuid(), os.getegid())


def test_only_listed_paths_exist(ultari):
    (ultari.home / "diary").write_text("private")
    top = set(ultari.run("ls", "/").ok().split())
    assert top >= {"bin", "dev", "etc", "proc", "tmp", "usr"}
    assert not top & {"boot", "opt", "root", "srv", "sys"}
    assert ultari.run("ls", ultari.folder).ok() == "work\n"
    assert ultari.run("ls", "/.openshell").returncode != 0


@pytest.mark.drivers
def test_only_private_and_shared_folders_are_writable(ultari):
    places = ["/", "/etc", "/usr", "/run", "/dev", "/var/log", "/sandbox", ultari.folder]
    script = 'for d in "$@" /tmp /dev/shm ~; do touch $d/new 2>/dev/null && echo $d; done'
    written = ultari.sh(script, *places).ok().split()
    if ultari.cluster:  # where /sandbox is both the work directory and the home
        assert written == ["/sandbox", "/tmp", "/dev/shm", "/sandbox"]
        return
    assert written == ["/tmp", "/dev/shm", "/home/sandbox"]
    found = ultari.sh("find /tmp /dev/shm ~ /var/log /sandbox -mindepth 1").ok().split()
    kept = (".pki", ".pki/nssdb", ".pki/nssdb/cert9.db", "new")
    assert sorted(found) == [f"/home/sandbox/{name}" for name in kept]
    assert not Path("/tmp/new").exists()


def test_private_folders_follow_the_policy(ultari):
    policy = files(["/tmp", "/sandbox/config"], ["/sandbox", "/var/log", "/run"])
    places = ["/tmp", "/sandbox", "/sandbox/config", "/var/log", "/run"]
    places.append("/run/openshell-supervisor-ca/material")
    script = "for d; do touch $d/new 2>/dev/null && echo $d; done; true"
    assert ultari.sh(script, *places, policy=policy).ok() == "/sandbox\n/var/log\n/run\n"


@pytest.mark.drivers
def test_devices(ultari):
    ultari.python("""
        import os
        assert open("/dev/zero", "rb").read(2) == b"\\0\\0"
        assert len(open("/dev/random", "rb").read(2) + open("/dev/urandom", "rb").read(2)) == 4
        open("/dev/null", "w").write("gone")
        assert os.ttyname(os.openpty()[1]) == "/dev/pts/0"
        assert set(os.listdir("/dev")) == set(
            "fd full null ptmx pts random shm stderr stdin stdout tty urandom zero".split())
    """).ok()


@pytest.mark.drivers
def test_generated_files(ultari, etc):
    etc("hosts", "10.9.8.7 secret.example\n")
    shown = ultari.sh("uname -n; id; cat /etc/resolv.conf /etc/hosts").ok()
    hostname, identity, resolver, hosts = shown.split("\n", 3)
    assert resolver == "nameserver 127.0.0.1"
    names = set(hosts.split())
    assert names == {"127.0.0.1", "::1", "localhost", hostname}
    assert ultari.cluster or hostname == socket.gethostname()
    own = 1000 if ultari.cluster else os.geteuid() or 1000
    assert identity.split()[:2] == [f"uid={own}(sandbox)", f"gid={own}(sandbox)"]


def test_trust_is_readable_under_a_policy_without_etc(ultari):
    policy = {"version": 1, "filesystem_policy": {"read_only": ["/usr", "/lib", "/bin"]}}
    result = ultari.sh('pwd; ls /etc; head -1 "$SSL_CERT_FILE"', policy=policy)
    etc = ["group", "hosts", "nsswitch.conf", "passwd", "resolv.conf"]
    assert result.ok().splitlines() == ["/home/sandbox", *etc, "-----BEGIN CERTIFICATE-----"]
    assert "include_workdir" in result.stderr


def test_the_loader_comes_with_the_library_folder(ultari):
    policy = {"version": 1, "filesystem_policy": {"read_only": ["/usr/bin", "/usr/lib"]}}
    assert ultari.sh("test ! -e /usr/share && echo ran", policy=policy).ok() == "ran\n"


@pytest.mark.parametrize("user, group", [("1234", "77"), ("2147483647", "2147483647")])
def test_run_as(ultari, user, group):
    policy = files(process={"run_as_user": user, "run_as_group": group})
    output = ultari.sh("id -u; id -g; whoami; touch made ~/made", policy=policy).ok()
    assert output.split() == [user, group, "sandbox"]
    assert (ultari.work / "made").stat().st_uid == os.geteuid()


def test_the_caller_keeps_their_ids_only_in_a_shared_work_directory(ultari):
    (ultari.work / "file").touch()
    owners = "echo $(id -u) $(id -g) $(stat -c '%u %g' $1)"
    assert ultari.sh(owners, "file").ok().split() == [str(os.geteuid() or 1000)] * 4
    ultari.create("sleep", "9999").ok()
    assert ultari.exec("id", "-u").ok() == "1000\n"


def test_an_id_beyond_bwrap_is_refused_by_name(ultari):
    result = ultari.run("true", policy=files(process={"run_as_user": "2147483648"}))
    assert result.returncode == 1 and "lower process.run_as_user" in result.stderr


@pytest.mark.parametrize("where", ["~", "/tmp", "."])
def test_saving_by_rename(ultari, where):
    script = """
        import os, sys
        os.chdir(os.path.expanduser(sys.argv[1]))
        os.makedirs("a/b")
        for text in ("old", "new"):
            open("a/temporary", "w").write(text)
            os.rename("a/temporary", "a/b/config")
        os.rename("a/b", "c")
        print(open("c/config").read())
    """
    assert ultari.python(script, where).ok() == "new\n"


def test_a_work_directory_under_tmp(ultari):
    with tempfile.TemporaryDirectory(dir="/tmp") as work, tempfile.NamedTemporaryFile(dir="/tmp"):
        assert ultari.sh("touch made; ls /tmp", cwd=work).ok() == Path(work).name + "\n"
        assert os.listdir(work) == ["made"]


def test_a_work_directory_under_a_symlinked_home(ultari):
    link = ultari.folder / "link"
    link.symlink_to("home")
    for name in ("project", "dotfiles"):
        (ultari.home / name).mkdir()
    (ultari.home / "dotfiles/rc").write_text("settings\n")
    (ultari.home / ".rc").symlink_to("dotfiles/rc")
    (ultari.home / "diary").touch()
    ultari.environment["HOME"] = str(link)

    script = 'cat $1/.rc; ls -A $1/; touch made ~/own; ! (echo >> $1/.rc)'
    output = ultari.sh(script, link, policy=files([link / ".rc"]), cwd=link / "project").ok()
    assert output.split() == ["settings", ".rc", "dotfiles", "project"]
    assert (ultari.home / "project/made").exists()
    assert not (ultari.home / "own").exists()
    assert "whole home" in ultari.run("true", cwd=ultari.home).stderr


def test_unsafe_work_directories_are_refused(ultari):
    keys = ultari.home / ".ssh"
    keys.mkdir()
    ultari.run("true").ok()
    for folder, reason in [
        ("/", "whole file system"),
        (ultari.home, "is your whole home"),
        (ultari.folder, "holds your whole home"),
        (keys, "credential folder"),
        (ultari.state, "Ultari's state"),
    ]:
        result = ultari.run("echo", "ran", cwd=folder)
        assert (result.returncode, result.stdout) == (1, "")
        assert reason in result.stderr
    assert "whole home" in ultari.run("true", policy=files([], [ultari.home])).stderr


@pytest.mark.parametrize("access", ["read_only", "read_write"])
def test_state_is_never_visible(ultari, access):
    state = ultari.folder / "data/deep/state"
    ultari.environment["ULTARI_HOME"] = str(state)
    ultari.run("true").ok()
    for folder in (state.parent.parent, state.parent):
        folder.chmod(0o755)
    policy = files(**{access: [state.parent.parent, state, *state.iterdir()]})
    script = "ls -A $1; ! touch $1/new && ! mv $2 $2.moved"
    assert ultari.sh(script, state, state.parent, policy=policy).ok() == ""


@pytest.mark.drivers
@pytest.mark.shares_files
def test_a_readable_root_still_hides_secrets(ultari):
    (ultari.home / ".ssh").mkdir()
    for name in (".ssh/key", ".ssh/known_hosts", ".netrc", "notes"):
        (ultari.home / name).write_text(f"{name}\n")
    policy = files(["/", ultari.home, ultari.home / ".ssh/known_hosts"])
    # The folder above a denied file is pinned by a second view of it, in which the file is open.
    (ultari.work / "keys").mkdir()
    (ultari.work / "keys/key").write_text("denied\n")
    policy["filesystem_policy"]["deny_read"] = ["keys/key"]
    ultari.environment["ULTARI_HOME"] = str(ultari.home / "state")
    script = """
        set -e; touch ~/own made; test -d /sys; ls -A /var/log
        views=$(grep -o ' /.openshell/[0-9]* ' /proc/self/mountinfo | sort -u)
        for view in /.openshell /.openshell/0 $views; do
            for way in $view /proc/self/root$view; do
                if chmod 700 $way || cd $way || umount -l $way || cat $way/key; then echo $way; fi
            done
        done 2>/dev/null
        if mv keys moved || unshare -Urm true; then echo loose; fi
        cat keys/key || :
        cd $1; cat notes .netrc .ssh/*; ls state
    """
    assert ultari.sh(script, ultari.home, policy=policy).ok() == "notes\n.ssh/known_hosts\n"


def test_a_missing_path_drops_no_other_rule(ultari):
    (ultari.folder / "data").mkdir()
    (ultari.folder / "data/file").write_text("data")
    policy = files([ultari.folder / "absent", ultari.folder / "data"])
    script = "cat $1/data/file && ! touch $1/data/new"
    assert ultari.sh(script, ultari.folder, policy=policy).ok() == "data"
    assert ultari.logs("absent")

    policy["landlock"] = {"compatibility": "hard_requirement"}
    result = ultari.run("echo", "ran", policy=policy)
    assert (result.returncode, result.stdout) == (1, "")
    assert "absent, which does not exist" in result.stderr


@pytest.mark.parametrize("access", ["read_only", "read_write"])
def test_a_link_from_an_earlier_run_exposes_nothing(ultari, access):
    (ultari.home / "papers").mkdir()
    (ultari.home / "papers/will").write_text("private")
    ultari.run("ln", "-s", ultari.home / "papers", "cache").ok()
    policy = files(**{access: [ultari.work / "cache"]})
    result = ultari.run("cat", "cache/will", ultari.home / "papers/will", policy=policy)
    assert (result.returncode, result.stdout) == (1, "")
    assert "a link that a sandbox can write" in result.stderr


def test_start_up_never_reads_the_tree(ultari):
    (ultari.work / "loop").symlink_to(".")
    (ultari.work / "deep").mkdir()
    for folder in (ultari.work, ultari.work / "deep"):
        os.utime(folder, (1, 2))  # reading a folder would bring its access time forward
    ultari.run("true").ok()
    assert ultari.work.stat().st_atime == (ultari.work / "deep").stat().st_atime == 1
    os.listdir(ultari.work)
    assert ultari.work.stat().st_atime > 1


@pytest.mark.only_as("root")
def test_root_lends_its_folders_but_not_its_rights(ultari):
    closed = ultari.folder / "closed"
    closed.mkdir(mode=0o700)
    ultari.path = shutil.copy(ultari.path, closed)
    os.chmod(ultari.path, 0o700)
    (closed / "work").mkdir(mode=0o700)
    (closed / "theirs").mkdir(mode=0o700)
    os.chown(closed / "theirs", 4321, 4322)
    script = "touch mine ../theirs/new && ! cat /etc/shadow"
    ultari.sh(script, cwd=closed / "work", policy=files([], [closed / "theirs"])).ok()
    assert (closed / "work/mine").stat().st_uid == 0
    new = (closed / "theirs/new").stat()
    assert (new.st_uid, new.st_gid) == (4321, 4322)


def test_a_listed_link_matches_its_real_file(ultari, origin):
    fetch = "import urllib.request as r; r.urlopen('http://api.github.com/zen')"
    policy = network_policy(test=rule("api.github.com", 80, "/usr/bin/python3"))
    assert ultari.python(fetch, policy=policy).returncode == 0

    link = ultari.work / "python"
    link.symlink_to("/usr/bin/python3")
    policy = network_policy(test=rule("api.github.com", 80, str(link)))
    result = ultari.run(link, "-c", fetch, policy=policy)
    assert result.returncode != 0
    assert f"list the real path, {link.resolve()}" in result.stderr
    assert origin.seen == ["GET api.github.com/zen"]


def test_a_venvs_python_matches_where_the_workload_cannot_change_it(ultari, origin):
    venv = ultari.folder / "venv"
    ultari.host("/usr/bin/python3", "-m", "venv", "--without-pip", venv).ok()
    fetch = "import urllib.request as r; r.urlopen('http://api.github.com/zen')"
    rules = network_policy(test=rule("api.github.com", 80, str(venv / "bin/python")))
    ultari.run(venv / "bin/python", "-c", fetch, policy=files([venv], **rules)).ok()
    assert origin.seen == ["GET api.github.com/zen"]


def test_a_listed_script_names_its_interpreter(ultari):
    script = ultari.work / "tool"
    script.write_text("#!/usr/bin/env python3\n")
    policy = network_policy(test=rule("api.github.com", binary=str(script)))
    stderr = ultari.run("true", policy=policy).stderr
    assert "is a script" in stderr and "/bin/python3." in stderr


def test_a_symlinked_resolv_conf_and_its_replacement(ultari):
    """As under systemd-resolved and NetworkManager, on a copy of /etc that the test may change."""
    etc = ultari.folder / "etc"
    etc.mkdir()
    (etc / "resolv.conf").symlink_to("../run/systemd/resolve/stub-resolv.conf")
    inside = """
        cat /etc/resolv.conf; touch started
        until test -e replaced && grep -q 127.0.0.1 /etc/resolv.conf; do sleep 0.01; done
    """
    unshare = ["unshare", "--mount"] + (["--map-root-user"] if os.geteuid() else [])
    script = f'mount --bind {etc} /etc && exec "$@"'
    if os.geteuid():  # be the owner of that copy again, and not root
        script = script.replace("exec", "exec unshare --map-user=7 --map-group=7")
    arguments = ultari.run_arguments("sh", "-c", inside)
    process = ultari.spawn(*unshare, "sh", "-c", script, "sh", ultari.path, *arguments)
    wait_until(lambda: (ultari.work / "started").exists() or process.poll() is not None)
    (etc / "new").write_text("nameserver 192.0.2.1\n")
    (etc / "new").rename(etc / "resolv.conf")
    (ultari.work / "replaced").touch()
    assert process.communicate() == ("nameserver 127.0.0.1\n", "")


def test_many_starts_in_one_repository_at_once(ultari):
    ultari.host("git", "init", "-q").ok()
    processes = [ultari.start("touch", f"made-{n}") for n in range(20)]
    assert [process.communicate()[1] for process in processes] == [""] * 20
    assert len(list(ultari.work.glob("made-*"))) == 20


def test_a_private_key_in_the_hosts_bundle_stays_out(ultari, authority):
    key = "-----BEGIN PRIVATE KEY-----\nc2VjcmV0\n-----END PRIVATE KEY-----\n"
    (ultari.folder / "client.pem").write_text(key + authority.pem + key)
    ultari.environment["SSL_CERT_FILE"] = str(ultari.folder / "client.pem")
    bundles = ultari.sh('cat "$SSL_CERT_FILE" /etc/ssl/certs/ca-certificates.crt').ok()
    assert bundles.count(authority.pem) == 2 and "c2VjcmV0" not in bundles
