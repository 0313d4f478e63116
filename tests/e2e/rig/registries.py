"""Mock package registries, each holding one package whose name needs escaping where it can."""

import base64
import hashlib
import io
import json
import tarfile
import zipfile

from rig.git import serve_repository

HOST = "registry.example.com"
URL = f"https://{HOST}"
MAVEN_PARENT = "<groupId>acme</groupId><artifactId>parent</artifactId><version>1</version>"


def publish_wheel(origin, files_host=HOST):
    """`greeting` 1.0+local, whose download redirects to files_host."""
    info = "greeting-1.0+local.dist-info"
    wheel = make_zip({
        "greeting.py": "TEXT = 'hello'\n",
        f"{info}/METADATA": "Metadata-Version: 2.1\nName: greeting\nVersion: 1.0+local\n",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        f"{info}/RECORD": "",
    })
    file = "greeting-1.0%2Blocal-py3-none-any.whl"
    link = f'<a href="/download/{file}#sha256={hashlib.sha256(wheel).hexdigest()}">{file}</a>'
    origin.serve("/simple/greeting/", f"<!DOCTYPE html>{link}", 200, {"Content-Type": "text/html"})
    origin.serve("/download/", "", 302, {"Location": f"https://{files_host}/files/{file}"})
    origin.serve("/files/", wheel, 200, {"ETag": '"worth caching"'})


def publish_npm_package(origin):
    """`@acme/greeting`, which clients ask for with an encoded slash."""
    manifest = {"name": "@acme/greeting", "version": "1.0.0"}
    tarball = make_tar({
        "package/package.json": json.dumps(manifest),
        "package/index.js": "module.exports = 'hello'\n",
    })
    path = "/@acme/greeting/-/greeting-1.0.0.tgz"
    digest = base64.b64encode(hashlib.sha512(tarball).digest()).decode()
    release = manifest | {"dist": {"tarball": URL + path, "integrity": f"sha512-{digest}"}}
    listing = manifest | {"dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": release}}
    origin.serve("/@acme%2fgreeting", listing)
    origin.serve("/@acme%2Fgreeting", listing)
    origin.serve(path, tarball)


def publish_go_module(origin):
    """`example.com/Greeting`, whose capital is written `!g`."""
    module = "module example.com/Greeting\n"
    replies = {
        "info": {"Version": "v1.0.0"},
        "mod": module,
        "zip": make_zip({"example.com/Greeting@v1.0.0/go.mod": module}),
    }
    for suffix, body in replies.items():
        for name in ("!greeting", "%21greeting"):
            origin.serve(f"/example.com/{name}/@v/v1.0.0.{suffix}", body)


def publish_maven_parent(origin):
    pom = maven_project(f"{MAVEN_PARENT}<packaging>pom</packaging>")
    origin.serve("/acme/parent/1/parent-1.pom", pom)
    origin.serve("/acme/parent/1/parent-1.pom.sha1", hashlib.sha1(pom.encode()).hexdigest())


def maven_project(content):
    return f"<project><modelVersion>4.0.0</modelVersion>{content}</project>"


def publish_crate(ultari, origin):
    """`greeting`, listed in the git index at /index.git and the sparse one at /index/."""
    crate = make_tar({
        "greeting-1.0.0/Cargo.toml": '[package]\nname = "greeting"\nversion = "1.0.0"\n',
        "greeting-1.0.0/src/lib.rs": "",
    })
    entry = {"name": "greeting", "vers": "1.0.0", "deps": [], "features": {}}
    entry["cksum"] = hashlib.sha256(crate).hexdigest()
    settings = {"dl": f"{URL}/crates"}
    index = {"config.json": json.dumps(settings), "gr/ee/greeting": json.dumps(entry)}
    serve_repository(ultari, origin, "index", index)
    for path, text in index.items():
        origin.serve(f"/index/{path}", text)
    origin.serve("/crates/greeting/1.0.0/download", crate)


def make_zip(files):
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as writer:
        for name, text in files.items():
            writer.writestr(name, text)
    return archive.getvalue()


def make_tar(files):
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w:gz") as writer:
        for name, text in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(text)
            writer.addfile(member, io.BytesIO(text.encode()))
    return archive.getvalue()
