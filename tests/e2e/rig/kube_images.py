"""The images on the cluster's node. All are made here, from local files."""

import os
import platform
import tempfile

from rig import images, layout, linux

PAUSE = "localhost/pause:1"
SMALL = "localhost/small:1"  # images.system(): a shell and a few tools
HOST = "localhost/host:1"  # the host's system folders
ARCHIVE = "ultari.oci.tar"  # of our own, in the node's state

_SYSTEM_FOLDERS = {"bin", "etc", "lib", "lib32", "lib64", "libx32", "sbin", "usr"}
_MARK = "stands-for-the-host"


def load(run, archive):
    with tempfile.NamedTemporaryFile() as file:
        file.write(archive)
        file.flush()
        run("ctr", "images", "import", file.name)


def load_all(run, state):
    def add(name, *layers, **settings):
        load(run, images.tar(images.Image(*layers, packing="", **settings).saved(name)))

    add(PAUSE, images.system(), Entrypoint=["/bin/sleep", "infinity"], User="65535")
    add(SMALL, images.system())

    # The lower layer, once unpacked, is covered with the host's root; the upper hides most of that.
    hidden = {f".wh.{name}": "" for name in os.listdir("/") if name not in _SYSTEM_FOLDERS}
    add(HOST, images.tar({_MARK: ""} | {name[4:]: "" for name in hidden}), images.tar(hidden))
    (mark,) = state.glob(f"containerd/*.overlayfs/snapshots/*/fs/{_MARK}")
    linux.mount("/", mark.parent, flags=linux.MS_BIND)
    linux.make_read_only(mark.parent)

    load_ours(run, state, layout.ULTARI)


def load_ours(run, state, executable):
    script = 'cd "$0" && dist/write-image.sh "$1" "$2" && ctr images import "$1"'
    run("sh", "-c", script, layout.CHECKOUT, state / ARCHIVE, f"{platform.machine()}={executable}")
