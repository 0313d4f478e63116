"""An endpoint's `git: {push: ...}`."""

import gzip
import json
import random
from contextlib import closing

import pytest

from rig.bodies import HOST, poster
from rig.git import IDENTITY, serve_repository
from rig.http2 import Client
from rig.policies import PYTHON, allow, policy, rule

AGENT = {"allow": ["refs/heads/agent/**"], "deny": ["refs/heads/agent/keep"]}
OLD, NEW = "1" * 40, "2" * 40


def pushing(push, binary="/usr/bin/git"):
    return allow(HOST, binary=binary, access="read-write", git={"push": push})


@pytest.fixture
def refs(ultari, origin):
    """Clones a served repository into the work directory; refs() lists the server's branches."""
    served = serve_repository(ultari, origin, "app", {"a.txt": "hello\n"})
    for setting in ("receive.advertisePushOptions true", "receive.certNonceSeed seed"):
        ultari.host("git", "config", *setting.split(), cwd=served).ok()
    ultari.run("git", "clone", f"https://{HOST}/app.git", "app", policy=pushing(AGENT)).ok()
    ultari.host("git", "-C", "app", *IDENTITY, "commit", "--allow-empty", "-m", "More").ok()
    listing = ("git", "branch", "--format=%(refname:short)")
    return lambda: ultari.host(*listing, cwd=served).ok().split()


def push(ultari, *arguments, rules=AGENT, config=(), env=None):
    options = [word for setting in config for word in ("-c", setting)]
    command = ("git", "-C", "app", *IDENTITY, *options, "push", "origin", *arguments)
    return ultari.run(*command, policy=pushing(rules), env=env)


def test_git_shows_a_refusal_as_the_remote_s(ultari, refs):
    push(ultari, "HEAD:agent/one", "-o", "ci.skip").ok()
    refused = push(ultari, "HEAD:agent/two", "HEAD:main", "HEAD:agent/keep")
    assert refused.returncode == 1 and "fatal" not in refused.stderr
    assert refused.stderr.count("! [remote rejected]") == 3
    assert "main (the sandbox's policy does not allow pushing to it)" in refused.stderr
    assert "agent/two (not sent, as another ref was refused)" in refused.stderr
    assert "pushing to refs/heads/" in ultari.logs("DENIED")[0]
    assert "does not allow deleting it" in push(ultari, ":agent/one").stderr
    assert refs() == ["agent/one", "main"]
    push(ultari, ":agent/one", rules=AGENT | {"delete": True}).ok()
    assert refs() == ["main"]


def test_a_large_pack_streams_after_the_probe(ultari, origin, refs):
    """In HTTP/1.1, though git asks for HTTP/2, where it may hang at the end of the pack."""
    (ultari.work / "app/large").write_bytes(random.Random(1).randbytes(6 << 20))
    for command in (["add", "large"], [*IDENTITY, "commit", "-m", "Large"]):
        ultari.host("git", "-C", "app", "-c", "core.compression=0", *command).ok()
    config = ["http.version=HTTP/2", "core.compression=0"]
    trace = {"GIT_TRACE_CURL": "1", "GIT_TRACE_CURL_NO_DATA": "1"}
    refused = push(ultari, "HEAD:main", config=config, env=trace)
    assert "POST /app.git/git-receive-pack HTTP/1.1" in refused.stderr
    assert "! [remote rejected]" in refused.stderr and "fatal" not in refused.stderr
    assert [r.body for r in origin.requests if r.path.endswith("receive-pack")] == [b"0000"]
    push(ultari, "HEAD:agent/large", config=config).ok()
    assert refs() == ["agent/large", "main"]


def test_a_signed_push_is_judged_by_its_certificate(ultari, origin, refs):
    signer = ultari.work / "sign"
    signer.write_text(
        "#!/bin/sh\ncat >/dev/null; printf '\\n[GNUPG:] SIG_CREATED \\n' >&2\n"
        "printf -- '-----BEGIN PGP SIGNATURE-----\\n\\nAAAA\\n-----END PGP SIGNATURE-----\\n'\n"
    )
    signer.chmod(0o755)
    config = ["gpg.program=../sign"]
    assert "! [remote rejected]" in push(ultari, "--signed", "HEAD:main", config=config).stderr
    push(ultari, "--signed", "HEAD:agent/signed", config=config).ok()
    assert b"push-cert-end" in origin.requests[-1].body and "agent/signed" in refs()


