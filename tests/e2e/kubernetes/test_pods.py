"""A sandbox's pod, volume and phases. The tests marked `drivers` elsewhere cover the rest."""

import json
import signal

import pytest

from rig import keys, kube_images, kube_node
from rig.cluster import BY_TOKEN, shipped_role
from rig.product import wait_until

pytestmark = pytest.mark.drivers

KINDS = ("pods", "networkpolicies", "persistentvolumeclaims")


def only_pod(cluster):
    (pod,) = cluster.admin.list("pods")
    return pod


def assert_refused(cluster, result, *words):
    assert result.returncode == 1 and all(word in result.stderr for word in words), result.stderr
    cluster.await_none(*KINDS)


def test_the_pod_is_closed_bounded_and_placed_as_told(ultari, cluster):
    ultari.configure(kubernetes_runtime_class="other", kubernetes_node_selector="pool=agents")
    ultari.create(flags=("--detach", "--cpu", "500m", "--memory", "200Mi")).ok()
    pod = only_pod(cluster)
    spec = pod["spec"]
    assert (spec["runtimeClassName"], spec["nodeSelector"]) == ("other", {"pool": "agents"})
    assert spec["securityContext"]["seccompProfile"]["localhostProfile"] == "ultari.json"
    sources = {key for volume in spec["volumes"] for key in volume} - {"name"}
    assert sources == {"emptyDir", "persistentVolumeClaim"}  # so no account's token
    containers = {each["name"]: each for each in spec["initContainers"] + spec["containers"]}
    for container in containers.values():
        assert container["securityContext"]["capabilities"] == {"drop": ["ALL"]}
        resources = container["resources"]
        assert {*resources["requests"]} == {*resources["limits"]} == {"cpu", "memory"}
    assert containers["sandbox"]["resources"]["limits"] == {"cpu": "500m", "memory": "209715200"}

    (policy,) = cluster.admin.list("networkpolicies")
    selector = policy["spec"].pop("podSelector")["matchLabels"]
    assert selector and selector.items() <= pod["metadata"]["labels"].items()
    assert policy["spec"] == {"policyTypes": ["Ingress", "Egress"]}

    # Nothing here enforces that policy, and the pod has a link to its node. The workload has none.
    assert pod["status"]["podIP"]
    script = "grep -E '^Cap(Eff|Prm|Amb)' /proc/self/status; id -u; cut -sd: -f1 /proc/net/dev"
    seen = ultari.exec_sh(script).ok()
    assert seen.count("0" * 16) == 3 and seen.split()[6:] == ["1000", "lo"]
    assert "KUBERNETES" not in ultari.exec("env").ok()


def test_no_key_or_credential_enters_the_cluster(ultari, cluster, origin):
    key, note = f"sk-{cluster.namespace}-key", f"{cluster.namespace}-note"
    user = cluster.account("robot")
    ultari.environment["KUBECONFIG"] = str(cluster.kubeconfig(user))
    keys.provide(ultari, {"KEY": key})
    ultari.create(flags=("--detach", *keys.ATTACHED), env={"NOTE": note}).ok()
    origin.serve("/", f"your key is {key}")
    ultari.exec_sh(f'curl -fH "X-Key: $KEY" https://{keys.HOST}/ > kept; echo $NOTE >> kept').ok()
    assert origin.requests[0].headers["X-Key"] == key

    objects = json.dumps([cluster.admin.list(kind) for kind in (*KINDS, "events", "secrets")])
    assert not any(secret in objects for secret in (key, user["token"], note))
    uid = only_pod(cluster)["metadata"]["uid"]
    found = cluster.search_node(uid, key, user["token"], note)
    assert found[key] == found[user["token"]] == []
    # What the workload does have is found, in a file and in memory.
    assert {place.split("/")[1] for place in found[note]} == {"home", "proc"}


def test_the_volume_outlasts_a_stop_and_the_role_is_just_what_a_life_takes(ultari, cluster):
    ultari.environment["KUBECONFIG"] = str(cluster.kubeconfig(BY_TOKEN))
    ultari.configure(kubernetes_storage_class="late", kubernetes_storage_size="2Gi")
    ultari.create().ok()
    ultari.exec_sh("echo kept > file; echo lost > /tmp/file").ok()
    (claim,) = cluster.admin.list("persistentvolumeclaims")
    assert (claim["spec"]["storageClassName"], claim["status"]["capacity"]) == (
        "late",
        {"storage": "2Gi"},
    )
    ultari.call("sandbox", "stop", ultari.name).ok()
    cluster.await_none("pods", "networkpolicies")
    ultari.call("sandbox", "start", ultari.name).ok()
    assert ultari.exec("cat", "file", "/tmp/file").stdout == "kept\n"
    ultari.call("sandbox", "delete", ultari.name).ok()
    cluster.await_none(*KINDS)
    volume = claim["spec"]["volumeName"]
    wait_until(lambda: volume not in cluster.admin.names("persistentvolumes"))

    rules = shipped_role()["rules"]
    granted = {(kind, verb) for r in rules for kind in r["resources"] for verb in r["verbs"]}
    # Only a later API server asks for this one.
    assert {*cluster.audit()} | {("pods/exec", "create")} == granted


def test_the_memory_limit_ends_a_hog(ultari):
    result = ultari.create("python3", "-c", "b'x' * (300 << 20)", flags=("--memory", "64Mi"))
    assert result.returncode == 137 and "ran out of memory" in result.stderr


@pytest.mark.parametrize("profile", ["RuntimeDefault", "absent.json"])
def test_without_our_seccomp_profile_nothing_runs(ultari, cluster, profile):
    ultari.configure(kubernetes_seccomp_profile=profile)
    result = ultari.run("echo", "ran")
    assert result.stdout == ""
    assert_refused(cluster, result, "ultari.json", "kubernetes_seccomp_profile")


def test_an_image_that_cannot_be_pulled(ultari, cluster):
    result = ultari.run("true", flags=("--from", "localhost/absent:1"))
    assert_refused(cluster, result, "cannot pull localhost/absent:1")


def test_a_pod_waits_for_a_node_and_says_so(ultari, cluster):
    label = cluster.namespace
    ultari.configure(kubernetes_node_selector=f"{label}=yes")
    process = ultari.start("sh", "-c", "echo ran", flags=("--from", kube_images.SMALL))
    assert any("no node can take" in line for line in process.stderr)
    cluster.admin.patch("nodes", kube_node.NAME, {"metadata": {"labels": {label: "yes"}}})
    assert process.communicate()[0] == "ran\n"


def test_ctrl_c_takes_back_a_create_that_waits(ultari, cluster):
    ultari.configure(kubernetes_node_selector="pool=none")
    create = ultari.popen("sandbox", "create", "--upload", ".", "--detach")
    wait_until(lambda: cluster.admin.list("pods"), "the pod")
    create.send_signal(signal.SIGINT)
    assert create.wait() == -signal.SIGINT
    wait_until(lambda: not ultari.names(), "the sandbox to go")
    cluster.await_none(*KINDS)


def test_an_eviction_is_named(ultari, cluster):
    ultari.create().ok()
    name = only_pod(cluster)["metadata"]["name"]
    eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}}
    cluster.admin.create("pods", eviction, f"{name}/eviction")
    assert ultari.await_phase("Error")["reason"] == "Evicted"
    cluster.await_none("pods", "networkpolicies")
    assert cluster.admin.list("persistentvolumeclaims")
