"""--from on the bwrap driver and, where a test is marked so, on the engines."""

import json
import os

import pytest

from rig import drivers, engines, layout
from rig.images import FOLDER, Image, link, listed, program, system, tar, with_folders
from rig.keys import profile, provide
from rig.policies import allow, files, rule
from rig.product import without_notice

PROPOSALS = ("--key", "agent_policy_proposals_enabled", "--value", "true")
IMAGE_POLICY = "etc/openshell/policy.yaml"
with_engines = pytest.mark.drivers("bwrap", *drivers.ENGINES, "kubernetes")


def source(ultari, files=None, tools=(), **settings):
    image = Image(system(*tools), tar(with_folders(files or {})), packing=None, **settings)
    if keeper := ultari.engine or ultari.cluster:
        return ("--from", keeper.load(image))
    return ("--from", image.save(ultari.folder / f"{image.id[7:19]}.tar", "app:1"))


@with_engines
@pytest.mark.shares_files
def test_the_system_is_the_images_and_the_work_directory_the_hosts(ultari):
    flags = source(ultari, {"etc/motd": "image\n", "opt/unlisted": ""})
    script = "cat /etc/motd; echo made > out; ls /usr/bin/python3 /opt; echo > /etc/motd"
    result = ultari.sh(script, flags=flags)
    assert result.stdout == "image\n"
    assert result.stderr.count("No such file") == 2 and "Read-only" in result.stderr
    assert (ultari.work / "out").stat().st_uid == os.geteuid()
    assert ultari.engine or listed(ultari)[0]["names"] == []


def test_a_file_is_read_again_only_when_it_changes(ultari):
    path = ultari.folder / "root.tar"
    for text in ("one", "two"):
        Image(system(), tar({"etc/motd": text})).save(path)
        assert ultari.run("cat", "/etc/motd", flags=("--from", path)).ok() == text
    (ultari.state / "images/work").rmdir()
    assert ultari.run("cat", "/etc/motd", flags=("--from", path)).ok() == "two"
    assert not (ultari.state / "images/work").exists()
    ultari.call("image", "remove", *(image["id"] for image in listed(ultari))).ok()
    assert ultari.run("cat", "/etc/motd", flags=("--from", path)).ok() == "two"


def test_a_create_whose_command_the_image_lacks_leaves_nothing(ultari):
    result = ultari.call("sandbox", "create", *source(ultari), "--detach", "--", "absent")
    assert result.returncode == 127 and "absent" in result.stderr
    assert ultari.names("--all") == []
    assert not list(ultari.state.glob("sandboxes/*"))


def test_the_workload_cannot_change_the_file_of_its_image(ultari):
    Image(system(), packing=None).save(ultari.work / "app.tar")
    result = ultari.sh("echo > app.tar || rm app.tar", flags=("--from", "app.tar"))
    assert "Read-only" in result.stderr and (ultari.work / "app.tar").stat().st_size > 1


@pytest.mark.static
def test_an_image_without_shell_or_libc(ultari):
    (ultari.work / "bare.tar").write_bytes(tar({"tool": program(ultari.path)}))
    flags, policy = ("--from", "bare.tar"), files(["/"])
    assert "ultari" in ultari.run("/tool", "--version", flags=flags, policy=policy).ok()
    assert ultari.run("sh", flags=flags, policy=policy).returncode == 127


@pytest.mark.parametrize(
    "command, unlisted",
    [("/hello", "/hello"), ("venv", "/srv/bin/venv"), ("/alias", "/alias"), ("id", None)],
)
def test_a_command_that_the_policy_leaves_out_is_named(ultari, command, unlisted):
    tool = program("/bin/true")
    content = {"hello": tool, "srv/bin/venv": tool, "alias": link("/bin/id")}
    result = ultari.run(command, flags=source(ultari, content, Env=["PATH=/srv/bin:/bin"]))
    if unlisted:
        assert result.returncode == 127 and f"the image has {unlisted}," in result.stderr
    else:
        assert result.ok() and not result.stderr


@pytest.mark.parametrize(
    "user, expected",
    [("node", "1234 99 node"), ("7:staff", "7 50 sandbox"), ("root", "1000 1000 sandbox")],
)
def test_user(ultari, user, expected):
    accounts = {"etc/passwd": link("/usr/passwd"), "usr/passwd": "node:x:1234:99::/n:/bin/sh\n"}
    flags = source(ultari, accounts | {"etc/group": "staff:x:50:\n"}, User=user)
    assert ultari.sh("echo $(id -u) $(id -g) $(id -un)", flags=flags).ok().strip() == expected


