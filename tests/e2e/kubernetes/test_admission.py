"""Namespaces that do not take a pod as it comes."""

import pytest

from rig import kube_api
from rig.product import wait_until

pytestmark = pytest.mark.drivers


def is_turned_down(cluster, memory):
    container = {"name": "c", "image": "c", "resources": {"limits": {"memory": memory}}}
    pod = {"metadata": {"name": "probe"}, "spec": {"containers": [container]}}
    path = f"/api/v1/namespaces/{cluster.namespace}/pods?dryRun=All"
    try:
        cluster.admin.request("POST", path, pod)
    except kube_api.Refused as refusal:
        return "maximum memory" in str(refusal)
    return False


def test_our_amounts_yield_to_a_limit_range(ultari, cluster):
    labels = {"pod-security.kubernetes.io/enforce": None}  # or that would refuse the probe first
    cluster.admin.patch("namespaces", cluster.namespace, {"metadata": {"labels": labels}})
    bounds = {"type": "Container", "max": {"memory": "300Mi"}, "min": {"cpu": "30m"}}
    cluster.admin.create("limitranges", {"metadata": {"name": "r"}, "spec": {"limits": [bounds]}})
    wait_until(lambda: is_turned_down(cluster, "1Gi"))

    refused = ultari.create(flags=("--detach", "--memory", "1Gi"))
    assert "within the namespace's LimitRange" in refused.stderr
    ultari.create().ok()
    (pod,) = cluster.admin.list("pods")
    # A maximum implies a default, and a minimum does not.
    bridge, sandbox = (container["resources"] for container in pod["spec"]["containers"])
    assert bridge["limits"] == {"cpu": "1", "memory": "300Mi"}
    assert sandbox["limits"] == {"cpu": "2", "memory": "300Mi"}
    assert bridge["requests"]["cpu"] == sandbox["requests"]["cpu"] == "30m"


def test_a_claim_that_was_refused_is_not_waited_for(ultari, cluster):
    ultari.configure(kubernetes_namespace="not-ours")
    assert "role.yaml" in ultari.create().stderr
    assert ultari.names() == []
    wait_until(lambda: not any(ultari.state.glob("kubernetes/leases/*")))
