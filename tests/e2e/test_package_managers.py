"""Package managers install under a read-only rule, with their caches where they expect them."""

import json

import pytest

from rig import registries
from rig.policies import READ_ONLY, allow_program, program
from rig.registries import HOST, URL

pytestmark = pytest.mark.slow

PYTHON_INSTALLERS = {"pip": ["python3", "-m", "pip"], "uv": ["uv", "pip"]}


def run_read_only(ultari, name, *arguments, **options):
    policy = allow_program(name, HOST, **READ_ONLY)
    return ultari.run(program(name), *arguments, policy=policy, **options)


def install_wheel(ultari, installer):
    arguments = ["install", "--target", ".", "--index-url", f"{URL}/simple", "greeting"]
    settings = {"PIP_RETRIES": 0, "UV_HTTP_RETRIES": 0}
    return run_read_only(ultari, *PYTHON_INSTALLERS[installer], *arguments, env=settings)


@pytest.mark.parametrize("installer", PYTHON_INSTALLERS)
def test_a_wheel_installs(ultari, origin, installer):
    registries.publish_wheel(origin)
    result = install_wheel(ultari, installer)
    result.ok()
    assert "not writable" not in result.stderr
    assert (ultari.work / "greeting.py").read_text() == "TEXT = 'hello'\n"
    assert not ultari.logs("DENIED")


@pytest.mark.parametrize("installer", PYTHON_INSTALLERS)
def test_a_redirect_to_an_unlisted_host_is_denied_by_name(ultari, origin, installer):
    registries.publish_wheel(origin, files_host="files.example.com")
    result = install_wheel(ultari, installer)
    assert result.returncode != 0
    assert "-> files.example.com:443 " in ultari.logs("NET:OPEN [MED] DENIED")[0]
    assert {request.host for request in origin.requests} == {HOST}


@pytest.mark.parametrize("installer", [["node", "npm"], ["bun"]], ids=lambda words: words[-1])
def test_a_scoped_npm_package_installs(ultari, origin, installer):
    registries.publish_npm_package(origin)
    manifest = {"dependencies": {"@acme/greeting": "1"}}
    (ultari.work / "package.json").write_text(json.dumps(manifest))
    runtime, *script = installer
    run_read_only(ultari, runtime, *map(program, script), "install", f"--registry={URL}").ok()
    assert "hello" in (ultari.work / "node_modules/@acme/greeting/index.js").read_text()
    assert f"GET {HOST}/@acme%2fgreeting" in [seen.replace("%2F", "%2f") for seen in origin.seen]


def test_a_go_module_downloads(ultari, origin):
    registries.publish_go_module(origin)
    settings = {"GOPROXY": URL, "GOSUMDB": "off"}
    arguments = ["mod", "download", "-json", "example.com/Greeting@v1.0.0"]
    module = json.loads(run_read_only(ultari, "go", *arguments, env=settings).ok())
    assert module["Dir"].endswith("/example.com/!greeting@v1.0.0")


def test_maven_downloads_a_parent_project(ultari, origin):
    parent = registries.publish_maven_parent(origin)
    content = f"<parent>{parent}</parent><artifactId>child</artifactId><packaging>pom</packaging>"
    repository = f"<repository><id>central</id><url>{URL}</url></repository>"
    pom = registries.maven_project(f"{content}<repositories>{repository}</repositories>")
    (ultari.work / "pom.xml").write_text(pom)
    policy = allow_program("java", HOST, **READ_ONLY)
    ultari.run("mvn", "--batch-mode", "--strict-checksums", "validate", policy=policy).ok()
    assert f"GET {HOST}/acme/parent/1/parent-1.pom" in origin.seen


def test_cargo_fetches_a_crate(ultari, origin):
    registries.publish_crate(ultari, origin)
    (ultari.work / "Cargo.toml").write_text("""
        package = { name = "app", version = "1.0.0" }
        lib = { path = "lib.rs" }
        dependencies = { greeting = { version = "1", registry = "mock" } }""")
    rules = [
        {"allow": {"method": "GET", "path": "/**"}},
        {"allow": {"method": "POST", "path": "/index.git/git-upload-pack"}},
    ]
    policy = allow_program("cargo", HOST, protocol="rest", rules=rules)
    settings = {"CARGO_REGISTRIES_MOCK_INDEX": f"{URL}/index.git", "CARGO_NET_RETRY": 0}
    ultari.run(program("cargo"), "fetch", policy=policy, env=settings).ok()
    assert origin.seen[-1] == f"GET {HOST}/crates/greeting/1.0.0/download"