def test_a_user_is_never_looked_up_on_the_host(ultari):
    flags = source(ultari, {"etc/passwd": link("/etc/../../etc/group")}, User="daemon")
    assert "USER names 'daemon'" in ultari.run("id", flags=flags).stderr


@with_engines
def test_env(ultari):
    env = ["PATH=/bin:/opt", "A=image", "B=image", "HTTPS_PROXY=x", "OPENSHELL_SANDBOX=0"]
    script = "echo $PATH $A $B $OPENSHELL_SANDBOX $HTTPS_PROXY; ultari --version"
    output = ultari.sh(script, flags=source(ultari, Env=env), env={"B": "flag"}).ok()
    assert output.startswith("/bin:/opt:/run/openshell-supervisor-ca image flag 1 http://")


def test_changes_last_as_long_as_their_sandbox(ultari):
    content = {"sandbox/notes": "image\n", "opt/tree/old": "", "opt/file": "image\n"}
    ultari.call("image", "import", source(ultari, content)[1]).ok()
    options = {"flags": ("--detach", "--from", "app:1"), "policy": files(read_write=["/opt"])}
    look = "cat notes /opt/file; ls /opt/tree"
    ultari.create("sleep", "99", name="first", **options).ok()
    ultari.exec_sh(
        "set -e; echo own >> notes; echo own > /opt/file; rm -r /opt/tree; mkdir /opt/tree"
    ).ok()
    ultari.call("sandbox", "stop", "first").ok()
    assert "sandbox 'first' uses it" in ultari.call("image", "remove", "app:1").stderr
    ultari.call("sandbox", "start", "first").ok()
    assert ultari.exec_sh(look).ok() == "image\nown\nown\n"
    ultari.create("sleep", "99", name="second", **options).ok()
    assert ultari.exec_sh(look).ok() == "image\nimage\nold\n"

    ultari.call("sandbox", "delete", "--all").ok()
    assert not [*ultari.state.glob("sandboxes/*"), *ultari.state.glob("trash/*")]
    ultari.call("image", "remove", "app:1").ok()


def test_a_sandbox_keeps_its_image_when_the_name_moves(ultari):
    ultari.call("image", "import", source(ultari, {"etc/motd": "old"})[1]).ok()
    ultari.create("sleep", "99", flags=("--detach", "--from", "app:1")).ok()
    ultari.call("sandbox", "stop", ultari.name).ok()
    ultari.call("image", "import", source(ultari, {"etc/motd": "new"})[1]).ok()
    ultari.call("sandbox", "start", ultari.name).ok()
    assert ultari.exec("cat", "/etc/motd").ok() == "old"


def test_a_run_holds_its_image_only_while_it_lasts(ultari):
    ultari.call("image", "import", source(ultari)[1]).ok()
    script = "echo up; sleep 99"
    run = ultari.start("sh", "-c", script, flags=("--from", "app:1"))
    assert run.stdout.readline() == "up\n"
    assert "uses it" in ultari.call("image", "remove", "app:1").stderr
    run.terminate()
    run.wait()
    ultari.call("image", "remove", "app:1").ok()


@with_engines
@pytest.mark.shares_files
def test_read_only_inside_writable(ultari):
    flags = source(ultari, {"opt/a/fixed/file": "image"})
    (ultari.work / "kept").write_text("host")
    policy = files(["/opt/a/fixed", "/opt/absent", str(ultari.work / "kept")], ["/opt"])
    script = "echo > /opt/a/fixed/file; echo > kept; mv /opt/a /opt/b; echo > /opt/a/new"
    result = ultari.sh(script, flags=flags, policy=policy)
    assert result.ok() == "" and result.stderr.count("Read-only") == 2 and "busy" in result.stderr


def test_links_and_listed_paths_never_reach_the_host(ultari):
    outside = ultari.folder / "outside"
    outside.mkdir()
    (outside / "file").write_text("host")
    policy = files(["/data", str(outside)], ["/up", "/var", "/home", "/etc"])
    content = {"data": link(outside), "up": link("../" * 20 + str(outside))}
    content |= {name: link(outside) for name in ("home", "var/log", "sandbox", "tmp", "run")}
    content |= {f"etc/{name}": link(outside / "file") for name in ("hosts", "resolv.conf")}
    content |= {IMAGE_POLICY: json.dumps(policy)}
    script = f"cat /data/file /up/file {outside}/file; echo > /up/new; cat /etc/resolv.conf; pwd"
    result = ultari.sh(script, flags=source(ultari, content))
    assert result.stdout == f"nameserver 127.0.0.1\n{ultari.work}\n", result.stderr
    assert os.listdir(outside) == ["file"] and (outside / "file").read_text() == "host"


