"""Looks for text wherever the node could have it. For root, on the node."""

import os
from contextlib import suppress
from pathlib import Path

from rig.product import memory_of


def search(folders, pod, texts):
    """{text: where it is}, among the files in folders and the memory of that pod's processes."""
    found = {text: set() for text in texts}
    for place, content in (part for parts in (_files(folders), _memory(pod)) for part in parts):
        for text in texts:
            if text.encode() in content:
                found[text].add(str(place))
    return {text: sorted(places) for text, places in found.items()}


def _files(folders):
    for top in folders:
        for folder, inner, names in os.walk(top):
            # Images are made before any test, and one of them is the host's whole system.
            inner[:] = [name for name in inner if not name.startswith("io.containerd")]
            for path in (Path(folder, name) for name in names):
                with suppress(OSError):
                    if path.is_file() and not path.is_symlink():
                        yield path, path.read_bytes()


def _memory(pod):
    for pid in in_pods(pod):
        with suppress(OSError):
            yield from ((f"/proc/{pid}", part) for part in memory_of(pid))


def in_pods(uid=""):
    """The processes of the pod with that uid, or of all pods."""
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if f"/pod{uid}" in (process / "cgroup").read_text():
                found.append(int(process.name))
    return found
