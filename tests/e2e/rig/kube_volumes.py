"""Gives each volume claim a folder on the node, and removes it with the claim."""

import http.client
import os
import shutil
import subprocess
import threading
import time
from contextlib import suppress

from rig import kube_api, linux

PROVISIONER = "example.com/rig"
_DEFAULT = {"storageclass.kubernetes.io/is-default-class": "true"}
_CLASSES = {"standard": "Immediate", "late": "WaitForFirstConsumer", "bounded": "Immediate"}


def provide(folder, node):
    admin = kube_api.Admin()
    for name, mode in _CLASSES.items():
        metadata = {"name": name, "annotations": _DEFAULT if name == "standard" else {}}
        body = {"metadata": metadata, "provisioner": PROVISIONER, "volumeBindingMode": mode}
        admin.create("storageclasses", body)

    def make(claim):
        asked = claim["metadata"].get("annotations", {})
        if asked.get("volume.kubernetes.io/storage-provisioner") == PROVISIONER:
            if not claim["spec"].get("volumeName"):
                admin.create("persistentvolumes", _volume(claim, folder, node))

    def remove(volume):
        if volume["status"]["phase"] == "Released":
            path = volume["spec"]["local"]["path"]
            if os.path.ismount(path):
                subprocess.run(["umount", "--lazy", path], check=False)
            shutil.rmtree(path, ignore_errors=True)
            admin.delete("persistentvolumes", volume["metadata"]["name"])

    for job in ("persistentvolumeclaims", make), ("persistentvolumes", remove):
        threading.Thread(target=_follow, args=(admin, *job), daemon=True).start()


def _follow(admin, kind, act):
    """Each watch begins with what exists, so a new one makes up for whatever failed."""
    while True:
        with suppress(OSError, ValueError, http.client.HTTPException, kube_api.Refused):
            for item in admin.watch(kind):
                try:
                    act(item)
                except kube_api.Refused as refusal:
                    if refusal.status not in (404, 409):  # done already
                        raise
        time.sleep(0.2)


def _volume(claim, folder, node):
    name, asked = f"pvc-{claim['metadata']['uid']}", claim["spec"]
    (folder / name).mkdir(parents=True, exist_ok=True)
    if asked["storageClassName"] == "bounded" and not os.path.ismount(folder / name):
        size = asked["resources"]["requests"]["storage"].removesuffix("i")
        linux.mount("tmpfs", folder / name, "tmpfs", options=f"size={size},nr_inodes=1000,mode=755")
    here = {"key": "kubernetes.io/hostname", "operator": "In", "values": [node]}
    spec = {key: asked[key] for key in ("accessModes", "storageClassName")}
    spec |= {"capacity": asked["resources"]["requests"], "local": {"path": str(folder / name)}}
    spec |= {"claimRef": {key: claim["metadata"][key] for key in ("namespace", "name", "uid")}}
    spec |= {"nodeAffinity": {"required": {"nodeSelectorTerms": [{"matchExpressions": [here]}]}}}
    return {"metadata": {"name": name}, "spec": spec}
