"""A test's own namespace on the run's cluster, which rig/kube_node.py keeps outside this rig.

    def test_something(ultari, cluster):    # ultari's KUBECONFIG is cluster.kubeconfig()
        ultari.create().ok()
        (pod,) = cluster.admin.list("pods")
        cluster.relay.cut()

The namespace enforces the `restricted` Pod Security level, and the user `tester` has the role that
we ship there, and nothing else. The node has the label pool=agents, the runtime class "other", the
seccomp profile ultari.json and the images of rig/kube_images.py, with ours. The storage class
"standard", the default, binds at once, and "late" when a pod is scheduled. Only "bounded" keeps to
the size that is asked for, and to 1,000 files. Nothing enforces a NetworkPolicy.
"""

import itertools
import json
import os
import socket
import subprocess

import yaml

from rig import census, hang, images, kube_api, kube_node, layout
from rig.product import Result, wait_until
from rig.relay import Relay

BY_TOKEN = {"token": kube_api.USER_TOKEN}
BY_CERTIFICATE = dict.fromkeys(["client-certificate", "client-key"], str(kube_node.USER_PEM))
AS_ADMIN = {"token": kube_api.ADMIN_TOKEN}


def shipped_role():
    return yaml.safe_load((kube_node.SHIPPED / "role.yaml").read_text())


