"""Makes images and their archives from local files.

    layer = tar({"etc/": FOLDER, "etc/motd": "hello", "motd": link("/etc/motd")})
    Image(system(), layer, User="7").save(path)
"""

import functools
import gzip
import hashlib
import io
import json
import os
import platform
import re
import shutil
import subprocess
import tarfile
from dataclasses import dataclass
from pathlib import Path

from rig import sanitized
from rig.layout import ULTARI

ARCHITECTURE = {"x86_64": "amd64", "aarch64": "arm64"}[platform.machine()]
MANIFEST = "application/vnd.oci.image.manifest.v1+json"
INDEX = "application/vnd.oci.image.index.v1+json"
CONFIG = "application/vnd.oci.image.config.v1+json"
LAYER = "application/vnd.oci.image.layer.v1.tar"


@dataclass
class Entry:
    type: bytes = tarfile.REGTYPE
    mode: int = 0o644
    data: bytes = b""
    target: str = ""
    owner: int = 0


FOLDER = Entry(tarfile.DIRTYPE, 0o755)


def link(target):
    return Entry(tarfile.SYMTYPE, 0o777, target=str(target))


def hard_link(target):
    return Entry(tarfile.LNKTYPE, target=str(target))


def program(path):
    return Entry(mode=0o755, data=Path(path).read_bytes())


def tar(entries, format=tarfile.PAX_FORMAT):
    """entries is a dict, or pairs, of a name and an Entry, text or bytes."""
    out = io.BytesIO()
    with tarfile.open(fileobj=out, mode="w", format=format) as archive:
        for name, entry in entries.items() if isinstance(entries, dict) else entries:
            if not isinstance(entry, Entry):
                entry = Entry(data=entry.encode() if isinstance(entry, str) else entry)
            info = tarfile.TarInfo(str(name))
            info.type, info.mode, info.linkname = entry.type, entry.mode, entry.target
            info.size, info.mtime = len(entry.data), 1_000_000_000
            info.uid = info.gid = entry.owner
            archive.addfile(info, io.BytesIO(entry.data))
    return out.getvalue()


def with_folders(entries):
    """Adds those that the names imply, which rootless Docker would make unsearchable."""
    implied = {str(folder) for name in entries for folder in Path(name).parents[:-1]}
    return {name: FOLDER for name in sorted(implied)} | entries


def pack(data, how):
    if how == "zstd":
        return subprocess.run(["zstd", "-1"], input=data, capture_output=True, check=True).stdout
    return gzip.compress(data, 1, mtime=0) if how == "gzip" else data


@functools.cache
def system(*more):
    """A layer with a shell, a few tools and their libraries, under a merged /usr."""
    entries = {name: link(f"usr/{name}") for name in ("bin", "lib", "lib64")}
    tools = ["sh", "cat", "id", "ln", "ls", "mkdir", "mv", "rm", "sleep", *more]
    paths = [shutil.which(tool) for tool in tools]
    entries |= {f"usr/bin/{tool}": program(path) for tool, path in zip(tools, paths)}
    paths += [ULTARI] if sanitized.is_in_use() else []
    linked = subprocess.run(["ldd", *paths], capture_output=True, text=True, check=True).stdout
    libraries = re.findall(r"(/\S+) \(0x", linked)
    entries |= {"usr" + path.removeprefix("/usr"): program(path) for path in libraries}
    return tar(with_folders(entries | {"etc": FOLDER}))


def digest(data):
    return "sha256:" + hashlib.sha256(data).hexdigest()


class Image:
    """Layers are plain tars; other keywords go into the configuration, as User and Env."""

    def __init__(self, *layers, packing="gzip", architecture=ARCHITECTURE, **settings):
        self.layers = layers
        self.platform = {"os": "linux", "architecture": architecture}
        rootfs = {"type": "layers", "diff_ids": [digest(layer) for layer in layers]}
        self.config = json.dumps(self.platform | {"config": settings, "rootfs": rootfs}).encode()
        self.id = digest(self.config)
        self.blobs = {}
        kind = LAYER + (f"+{packing}" if packing else "")
        manifest = {"schemaVersion": 2, "mediaType": MANIFEST}
        manifest["config"] = self.add(CONFIG, self.config)
        manifest["layers"] = [self.add(kind, pack(layer, packing)) for layer in layers]
        self.layer_digests = [layer["digest"] for layer in manifest["layers"]]
        self.manifest = json.dumps(manifest).encode()
        self.entry = self.add(MANIFEST, self.manifest) | {"platform": self.platform}

    def add(self, kind, data):
        self.blobs[digest(data)] = data
        return {"mediaType": kind, "digest": digest(data), "size": len(data)}

    def saved(self, *tags):
        """The files of `docker save` before Docker 25."""
        files = {f"{number}/layer.tar": layer for number, layer in enumerate(self.layers)}
        config = self.id.removeprefix("sha256:") + ".json"
        manifest = [{"Config": config, "RepoTags": list(tags) or None, "Layers": list(files)}]
        return files | {config: self.config, "manifest.json": json.dumps(manifest)}

    def save(self, path, *tags):
        path.write_bytes(tar(self.saved(*tags)))
        return path


def index(*images):
    manifests = [image.entry for image in images]
    return json.dumps({"schemaVersion": 2, "mediaType": INDEX, "manifests": manifests}).encode()


def layout(*images, name="latest"):
    """The files of an OCI layout with one name, for an index of the images."""
    entry = images[0].add(INDEX, index(*images))
    entry["annotations"] = {"org.opencontainers.image.ref.name": name}
    blobs = {key: data for image in images for key, data in image.blobs.items()}
    files = {"blobs/" + key.replace(":", "/"): data for key, data in blobs.items()}
    top = json.dumps({"schemaVersion": 2, "manifests": [entry]}).encode()
    return files | {"oci-layout": b'{"imageLayoutVersion": "1.0.0"}', "index.json": top}


def listed(ultari):
    return json.loads(ultari.call("image", "list", "-o", "json").ok())


def root(ultari):
    """The tree of the only image in the store."""
    (only,) = ultari.state.glob("images/*/root")
    return only


def contents(ultari):
    """That tree as {path: text, or "-> target", or None for an empty folder}."""
    top, found = root(ultari), {}
    for folder, folders, files in os.walk(top):
        for path in (Path(folder, name) for name in folders + files):
            name = str(path.relative_to(top))
            if path.is_symlink():
                found[name] = f"-> {os.readlink(path)}"
            elif path.is_file():
                found[name] = path.read_text()
            elif not any(path.iterdir()):
                found[name] = None
    return found


def leftovers(ultari):
    """All in the store but its own furniture."""
    found = [*ultari.state.glob("images/*"), *ultari.state.glob("images/work/*")]
    return [path for path in found if path.name not in ("work", "names.json")]
