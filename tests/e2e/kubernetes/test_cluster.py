"""The cluster is what the other tests take it for."""

import pytest

from rig import kube_api, kube_images
from rig.cluster import BY_CERTIFICATE, BY_TOKEN
from rig.product import wait_until


def plain_pod(name, script, profile):
    security = {"runAsNonRoot": True, "runAsUser": 1000, "seccompProfile": profile}
    confined = {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}}
    container = {"name": "main", "image": kube_images.HOST, "command": ["sh", "-c", script]}
    spec = {"securityContext": security, "containers": [container | {"securityContext": confined}]}
    return {"metadata": {"name": name}, "spec": spec | {"restartPolicy": "Never"}}


def test_a_user_has_the_shipped_role_alone_and_no_pod_may_be_privileged(cluster):
    own_pods = f"/api/v1/namespaces/{cluster.namespace}/pods"
    for user in BY_CERTIFICATE, BY_TOKEN, cluster.account("robot"):
        cluster.kubectl("get", "--raw", own_pods, user=user).ok()
        assert "Forbidden" in cluster.kubectl("get", "--raw", "/api/v1/pods", user=user).stderr
    with pytest.raises(kube_api.Refused, match="restricted"):
        cluster.admin.create("pods", plain_pod("open", "true", {"type": "Unconfined"}))


def test_a_pod_has_the_hosts_programs_and_a_volume(cluster):
    claim = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    cluster.admin.create("persistentvolumeclaims", {"metadata": {"name": "v"}, "spec": claim})
    pod = plain_pod("p", "sleep infinity", {"type": "Localhost", "localhostProfile": "ultari.json"})
    pod["spec"]["securityContext"]["fsGroup"] = 1000
    pod["spec"]["volumes"] = [{"name": "v", "persistentVolumeClaim": {"claimName": "v"}}]
    pod["spec"]["containers"][0]["volumeMounts"] = [{"name": "v", "mountPath": "/v"}]
    cluster.admin.create("pods", pod)
    wait_until(lambda: cluster.admin.get("pods", "p")["status"]["phase"] == "Running", pause=0.1)
    script = "touch /v/x && unshare -Urn python3 -c 'print(6 * 7)'"
    assert cluster.kubectl("exec", "p", "--", "sh", "-c", script, user=BY_TOKEN).ok() == "42\n"


@pytest.mark.alone
def test_restart(cluster):
    cluster.restart_api_server()
    assert cluster.admin.list("nodes")