@with_engines
def test_an_image_does_not_get_the_hosts_sys(ultari):
    content = {"data": link("/sys/kernel"), IMAGE_POLICY: json.dumps(files(["/", "/sys", "/data"]))}
    assert ultari.sh("ls /sys; ls /data/ || :", flags=source(ultari, content)).ok() == ""


@with_engines
def test_the_images_policy_reaches_public_addresses_only(ultari, origin, etc):
    etc("hosts", f"{layout.PUBLIC} public.test\n{layout.PRIVATE} private.test\n")
    policy = allow("public.test")
    policy["network_policies"]["second"] = rule("private.test")
    bundle = {"etc/ssl/certs/ca-certificates.crt": ""}
    flags = source(ultari, bundle | {IMAGE_POLICY: json.dumps(policy)}, tools=("curl",))
    allowed = ultari.run("curl", "-fsS", "https://public.test/", flags=flags)
    assert allowed.ok() and "which allows public.test, private.test;" in allowed.stderr
    assert ultari.run("curl", "-fsS", "https://private.test/", flags=flags).returncode
    overruled = ultari.run("curl", "-fsS", "https://public.test/", flags=flags, policy=files())
    assert overruled.returncode
    assert origin.seen == ["GET public.test/"]
    ultari.run("curl", "-fsS", "https://private.test/", flags=flags, policy=policy).ok()


@with_engines
def test_an_invalid_policy_means_no_start(ultari):
    flags = source(ultari, {IMAGE_POLICY: "version: 1\nnetwork_policy: {}\n"})
    result = ultari.sh("echo ran", flags=flags)
    assert result.returncode and not result.stdout and "policy.yaml:2" in result.stderr
    assert ultari.sh("echo ran", flags=flags, policy=files()).ok() == "ran\n"
    assert ultari.sh("echo ran", flags=source(ultari, {IMAGE_POLICY: FOLDER})).returncode
    ultari.call("policy", "set", "--global", "--yes", "--policy", ultari.policy_file(files())).ok()
    result = ultari.sh("exit 3", flags=flags)
    assert (result.returncode, without_notice(result.stderr)) == (3, "")


@pytest.mark.parametrize(
    "option",
    [{"credential_binding": {"provider": "acme"}}, {"request_body_credential_rewrite": True}],
    ids=str,
)
def test_the_images_policy_cannot_say_where_a_key_goes(ultari, option):
    provide(ultari, document=profile() | {"endpoints": []})
    policy = allow("builder.test", protocol="rest", access="full", **option)
    flags = ("--provider", "acme", *source(ultari, {IMAGE_POLICY: json.dumps(policy)}))
    result = ultari.sh("echo ran", flags=flags)
    assert not result.stdout and "may not say where a key goes" in result.stderr
    assert ultari.sh("echo ran", flags=flags, policy=policy).ok() == "ran\n"


def test_the_images_policy_runs_no_lua(ultari):
    lua = {"middleware": "ultari/lua", "config": {"script": "return function() end"}}
    lua["endpoints"] = {"include": ["a.test"]}
    policy = files() | {"network_middlewares": {"own": lua}}
    result = ultari.sh("echo ran", flags=source(ultari, {IMAGE_POLICY: json.dumps(policy)}))
    assert not result.stdout and "Lua outside the sandbox" in result.stderr


@with_engines
def test_the_guide_joins_an_images_etc(ultari):
    ultari.call("settings", "set", "--global", "--yes", *PROPOSALS).ok()
    flags = source(ultari, {"etc/motd": link("issue"), "etc/issue": "image\n"})
    output = ultari.sh("cat /etc/motd /AGENTS.md", flags=flags).ok()
    assert output.startswith("image\n") and "policy" in output


def test_a_missing_file_is_not_pulled(ultari):
    result = ultari.run("true", flags=("--from", "absent.tar.gz"))
    assert "absent.tar.gz: No such file" in result.stderr


@pytest.mark.slow
@pytest.mark.parametrize(
    "engine, form",
    [("docker", None), *(("podman", f) for f in ("docker-archive", "oci-archive", "oci-dir"))],
)
def test_what_real_engines_save(ultari, engine, form):
    if obstacle := engines.obstacle():
        drivers.cannot_run(obstacle)
    engine = drivers.ENGINES[engine]()
    name = engine.load(Image(system(), packing=None, User="42", Env=["A=b"]))
    engine.client("save", *([f"--format={form}"] if form else []), "-o", ultari.work / "out", name)
    ultari.call("image", "import", "out").ok()
    assert ultari.sh("echo $A $(id -u)", flags=("--from", name)).ok() == "b 42\n"
    assert ultari.sandbox()["driver"] == "bwrap"