def packets(*lines):
    return b"".join(b"%04x%s" % (len(line) + 4, line.encode()) for line in lines) + b"0000"


def test_every_update_is_read_however_it_is_sent(inside, origin):
    post = poster(inside(pushing(AGENT, PYTHON)), "/app.git/git-receive-pack")
    many = [f"{OLD} {NEW} refs/heads/agent/{n}\n" for n in range(3000)]
    main, begin = f"{OLD} {NEW} refs/heads/main\n", "-----BEGIN PGP SIGNATURE-----\n"
    zipped = {"Content-Encoding": "gzip"}
    assert post(packets(*many, main)).status == 403
    assert post(gzip.compress(packets(*many, main)), zipped).status == 403
    assert post(packets(main), target="/app.git/Git-Receive-Pack/").status == 403
    assert post(packets(main), {"X-HTTP-Method-Override": "POST"}, method="GET").status == 403
    for body in [
        packets(many[0])[:-4],
        packets(f"{OLD} {NEW} refs/heads/agent/../main"),
        packets(many[0] + main),
        packets("push-cert\0", "\n", many[0], begin, main, begin, "push-cert-end\n"),
        packets("push-cert\0", "\n", many[0], begin, "push-cert-end\n", main),
        b"0001",
    ]:
        assert post(body).refusal == (400, "invalid_git_request"), body
    assert post(packets(many[0]), {"Content-Encoding": "br"}).status == 400
    assert post(gzip.compress(packets(*many * 15)), zipped).status == 413
    assert origin.requests == []
    sent = gzip.compress(packets(f"shallow {OLD}", *many) + random.Random(1).randbytes(1 << 19))
    assert post(sent, zipped).status == 200 and origin.requests[0].body == sent


def test_a_refused_pack_is_drained_over_http2(inside, origin):
    with closing(Client(inside(pushing(AGENT, PYTHON)), HOST)) as client:
        stream = client.start("POST", "/app.git/git-receive-pack", end=False)
        updates = packets(f"{OLD} {NEW} refs/heads/main\0report-status\n")
        client.upload(stream, updates + bytes(1 << 20))
        response = client.finish(stream)
    assert b"ng refs/heads/main" in response.body
    assert response.blocks[0]["x-ultari-layer"] == "request"
    assert origin.requests == []


def test_a_wider_endpoint_is_no_way_around(inside, origin):
    wide = {"binary": PYTHON, "access": "read-write"}
    limited = rule(HOST, **wide, path="/acme/app.git/**", git={"push": AGENT})
    post = poster(inside(policy(app=limited, rest=rule(HOST, **wide))))
    main = packets(f"{OLD} {NEW} refs/heads/main\n")
    for name in ("acme/app.git", "acme/app", "Acme/App.git"):
        assert post(main, target=f"/{name}/git-receive-pack").status == 403, name
    assert origin.requests == []
    assert post(main, target="/acme/apple.git/git-receive-pack").status == 200
    assert post(main, target="/acme/app/git-upload-pack").status == 200


def test_a_short_name_is_an_error(ultari):
    result = ultari.run("true", policy=pushing({"deny": ["main"]}))
    assert "write it like refs/heads/main" in result.stderr


@pytest.mark.parametrize(
    ("candidate", "boundary", "witness"),
    [
        (AGENT, {"deny": ["refs/heads/main"]}, None),
        ({"allow": []}, AGENT, None),
        (AGENT, None, None),
        (None, {"deny": ["refs/heads/main"], "delete": True}, "ref=refs/heads/main"),
        ({"allow": AGENT["allow"]}, AGENT, "ref=refs/heads/agent/keep"),
        (AGENT | {"delete": True}, AGENT, "deleted_ref=refs/heads/agent/"),
    ],
)
def test_the_prover_compares_refs(ultari, candidate, boundary, witness):
    for name, rules in (("c.json", candidate), ("b.json", boundary)):
        unlimited = allow(HOST, binary="/usr/bin/git", access="read-write")
        (ultari.work / name).write_text(json.dumps(pushing(rules) if rules else unlimited))
    said = ultari.call("prover", "check", "c.json", "--boundary", "b.json").stdout
    assert (witness or "within_boundary") in said
