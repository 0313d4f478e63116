"""The cluster is what the other tests take it for, and our seccomp profile is what it says."""

import json

import pytest

from rig import kube_api, kube_images, kube_node
from rig.cluster import BY_CERTIFICATE, BY_TOKEN
from rig.product import wait_until

NEWER_THAN_THE_RUNTIME = {"cachestat", "mseal"}  # system calls, which its profile cannot know


def plain_pod(profile):
    security = {"runAsNonRoot": True, "runAsUser": 1000, "seccompProfile": {"type": profile}}
    confined = {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}}
    container = {"name": "main", "image": kube_images.PAUSE, "securityContext": confined}
    spec = {"securityContext": security, "containers": [container]}
    return {"metadata": {"name": "plain"}, "spec": spec}


def test_a_user_is_bound_to_its_namespace_where_no_pod_may_be_unconfined(cluster):
    for user in BY_CERTIFICATE, BY_TOKEN:
        refusal = cluster.kubectl("get", "--raw", "/api/v1/pods", user=user).stderr
        assert 'User "tester" cannot list' in refusal
    with pytest.raises(kube_api.Refused, match="restricted"):
        cluster.admin.create("pods", plain_pod("Unconfined"))


def allowed_calls(rules):
    plain = [rule for rule in rules if rule["action"] == "SCMP_ACT_ALLOW" and not rule.get("args")]
    return {name for rule in plain for name in rule["names"]}


def test_our_profile_adds_to_the_runtimes_default_only_what_it_declares(cluster):
    def container_id():
        statuses = cluster.admin.get("pods", "plain")["status"].get("containerStatuses")
        return statuses and statuses[0].get("containerID", "").removeprefix("containerd://")

    cluster.admin.create("pods", plain_pod("RuntimeDefault"))
    container = wait_until(container_id, "the container")
    spec = json.loads(cluster.on_node("ctr", "containers", "info", "--spec", container))
    default = allowed_calls(spec["linux"]["seccomp"]["syscalls"])
    ours = json.loads((kube_node.SHIPPED / "ultari.json").read_text())
    assert ours["defaultAction"] == "SCMP_ACT_ERRNO"
    declared = {*ours["syscalls"][-1]["names"]}
    assert allowed_calls(ours["syscalls"]) - default - declared - NEWER_THAN_THE_RUNTIME == set()
