"""image pull, against Debian's docker-registry."""

import base64
import json
import os
from contextlib import ExitStack, closing
from urllib.parse import parse_qs, urlsplit

import pytest

from rig import images, layout
from rig.certificates import Authority
from rig.daemons import Squid
from rig.image_registry import PAIR, SERVICE, Registry, Server, basic_auth, token
from rig.images import Image, contents, listed, pack, tar

FILES = {"etc/motd": "hello"}
IMAGE = Image(tar(FILES | {"gone": os.urandom(3 << 20)}), tar({".wh.gone": ""}))
ENCODED = base64.b64encode(PAIR.encode()).decode()


@pytest.fixture
def registry(ultari):
    """An open registry with team/app:1. Others that a test starts share its storage."""
    started = Registry(ultari)
    started.push("team/app", "1", IMAGE)
    return started


@pytest.fixture
def serve():
    with ExitStack() as servers:
        yield lambda *how: servers.enter_context(closing(Server(*how)))


def pull(ultari, registry, name="team/app:1"):
    return ultari.call("image", "pull", f"{registry.host}/{name}")


def refused(ultari, result, reason):
    assert result.returncode == 1 and reason in result.stderr, result.stderr
    assert images.leftovers(ultari) == []


def save_logins(ultari, **config):
    (ultari.home / ".docker").mkdir(exist_ok=True)
    (ultari.home / ".docker/config.json").write_text(json.dumps(config))


def test_by_tag_and_by_digest(ultari, registry):
    first = pull(ultari, registry)
    assert IMAGE.id[7:19] in first.ok() and "layer 1 of 2: 3.1 MB of 3.1 MB" in first.stderr
    assert contents(ultari) == FILES
    second = pull(ultari, registry, f"team/app@{IMAGE.entry['digest']}")
    assert second.ok() and "layer" not in second.stderr
    assert len(listed(ultari)[0]["names"]) == 2
    assert "check the name and tag" in pull(ultari, registry, "team/app:2").stderr


def test_from_pulls_this_machines_platform_once(ultari, registry):
    ours = Image(images.system(), tar(FILES), packing="zstd")
    registry.push("multi", "latest", ours, Image(tar(FILES), architecture="s390x"))
    flags = ("--from", f"{registry.host}/multi")
    first, second = (ultari.run("cat", "/etc/motd", flags=flags) for _ in range(2))
    assert first.ok() == second.ok() == "hello"
    assert "Pulling" in first.stderr and second.stderr == ""


def test_a_registry_that_alters_content(ultari, registry):
    registry.blob_file(IMAGE.layer_digests[1]).write_bytes(pack(b"", "gzip"))
    refused(ultari, pull(ultari, registry), "does not match the digest")
    registry.blob_file(IMAGE.layer_digests[1]).write_bytes(bytes(9999))
    refused(ultari, pull(ultari, registry), "sent more than")
    registry.blob_file(IMAGE.entry["digest"]).write_bytes(IMAGE.manifest + b" ")
    by_digest = pull(ultari, registry, f"team/app@{IMAGE.entry['digest']}")
    refused(ultari, by_digest, "does not match the digest")


def test_tls_is_required_and_verified_beyond_loopback(ultari, registry, authority):
    refused(ultari, pull(ultari, Registry(ultari, layout.OWN_PRIVATE)), "TLS")
    for address in (layout.OWN_PRIVATE, "127.0.0.1"):
        refused(ultari, pull(ultari, Registry(ultari, address, Authority("Other"))), "certificate")
    pull(ultari, Registry(ultari, layout.OWN_PRIVATE, authority)).ok()


@pytest.mark.only_as("user")
def test_through_a_company_proxy(ultari, registry, authority):
    remote, squid = Registry(ultari, layout.OWN_PRIVATE, authority), Squid(ultari)
    ultari.environment["HTTPS_PROXY"] = Squid.URL
    pull(ultari, remote).ok()
    squid.await_line(f"CONNECT {remote.host} alice 200")


