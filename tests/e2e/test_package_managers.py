"""Package managers install under a read-only rule, with their caches where they expect them."""

import json
from functools import partial
from pathlib import Path

import pytest

from rig import registries
from rig.policies import READ_ONLY, allow_program, program
from rig.registries import HOST, URL

pytestmark = pytest.mark.slow


def run_read_only(ultari, name, *arguments, **options):
    policy = allow_program(name, HOST, **READ_ONLY)
    return ultari.run(program(name), *arguments, policy=policy, **options)


def is_cached(ultari, pattern):
    """In the home that the sandbox had."""
    return any(Path(ultari.call("home", "path").ok().strip()).glob(pattern))


def install_wheel(ultari, *installer):
    arguments = ["install", "--target", ".", "--index-url", f"{URL}/simple", "greeting"]
    settings = {"PIP_RETRIES": 0, "UV_HTTP_RETRIES": 0}
    return run_read_only(ultari, *installer, *arguments, env=settings)


def pip(ultari):
    return install_wheel(ultari, "python3", "-m", "pip")


def uv(ultari):
    return install_wheel(ultari, "uv", "pip")


def install_npm_package(ultari, *installer):
    manifest = {"dependencies": {"@acme/greeting": "1"}}
    (ultari.work / "package.json").write_text(json.dumps(manifest))
    settings = {"npm_config_fetch_retries": 0}
    return run_read_only(ultari, *installer, "install", f"--registry={URL}", env=settings)


def npm(ultari):
    return install_npm_package(ultari, "node", program("npm"))


def bun(ultari):
    return install_npm_package(ultari, "bun")


def go(ultari):
    arguments = ["mod", "download", "example.com/Greeting@v1.0.0"]
    return run_read_only(ultari, "go", *arguments, env={"GOPROXY": URL, "GOSUMDB": "off"})


def maven(ultari):
    parent = f"<parent>{registries.MAVEN_PARENT}</parent>"
    content = f"{parent}<artifactId>child</artifactId><packaging>pom</packaging>"
    repository = f"<repository><id>central</id><url>{URL}</url></repository>"
    pom = registries.maven_project(f"{content}<repositories>{repository}</repositories>")
    (ultari.work / "pom.xml").write_text(pom)
    policy = allow_program("java", HOST, **READ_ONLY)
    return ultari.run("mvn", "--batch-mode", "--strict-checksums", "validate", policy=policy)


def cargo(ultari):
    (ultari.work / "Cargo.toml").write_text("""
        package = { name = "app", version = "1.0.0" }
        lib = { path = "lib.rs" }
        dependencies = { greeting = { version = "1", registry = "mock" } }""")
    settings = {"CARGO_REGISTRIES_MOCK_INDEX": f"sparse+{URL}/index/", "CARGO_NET_RETRY": 0}
    # Before 1.68, cargo must be talked into a sparse index.
    settings |= {"RUSTC_BOOTSTRAP": 1, "CARGO_UNSTABLE_SPARSE_REGISTRY": "true"}
    return run_read_only(ultari, "cargo", "fetch", env=settings)


@pytest.mark.parametrize("installer, cache", [(pip, ".cache/pip/*"), (uv, ".cache/uv/archive*")])
def test_a_wheel_installs(ultari, origin, installer, cache):
    registries.publish_wheel(origin)
    installer(ultari).ok()
    assert (ultari.work / "greeting.py").read_text() == "TEXT = 'hello'\n"
    assert is_cached(ultari, cache) and not ultari.logs("DENIED")


@pytest.mark.parametrize("installer, cache", [(npm, ".npm/_cacache"), (bun, ".bun/*/cache/@acme")])
def test_a_scoped_npm_package_installs(ultari, origin, installer, cache):
    registries.publish_npm_package(origin)
    installer(ultari).ok()
    assert "hello" in (ultari.work / "node_modules/@acme/greeting/index.js").read_text()
    assert f"GET {HOST}/@acme%2fgreeting" in [seen.replace("%2F", "%2f") for seen in origin.seen]
    assert is_cached(ultari, cache)


def test_a_go_module_downloads(ultari, origin):
    registries.publish_go_module(origin)
    go(ultari).ok()
    assert is_cached(ultari, "go/pkg/mod/example.com/!greeting@v1.0.0/go.mod")


def test_maven_downloads_a_parent_project(ultari, origin):
    registries.publish_maven_parent(origin)
    maven(ultari).ok()
    assert is_cached(ultari, ".m2/repository/acme/parent/1/parent-1.pom")


def test_cargo_fetches_a_crate(ultari, origin):
    registries.publish_crate(ultari, origin)
    cargo(ultari).ok()
    assert is_cached(ultari, ".cargo/registry/cache/*/greeting-1.0.0.crate")


costly = partial(pytest.param, marks=pytest.mark.costly)


@pytest.mark.parametrize("installer", [pip, uv, bun, go, cargo, costly(npm), costly(maven)])
def test_a_redirect_to_an_unlisted_host_is_denied_by_name(ultari, origin, installer):
    @origin.route("/")
    def redirect(request):
        request.reply("", 302, {"Location": f"https://files.example.com{request.target}"})

    assert installer(ultari).returncode != 0
    assert "-> files.example.com:443 " in ultari.logs("NET:OPEN [MED] DENIED")[0]
    assert {request.host for request in origin.requests} == {HOST}
