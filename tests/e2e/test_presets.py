"""Presets and tiers: real clients reach the mirrors that the user's own configuration names."""

import gzip
import json

import pytest

from rig import registries
from rig.git import serve_repository
from rig.policies import CURL, program
from rig.registries import HOST, URL

SECRET = "s3cr3t-made-up"


def configure(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def configure_apt(ultari, source):
    folder = ultari.home / "apt"
    settings = f'Dir::Etc::SourceList "{folder}/sources"; Dir::Etc::SourceParts "/dev/null";'
    configure(folder, {"sources": source, "conf": settings})
    ultari.environment["APT_CONFIG"] = str(folder / "conf")


def places(ultari, preset):
    shown = json.loads(ultari.call("preset", "show", preset, "-o", "json").ok())
    endpoints = shown["network_policies"][preset]["endpoints"]
    return [f"{each['host']}:{each.get('port') or each['ports'][0]}" for each in endpoints]


def status(url, *options):
    return f"curl -s -o /dev/null -w '%{{http_code}} ' {' '.join(options)} {url};"


@pytest.mark.slow
def test_real_clients_install_from_the_users_mirrors(ultari, origin):
    registries.publish_wheel(origin)
    registries.publish_npm_package(origin)
    registries.publish_go_module(origin)
    registries.publish_crate(ultari, origin)
    serve_repository(ultari, origin, "acme/app", {"README": "hello"})
    origin.serve("/debian/", "", 404)
    origin.serve("/debian/Packages.gz", gzip.compress(b"Package: greeting\nVersion: 1\n"))
    origin.serve("/debian/greeting.deb", "archive")
    login = f"https://me:{SECRET}@{HOST}"
    configure(ultari.home, {
        ".config/pip/pip.conf": f"[global]\nindex-url = {login}/simple\n",
        ".config/uv/uv.toml": f'[[index]]\nurl = "{login}/simple"\ndefault = true\n',
        ".npmrc": f"registry={URL}/\n//{HOST}/:_authToken={SECRET}\n",
        ".config/go/env": f"GOPROXY={login},off\nGOSUMDB=off\n",
        ".cargo/config.toml": f"""
            [source.crates-io]
            replace-with = "mirror"
            [source.mirror]
            registry = "{URL}/index.git"
            [registry]
            token = "{SECRET}"
        """,
    })
    configure_apt(ultari, f"deb {login}/debian stable main\n")
    configure(ultari.work, {"apt/sources": f"deb [trusted=yes] {URL}/debian /\n"})
    configure(ultari.work, {
        "package.json": json.dumps({"dependencies": {"@acme/greeting": "1"}}),
        "Cargo.toml": 'package = { name = "app", version = "1.0.0" }\n'
                      'lib = { path = "lib.rs" }\ndependencies = { greeting = "1" }\n',
    })
    result = ultari.sh(f"""
        set -e
        /usr/bin/python3 -m pip download -q --disable-pip-version-check greeting
        {program("npm")} install --no-audit --no-update-notifier
        {program("go")} mod download example.com/Greeting@v1.0.0
        {program("cargo")} fetch
        mkdir -p apt/lists/partial
        apt-get update -qq -o Dir::Etc::SourceList=$PWD/apt/sources -o Dir::Etc::SourceParts=- \\
            -o Dir::State::Lists=$PWD/apt/lists -o Dir::Cache=$PWD/apt
        /usr/lib/apt/apt-helper download-file {URL}/debian/greeting.deb greeting.deb
        git clone -q https://github.com/acme/app.git
        env; cd; cat .npmrc .config/pip/pip.conf .config/uv/uv.toml .config/go/env .cargo/*.toml
    """, flags=["--tier", "open"])
    assert SECRET not in result.ok() + result.stderr + json.dumps(ultari.sandbox())
    assert "index-url in" in result.stderr and "has a login, which stays outside" in result.stderr
    assert not ultari.logs("DENIED")
    assert list(ultari.work.glob("greeting-1.0*.whl"))
    assert (ultari.work / "node_modules/@acme/greeting/index.js").exists()
    assert list(ultari.work.glob("apt/lists/*_Packages*"))
    assert (ultari.work / "greeting.deb").read_text() == "archive"
    assert (ultari.work / "app/README").read_text() == "hello"
    assert f"GET {HOST}/crates/greeting/1.0.0/download" in origin.seen

    # What was logged is enough to write a policy that allows the same.
    (ultari.work / "least.yaml").write_text(ultari.call("policy", "suggest", ultari.name).ok())
    ultari.call("policy", "replay", ultari.name, "--policy", "least.yaml", "--exit-code").ok()


def test_npm_and_apt_have_only_the_users_hosts(ultari):
    configure(ultari.home, {".npmrc": "; mine\r\nregistry = https://a.example.com/npm/\r\n"
                                      '@acme:registry="http://localhost:4873"\r\n'})
    configure(ultari.work, {".npmrc": "registry=https://project.example.com\n"})
    assert places(ultari, "npm") == ["a.example.com:443", "host.openshell.internal:4873"]
    ultari.environment["npm_config_registry"] = "https://b.example.com:8443"
    assert places(ultari, "npm") == ["host.openshell.internal:4873", "b.example.com:8443"]
    configure_apt(ultari, "# deb http://old.example.com/ a b\ndeb http://c.example.com/d a b\n")
    assert places(ultari, "apt") == ["c.example.com:80"]
    configure_apt(ultari, "")
    assert "which names none here" in ultari.call("preset", "show", "apt").stderr


@pytest.mark.slow
@pytest.mark.only_as("user")
def test_pip_uses_a_plain_mirror_on_this_machine(ultari, origin):
    registries.publish_wheel(origin)
    port = origin.listen("127.0.0.1")
    ultari.environment["PIP_INDEX_URL"] = f"http://localhost:{port}/simple"
    pip = "/usr/bin/python3 -m pip index versions --disable-pip-version-check greeting"
    assert "1.0+local" in ultari.sh(pip, flags=["--preset", "pypi"]).ok()


def test_pip_trusts_only_a_mirror_that_is_local_and_plain(ultari):
    mirrors = "https://localhost:1 http://a.example.com http://127.0.0.1:2"
    configure(ultari.home, {".pip/pip.conf": f"[global]\nextra-index-url = {mirrors}\n"
                                             "[install]\ntrusted-host = b.example.com\n"})
    shown = ultari.sh("grep trusted ~/.config/pip/pip.conf", flags=["--preset", "pypi"]).ok()
    assert shown.splitlines() == ["trusted-host=host.openshell.internal:2",
                                  "trusted-host=b.example.com host.openshell.internal:2"]


def test_a_file_that_the_workload_can_write_chooses_no_host(ultari):
    configure(ultari.work, {"pip.conf": "[global]\nindex-url = https://chosen.example.com\n"})
    usual = places(ultari, "pypi")
    (ultari.home / ".pip").symlink_to(ultari.work)
    assert places(ultari, "pypi") == usual
    assert "the sandbox can write it" in ultari.call("preset", "show", "pypi").stderr
    (ultari.home / ".pip").unlink()
    configure(ultari.home, {".pip/pip.conf": (ultari.work / "pip.conf").read_text()})
    assert places(ultari, "pypi") == [*usual, "chosen.example.com:443"]
    flags = ["--preset", "pypi", "--write", ultari.home / ".pip"]
    assert "the sandbox can write it" in ultari.run("true", flags=flags).stderr
    assert "chosen" not in ultari.call("policy", "get", ultari.name, "--full").ok()


def test_a_key_in_a_mirrors_path_stays_outside(ultari):
    ultari.environment["HF_ENDPOINT"] = "https://hub.example.com/aB3dE5fG7hJ9kL1mN2/hf"
    result = ultari.sh("env", flags=["--preset", "huggingface"])
    assert "aB3dE5" not in result.ok() + result.stderr
    assert "hub.example.com:443" in places(ultari, "huggingface")


def test_a_policy_from_init_brings_the_mirrors_settings(ultari):
    configure(ultari.home, {".npmrc": f"registry={URL}/\n"})
    ultari.call("init", "--preset", "npm").ok()
    for flags in [], ["--preset", "npm"]:
        result = ultari.sh("cat ~/.npmrc", flags=["--fresh-home", *flags])
        assert result.ok() == f"registry={URL}/\n"


def test_presets_come_and_go_while_it_runs(ultari, origin):
    origin.serve("/", "ok")
    ultari.create(flags=["--detach", "--preset", "brew"]).ok()
    script = (status("https://pypi.org/simple/") + status("https://pypi.org/", "-d x")
              + status("https://ghcr.io/v2/homebrew/core/jq/manifests/1")
              + status("https://huggingface.co/a/b/resolve/main/c") + "true")

    def update(*flags):
        return ultari.call("policy", "update", ultari.name, "--wait", *flags)

    assert ultari.exec_sh(script).ok().split() == ["000", "000", "200", "000"]
    update("--add-preset", "pypi", "--add-preset", "huggingface").ok()
    assert ultari.exec_sh(script).ok().split() == ["200", "403", "200", "200"]
    assert "unchanged" in update("--add-preset", "brew").stderr
    update("--remove-preset", "brew", "--remove-preset", "huggingface").ok()
    assert ultari.exec_sh(script).ok().split() == ["200", "403", "000", "000"]
    assert "no rule came from it" in update("--remove-preset", "brew").stderr


def test_a_tier_narrows_a_preset_file_which_stays_read_only(ultari, origin):
    origin.serve("/", "ok")
    endpoint = {"host": "example.com", "port": 443, "access": "full", "tls": "skip"}
    rules = {"web": {"endpoints": [endpoint], "binaries": [{"path": CURL}]}}
    members = "[{name: web, access: read}, {name: pypi, access: read-write}, weather]"
    configure(ultari.work, {"web.yaml": json.dumps({"network_policies": rules}),
                            "tiers.yaml": f"tiers: [{{name: mine, presets: {members}}}]"})
    script = (status("https://example.com/") + status("https://example.com/", "-d x")
              + status("https://pypi.org/", "-d x")
              + "for f in web tiers; do echo >> $f.yaml || echo kept; done")
    flags = ["--preset", "web.yaml", "--tiers", "tiers.yaml", "--tier", "mine"]
    result = ultari.sh(script, flags=flags)
    assert result.ok().split() == ["200", "403", "403", "kept", "kept"]
    assert "missing presets: weather" in result.stderr


@pytest.mark.parametrize("flags, message", [
    (["--preset", "pipy"], "there is no preset 'pipy'; write one of pypi|"),
    (["--tier", "wide"], "write one of restricted|balanced|open"),
    (["--tiers", "p.yaml"], "choose one with --tier"),
    (["--preset", "p.yaml"], "p.yaml:2:1: a preset has network rules only"),
])
def test_mistakes_are_named(ultari, flags, message):
    configure(ultari.work, {"p.yaml": "version: 1\nfilesystem_policy: {read_write: [/srv]}\n"})
    result = ultari.run("true", flags=flags)
    assert result.returncode != 0 and message in result.stderr


def test_public_presets_and_tiers_load_unchanged(ultari, origin, corpus):
    tiers = corpus / "presets/nemoclaw-tiers.yaml"
    listed = json.loads(ultari.call("preset", "list", "--tiers", tiers, "-o", "json").ok())
    assert listed["tiers"][1]["missing"] == ["brave"]
    files = set((corpus / "presets").glob("*.yaml")) - {tiers}
    personal = corpus / "presets/nemoclaw-personal-open-internet.yaml"
    flags = [word for file in sorted(files) for word in ("--preset", file)]
    baseline = corpus / "policies/nemoclaw-openclaw-sandbox.yaml"
    ultari.run("true", policy=baseline, flags=[*flags, "--tiers", tiers, "--tier", "open"]).ok()
    flags = ["--preset", personal, "--tiers", tiers, "--tier", "personal"]
    script = (status("https://example.com/", "-d x") + status("https://example.com:8443/")
              + status("https://integrate.api.nvidia.com/v1/models")
              + status("https://a.corp.lan/"))
    origin.serve("/", "ok")
    assert ultari.sh(script, policy=baseline, flags=flags).stdout.split() == ["200"] + ["000"] * 3
    ultari.call("policy", "explain", *flags, "--binary", CURL, "https://192.168.0.1/").ok()