class Cluster:
    """`admin` is a kube_api.Admin in `namespace`; `relay`, the way to `server` for all others."""

    def __init__(self, folder, namespace=None):
        self._folder, self._numbers = folder, itertools.count(1)
        self.namespace = namespace or f"test-{os.urandom(4).hex()}"
        self.admin = kube_api.Admin(self.namespace, _dial)
        self.relay = Relay(_dial)
        self.server = f"https://127.0.0.1:{self.relay.port}"
        labels = {"pod-security.kubernetes.io/enforce": "restricted"}
        self.admin.create("namespaces", {"metadata": {"name": self.namespace, "labels": labels}})
        self.grant(shipped_role(), {"kind": "User", "name": "tester"})
        wait_until(lambda: self.admin.list("serviceaccounts"), "the namespace's account")

    def close(self):
        self.relay.close()
        self.admin.delete("pods", gracePeriodSeconds=0)
        self.admin.delete("persistentvolumeclaims")

    def explain(self):
        """For a test that failed: (title, text) pairs."""
        events = self.admin.list("events")
        events.sort(key=lambda event: int(event["metadata"]["resourceVersion"]))
        lines = [f"{e['involvedObject']['name']} {e['reason']}: {e['message']}" for e in events]
        return [("the namespace's events", "\n".join(lines[-hang.LINES :]))]

    def kubeconfig(self, user=BY_CERTIFICATE):
        """Writes one for this namespace, and returns its path."""
        path = self._folder / f"kubeconfig-{next(self._numbers)}"
        path.write_text(yaml.safe_dump(kube_api.kubeconfig(self.server, user, self.namespace)))
        return path

    def grant(self, role, subject):
        """Returns once the API server acts on the role's first rule."""
        name = self.admin.create("roles", role)["metadata"]["name"]
        binding = {"roleRef": {"kind": "Role", "name": name}, "subjects": [subject]}
        self.admin.create("rolebindings", binding | {"metadata": {"name": name}})
        user, rule = subject["name"], role["rules"][0]
        if subject["kind"] == "ServiceAccount":
            user = f"system:serviceaccount:{self.namespace}:{user}"
        act = {"group": rule["apiGroups"][0], "resource": rule["resources"][0]}
        act |= {"verb": rule["verbs"][0], "namespace": self.namespace}
        review = {"spec": {"user": user, "resourceAttributes": act}}
        wait_until(lambda: self.admin.create("subjectaccessreviews", review)["status"]["allowed"])

    def account(self, name, rules=None):
        """Makes a service account with these rules, or ours. Returns a user for kubeconfig()."""
        self.admin.create("serviceaccounts", {"metadata": {"name": name}})
        role = {"metadata": {"name": f"of-{name}"}, "rules": rules or shipped_role()["rules"]}
        self.grant(role, {"kind": "ServiceAccount", "name": name})
        answer = self.admin.create("serviceaccounts", {"spec": {}}, f"{name}/token")
        return {"token": answer["status"]["token"]}

    def kubectl(self, *arguments, user=AS_ADMIN, **options):
        command = [layout.KUBERNETES / "bin/kubectl", "--kubeconfig", self.kubeconfig(user)]
        done = subprocess.run([*command, *arguments], capture_output=True, text=True, **options)
        return Result(done.args, done.returncode, done.stdout, done.stderr)

    def load(self, image):
        """Puts an Image of rig/images.py on the node, and returns its name."""
        name = f"localhost/app:{image.id[7:19]}"
        _ask("load", images.tar(image.saved(name)).hex())
        return name

    def on_node(self, *command):
        """Runs a command there as root, with ctr and kubectl at hand, and returns its output."""
        return _ask("run", *map(str, command))

    def read_volume(self, file):
        """From /sandbox on the namespace's only claim; "" if there is no such file."""
        (claim,) = self.admin.list("persistentvolumeclaims")
        path = kube_node.VOLUMES / claim["spec"]["volumeName"] / "files/upper/sandbox" / file
        return self.on_node("sh", "-c", 'test ! -e "$0" || cat "$0"', path)

    def pod_of(self, sandbox):
        """The uid of that sandbox's present pod."""
        pods = self.admin.list("pods", labelSelector=f"ultari.sandbox={sandbox}")
        (pod,) = (pod for pod in pods if "deletionTimestamp" not in pod["metadata"])
        return pod["metadata"]["uid"]

    def processes(self, *pod_uids):
        """{its pid on the node: a census.Process}"""
        return {each["pid"]: census.Process(**each) for each in _ask("processes", *pod_uids)}

    def kill(self, pod_uid, pid):
        """Returns once it is dead; False if it was already."""
        return _ask("kill", pod_uid, pid)

    def limit_processes(self, pod_uid, most):
        _ask("limit_processes", pod_uid, most)

    def search_node(self, pod_uid, *texts):
        """{text: where it is}, in the files of the node and of etcd, or that pod's memory."""
        return _ask("search", pod_uid, *texts)

    def usage(self):
        """{a server's program, or "pods" for Ultari's processes in them: its census.usage()}"""
        return _ask("usage")

    def audit(self):
        """Each call that `tester` has made in the namespace, as ("pods/exec", "get")."""
        log = self.on_node("cat", kube_node.STATE / "audit.log")
        lines = log.split("\n")[:-1]  # the last may be half written
        calls = []
        for event in (json.loads(line) for line in lines if f'"{self.namespace}"' in line):
            kind = (event["objectRef"].get(key) for key in ("resource", "subresource"))
            calls.append(("/".join(filter(None, kind)), event["verb"]))
        return calls

    def await_none(self, *kinds):
        wait_until(lambda: not any(map(self.admin.list, kinds)), f"{kinds} to go")

    def await_no_process(self):
        """Of any pod that the namespace has had."""
        subjects = [event["involvedObject"] for event in self.admin.list("events")]
        uids = {subject["uid"] for subject in subjects if subject["kind"] == "Pod"}
        assert uids
        wait_until(lambda: not self.processes(*uids), "the pods' processes to end")

    # These disturb every test, so one that calls them is marked `alone`.

    def stop_api_server(self):
        _ask("stop_api_server")

    def start_api_server(self):
        """Returns once it is ready."""
        _ask("start_api_server")

    def restart_api_server(self):
        self.stop_api_server()
        self.start_api_server()


def _call(*request):
    control = socket.socket(socket.AF_UNIX)
    control.connect(str(kube_node.CONTROL))
    control.sendall(json.dumps(request).encode() + b"\n")
    return control


def _ask(*request):
    with _call(*request) as control, control.makefile() as answer:
        reply = json.load(answer)
    assert "error" not in reply, reply["error"]
    return reply["result"]


def _dial():
    """A socket stays in the network that made it."""
    with _call("socket") as control:
        _, (fd,), _, _ = socket.recv_fds(control, 1, 1)
    os.set_inheritable(fd, False)
    dialled = socket.socket(fileno=fd)
    try:
        dialled.connect(("127.0.0.1", kube_api.PORT))
    except OSError:
        dialled.close()
        raise
    return dialled
