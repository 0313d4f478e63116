"""Readies the node for a command of `run --in`: a namespace, and our image as last built."""

import json
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from rig import cluster, kube_api, kube_images, kube_node, layout  # noqa: E402

NAMESPACE = "sandboxes"

config, built = layout.SCRATCH / "kubeconfig", layout.CHECKOUT / "build/ultari"
if not config.exists():
    cluster.Cluster(layout.SCRATCH, NAMESPACE)
    content = kube_api.kubeconfig(kube_api.SERVER, cluster.BY_CERTIFICATE, NAMESPACE)
    config.write_text(json.dumps(content))
if built.stat().st_mtime > (kube_node.STATE / kube_images.ARCHIVE).stat().st_mtime:
    kube_images.load_ours(kube_node.Node.run, kube_node.STATE, built)
