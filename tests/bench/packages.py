"""Made-up packages for npm and pip, as files for the origin to serve."""

import base64
import hashlib
import json

import servers
from rig.registries import make_tar, make_zip
from rig.srt import write

URL = f"https://{servers.HOST}"
NAMES = [f"sample{number}" for number in range(40)]
MODULES_EACH, LINES_EACH = 20, 100
MODULE_COUNT = len(NAMES) * MODULES_EACH


def publish_for_npm(root):
    for name in NAMES:
        manifest = {"name": name, "version": "1.0.0"}
        files = _modules("package", "js") | {"package/package.json": json.dumps(manifest)}
        tarball = make_tar(files)
        (root / f"{name}.tgz").write_bytes(tarball)
        digest = base64.b64encode(hashlib.sha512(tarball).digest()).decode()
        dist = {"tarball": f"{URL}/{name}.tgz", "integrity": f"sha512-{digest}"}
        listing = {"name": name, "versions": {"1.0.0": manifest | {"dist": dist}}}
        write(root, {f"npm/{name}": json.dumps(listing)})


def publish_for_pip(root):
    for name in NAMES:
        info, file = f"{name}-1.0.dist-info", f"{name}-1.0-py3-none-any.whl"
        wheel = make_zip(_modules(name, "py") | {
            f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n",
            f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
            f"{info}/RECORD": "",
        })
        (root / file).write_bytes(wheel)
        link = f'<a href="/{file}#sha256={hashlib.sha256(wheel).hexdigest()}">{file}</a>'
        write(root, {f"simple/{name}/index.html": f"<!DOCTYPE html>{link}"})


def _modules(folder, extension):
    text = "".join(f"value_{line} = {line**5}\n" for line in range(LINES_EACH))
    return {f"{folder}/part{number}.{extension}": text for number in range(MODULES_EACH)}