def test_basic_login(ultari, registry):
    closed = Registry(ultari, auth=basic_auth(ultari))
    save_logins(ultari, auths={"other.test": {"auth": ENCODED}})
    refused(ultari, pull(ultari, closed), f"docker login {closed.host}")
    save_logins(ultari, auths={closed.host: {"username": "ann", "password": "wrong"}})
    refused(ultari, pull(ultari, closed), "refuses the saved login")
    save_logins(ultari, auths={f"https://{closed.host}/v1/": {"auth": ENCODED}})
    pull(ultari, closed).ok()


def test_a_credential_helper(ultari, registry):
    closed = Registry(ultari, auth=basic_auth(ultari))
    helper = ultari.home / "docker-credential-test"
    answer = json.dumps(dict(zip(("Username", "Secret"), PAIR.split(":", 1))))
    helper.write_text(f"#!/bin/sh\n[ $1/$(cat) = get/{closed.host} ] && echo '{answer}'\n")
    helper.chmod(0o755)
    ultari.environment["PATH"] += f":{ultari.home}"
    save_logins(ultari, credsStore="absent", credHelpers={closed.host: "test"})
    pull(ultari, closed).ok()


def token_auth(service):
    settings = {"realm": f"{service.url}/token", "service": SERVICE, "issuer": SERVICE}
    return {"token": settings | {"rootcertbundle": str(layout.CA_BUNDLE)}}


@pytest.mark.parametrize("login", [{}, {"auth": ENCODED}, {"identitytoken": "a&b"}])
def test_token_login(ultari, registry, authority, serve, login):
    def grant(request):
        asked = parse_qs(request.body.decode() or urlsplit(request.path).query)
        assert asked["service"] == [SERVICE]
        assert asked.get("refresh_token", [None]) == [login.get("identitytoken")]
        assert request.headers["Authorization"] == (f"Basic {ENCODED}" if "auth" in login else None)
        return 200, json.dumps({"access_token": token(authority, *asked["scope"])}).encode()

    service = serve(grant, layout.OWN_PUBLIC, authority.context(layout.OWN_PUBLIC))
    closed = Registry(ultari, layout.OWN_PRIVATE, authority, auth=token_auth(service))
    save_logins(ultari, auths={closed.host: login})
    pull(ultari, closed).ok()
    assert len(service.seen) == 1


def test_no_login_goes_to_a_plain_token_service(ultari, registry, authority, serve):
    service = serve(lambda _: (500, b""), layout.OWN_PUBLIC)
    for closed in (
        Registry(ultari, layout.OWN_PRIVATE, authority, auth=token_auth(service)),
        Registry(ultari, auth=token_auth(service)),
    ):
        save_logins(ultari, auths={closed.host: {"auth": ENCODED}})
        refused(ultari, pull(ultari, closed), "plain http")
    assert service.seen == []


def redirecting(ultari, to, *where):
    middleware = {"storage": [{"name": "redirect", "options": {"baseurl": to.url}}]}
    closed = Registry(ultari, *where, auth=basic_auth(ultari), middleware=middleware)
    save_logins(ultari, auths={closed.host: {"auth": ENCODED}})
    return closed


def test_redirects_go_without_the_credential_and_a_broken_transfer_is_repeated(
    ultari, registry, serve
):
    def blob(request):
        data = (registry.storage / request.path[1:]).read_bytes()
        return 200, data[:99] if len(storage.seen) == 2 else data, {"Content-Length": len(data)}

    storage = serve(blob)
    pull(ultari, redirecting(ultari, storage)).ok()
    assert [request.headers["Authorization"] for request in storage.seen] == [None] * 4


def test_a_redirects_target_cannot_ask_for_the_login(ultari, registry, authority, serve):
    storage = serve(lambda _: (401, b"", {"WWW-Authenticate": f'Bearer realm="{storage.url}/t"'}))
    refused(ultari, pull(ultari, redirecting(ultari, storage)), "401")
    secure = redirecting(ultari, storage, layout.OWN_PRIVATE, authority)
    refused(ultari, pull(ultari, secure), "from https to http")
    assert [request.headers["Authorization"] for request in storage.seen] == [None]


def test_a_bad_name_is_a_usage_error(ultari):
    result = ultari.call("image", "pull", "localhost/App")
    assert result.returncode == 2 and "lower case" in result.stderr
