"""Whatever is killed, nothing of ours stays in the cluster, and nothing else goes."""

import json
import os
import re
import shutil
import signal
from contextlib import closing
from pathlib import Path

import pytest

from rig import kube_images
from rig.cluster import BY_TOKEN
from rig.gateway import Gateway
from rig.product import Ultari, wait_until

pytestmark = pytest.mark.drivers

KINDS = "pods", "networkpolicies", "persistentvolumeclaims"


def living(cluster, kind):
    found = (each["metadata"] for each in cluster.admin.list(kind))
    return {each["name"] for each in found if "deletionTimestamp" not in each}


def await_only(cluster, *names):
    """The names of the pods, the policies and the claims."""
    wait_until(lambda: tuple(living(cluster, kind) for kind in KINDS) == names, names, pause=0.1)


def leases(ultari):
    return list(ultari.state.glob("kubernetes/leases/*"))


def kill_holder(lease):
    held = re.compile(rf"FLOCK +ADVISORY +WRITE +(\d+) \S+:{lease.stat().st_ino} ")
    holder = wait_until(lambda: held.search(Path("/proc/locks").read_text()), "the lease's holder")
    os.kill(int(holder[1]), signal.SIGKILL)


def gateway_log(ultari):
    return (ultari.state / "gateway.log").read_text()


def plant(cluster, name, home):
    """A pod that no node takes, a policy and a claim, with the label of a state folder."""
    confined = {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}}
    confined |= {"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}}
    container = {"name": "main", "image": kube_images.HOST, "securityContext": confined}
    claim = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Mi"}}}
    specs = [{"schedulerName": "nobody", "containers": [container]}, {"podSelector": {}}]
    for kind, spec in zip(KINDS, [*specs, claim | {"storageClassName": "late"}], strict=True):
        metadata = {"name": name, "labels": {"ultari.home": home}}
        cluster.admin.create(kind, {"metadata": metadata, "spec": spec})


def sign_in_by_a_plugin_on_our_path(ultari, cluster):
    """The gateway has neither this PATH nor KUBECONFIG."""
    version = "client.authentication.k8s.io/v1"
    answer = json.dumps({"kind": "ExecCredential", "apiVersion": version, "status": BY_TOKEN})
    script = ultari.folder / "tools/sign-in"
    script.parent.mkdir()
    script.write_text(f"#!/bin/sh\necho '{answer}'\n")
    script.chmod(0o755)
    ultari.environment["PATH"] += f":{script.parent}"
    user = {"exec": {"apiVersion": version, "command": "sign-in"}}
    ultari.environment["KUBECONFIG"] = str(cluster.kubeconfig(user))


def test_orphans_go_and_a_volume_lasts_as_long_as_its_sandbox(ultari, cluster):
    sign_in_by_a_plugin_on_our_path(ultari, cluster)
    ultari.create(name="bystander").ok()
    (bystander,) = leases(ultari)
    ultari.create(name="victim").ok()
    ultari.exec_sh("echo kept >/sandbox/file && sync /sandbox/file").ok()
    (victim,) = set(leases(ultari)) - {bystander}
    home = cluster.admin.get("pods", victim.name)["metadata"]["labels"]["ultari.home"]
    plant(cluster, "foreign", "0" * len(home))
    plant(cluster, "stray", home)
    claims = living(cluster, "persistentvolumeclaims")

    kill_holder(victim)
    await_only(cluster, {bystander.name, "foreign"}, {bystander.name, "foreign"}, claims)
    wait_until(lambda: leases(ultari) == [bystander], "the lease to go")
    ultari.await_phase("Error")
    ultari.configure(kubernetes_namespace="default")
    ultari.call("sandbox", "start", "victim").ok()
    assert ultari.exec("cat", "/sandbox/file").ok() == "kept\n"

    ultari.call("sandbox", "delete", "victim").ok()
    claims = {name for name in claims if "victim" not in name}
    assert len(claims) == 3
    await_only(cluster, {bystander.name, "foreign"}, {bystander.name, "foreign"}, claims)
    ultari.name = "bystander"
    ultari.exec("true").ok()


def test_a_new_gateway_finishes_once_the_cluster_is_back(ultari, cluster, tmp_path):
    ultari.create().ok()
    (lease,) = leases(ultari)
    everything = [living(cluster, kind) for kind in KINDS]

    (tmp_path / "copy").mkdir()
    with closing(Ultari(tmp_path / "copy")) as copy:
        copy.state.mkdir(0o700)
        shutil.copytree(ultari.state / "kubernetes", copy.state / "kubernetes")
        Gateway(copy).pid()
        wait_until(lambda: not leases(copy), "the copy to drop its lease")
        assert f"the pod {lease.name} " in gateway_log(copy) and "left alone" in gateway_log(copy)
    assert [living(cluster, kind) for kind in KINDS] == everything

    cluster.relay.cut(stay_down=True)
    kill_holder(lease)
    ultari.call("sandbox", "delete", ultari.name).ok()
    wait_until(lambda: "cannot reach the cluster" in gateway_log(ultari), "a failed attempt")
    ultari.call("gateway", "stop").ok()
    assert [living(cluster, kind) for kind in KINDS] == everything

    attempts = gateway_log(ultari).count("cannot reach")
    Gateway(ultari).pid()
    wait_until(lambda: gateway_log(ultari).count("cannot reach") > attempts, "another attempt")
    cluster.relay.restore()
    await_only(cluster, set(), set(), set())
    wait_until(lambda: not leases(ultari), "the records to go")


def test_a_start_that_the_cluster_refuses_leaves_nothing_due(ultari, cluster):
    ultari.configure(kubernetes_namespace="default")
    assert "cannot create persistentvolumeclaims" in ultari.create().stderr
    wait_until(lambda: not ultari.names() and not any(ultari.state.glob("trash/*")), "its end")
    wait_until(lambda: not leases(ultari), "the lease to go")
