"""A whole Kubernetes cluster of one node, as a program for root on a rig that holds nothing else.

Its files are in memory and end with that rig. Tests run on rigs nested in that one, and reach it
through the socket that serve() answers on; see rig/cluster.py.
"""

import http.client
import json
import os
import shutil
import signal
import socket
import subprocess
import threading
from contextlib import suppress
from pathlib import Path

from rig import census, cgroups, engines, kube_api, kube_images, kube_search, kube_volumes, layout
from rig import linux
from rig.certificates import Authority
from rig.product import wait_until

NAME = "node"
CONTROL = layout.CLUSTER / "control"
USER_PEM = layout.CLUSTER / "tester.pem"  # certificate and key
ADMIN_KUBECONFIG = layout.CLUSTER / "admin.kubeconfig"
SHIPPED = layout.CHECKOUT / "dist/files/kubernetes"
STATE = Path("/home/node")  # all that the node and etcd store
VOLUMES = STATE / "volumes"
PROFILES = STATE / "kubelet/seccomp"
CONTAINERD = STATE / "containerd.sock"
ENVIRONMENT = layout.ENVIRONMENT | {
    "PATH": f"{layout.KUBERNETES}/bin:{engines.PATH}",
    "KUBECONFIG": str(ADMIN_KUBECONFIG),
    "CONTAINERD_ADDRESS": str(CONTAINERD),
    "CONTAINERD_NAMESPACE": "k8s.io",
    "GOGC": "400",  # memory is plentiful here, and CPU is not
}

# What kubelet would write to the host's kernel. It is shown these, and told to change nothing.
_TUNABLES = {"vm/overcommit_memory": 1, "vm/panic_on_oom": 0, "kernel/panic": 10}
_TUNABLES |= {"kernel/panic_on_oops": 1, "kernel/keys/root_maxkeys": 1000000}
_TUNABLES |= {"kernel/keys/root_maxbytes": 25000000}

_SERVER_CERTIFICATE = STATE / "server.pem"
_SIGNING_KEY = STATE / "accounts.key"
_CLIENT = {"kubeconfig": ADMIN_KUBECONFIG, "leader-elect": "false", "secure-port": 0}
_CLIENT |= {"kube-api-qps": 500, "kube-api-burst": 1000}
_CONTROLLERS = ["garbagecollector", "persistentvolume-binder", "pv-protection", "pvc-protection"]
_CONTROLLERS += ["resourcequota", "root-ca-cert-publisher", "serviceaccount"]


class Node:
    def __init__(self):
        self._processes = {}
        _isolate()
        _write_credentials()
        _write_audit_policy()
        self._admin = kube_api.Admin()
        self._start_etcd()
        self.start_api_server(wait=False)
        self._start_containerd()
        kube_images.load_all(self.run, STATE)
        self._await_api_server()
        self._start_kubelet()
        self._start("kube-scheduler", _CLIENT | {"pod-max-in-unschedulable-pods-duration": "1s"})
        self._start("kube-controller-manager", _CLIENT | {"controllers": ",".join(_CONTROLLERS)})
        self._admin.create("runtimeclasses", {"metadata": {"name": "other"}, "handler": "other"})
        kube_volumes.provide(VOLUMES, NAME)
        self._await(self._is_ready, "the node")

    def serve(self):
        """A request is a line of JSON: a method's name and its arguments."""
        control = socket.create_server(str(CONTROL), family=socket.AF_UNIX, backlog=1024)
        CONTROL.chmod(0o666)
        print("ready", flush=True)
        while True:
            client, _ = control.accept()
            threading.Thread(target=self._answer, args=[client], daemon=True).start()

    def _answer(self, client):
        with client, client.makefile() as requests:
            method, *arguments = json.loads(requests.readline())
            if method == "socket":
                with socket.socket() as made:
                    socket.send_fds(client, [b"."], [made.fileno()])
                return
            try:
                reply = {"result": getattr(self, method)(*arguments)}
            except Exception as error:
                reply = {"error": str(error)}
            client.sendall(json.dumps(reply).encode())

    @staticmethod
    def run(*command):
        """Returns what a command of root's printed."""
        options = {"env": ENVIRONMENT, "capture_output": True, "errors": "replace"}
        result = subprocess.run(command, stdin=subprocess.DEVNULL, **options)
        assert result.returncode == 0, f"{command}: exit {result.returncode}\n{result.stderr}"
        return result.stdout

    def load(self, archive):
        kube_images.load(self.run, bytes.fromhex(archive))

    def usage(self):
        """Of each server, and as "pods" of Ultari's processes in those."""
        used = {name: census.usage([process.pid]) for name, process in self._processes.items()}
        ours = [pid for pid in kube_search.in_pods() if census.program_of(pid) == "ultari"]
        return used | {"pods": census.usage(ours)}

    def processes(self, *pods):
        """Those of the pods with these uids, as rig/census.py has them."""
        pids = [pid for uid in pods for pid in kube_search.in_pods(uid)]
        return [vars(process) for process in census.living(pids).values()]

    def kill(self, pod, pid):
        """False if that pod has no such process any more."""
        with suppress(ProcessLookupError):
            if pid in kube_search.in_pods(pod):
                os.kill(pid, signal.SIGKILL)
                return wait_until(lambda: not census.living([pid]), "it to die", pause=0.01)
        return False

    def limit_processes(self, pod, most):
        """As kubelet does for its podPidsLimit."""
        (group,) = cgroups.TOP.glob(f"pids/kubepods/*/pod{pod}")
        (group / "pids.max").write_text(str(most))

    def search(self, pod, *texts):
        return kube_search.search([STATE, layout.CLUSTER], pod, texts)

    def stop_api_server(self):
        process = self._processes.pop("kube-apiserver")
        process.kill()
        process.wait()

    def start_api_server(self, wait=True):
        flags = {"etcd-servers": "http://127.0.0.1:2379", "secure-port": kube_api.PORT}
        flags |= {"advertise-address": layout.OWN_PRIVATE, "endpoint-reconciler-type": "none"}
        flags |= {"service-cluster-ip-range": "10.96.0.0/24", "cert-dir": STATE}
        flags |= {"tls-cert-file": _SERVER_CERTIFICATE, "tls-private-key-file": _SERVER_CERTIFICATE}
        flags |= {"client-ca-file": kube_api.CA, "token-auth-file": STATE / "tokens.csv"}
        flags |= {"authorization-mode": "RBAC", "service-account-issuer": "https://localhost"}
        flags |= {f"service-account-{key}-file": _SIGNING_KEY for key in ("key", "signing-key")}
        flags |= {"kubelet-preferred-address-types": "InternalIP"}
        flags |= {"audit-policy-file": STATE / "audit.json", "audit-log-path": STATE / "audit.log"}
        # No controller of nodes runs, which would take that taint off again.
        flags |= {"disable-admission-plugins": "TaintNodesByCondition"}
        self._start("kube-apiserver", flags)
        if wait:
            self._await_api_server()

    def _await_api_server(self):
        self._await(lambda: self._admin.request("GET", "/readyz"), "the API server")

    def _start_etcd(self):
        flags = {"data-dir": STATE / "etcd", "heartbeat-interval": 100, "election-timeout": 500}
        flags |= {f"{use}-client-urls": "http://127.0.0.1:2379" for use in ("listen", "advertise")}
        self._start("etcd", flags)

    def _start_containerd(self):
        (STATE / "cni").mkdir()
        addresses = {"type": "host-local", "subnet": "10.88.0.0/16", "dataDir": f"{STATE}/ips"}
        plugin = {"type": "ptp", "ipam": addresses}
        network = {"cniVersion": "1.0.0", "name": "pods", "plugins": [plugin]}
        (STATE / "cni/pods.conflist").write_text(json.dumps(network))
        (STATE / "containerd.toml").write_text(
            f"""
            version = 2
            root = "{STATE}/containerd"
            state = "/run/containerd"
            grpc.address = "{CONTAINERD}"
            [plugins."io.containerd.internal.v1.opt"]
            path = "{STATE}/opt"
            [plugins."io.containerd.grpc.v1.cri"]
            sandbox_image = "{kube_images.PAUSE}"
            restrict_oom_score_adj = true
            disable_apparmor = true
            cni.bin_dir = "{layout.KUBERNETES}/cni"
            cni.conf_dir = "{STATE}/cni"
            containerd.runtimes.runc.runtime_type = "io.containerd.runc.v2"
            containerd.runtimes.other.runtime_type = "io.containerd.runc.v2"
            """
        )
        self._start("containerd", {"config": STATE / "containerd.toml"})
        self._await(CONTAINERD.exists, "containerd")

    def _start_kubelet(self):
        PROFILES.mkdir(parents=True)
        shutil.copy(SHIPPED / "ultari.json", PROFILES)
        config = {"kind": "KubeletConfiguration", "apiVersion": "kubelet.config.k8s.io/v1beta1"}
        config |= {"protectKernelDefaults": True, "makeIPTablesUtilChains": False}
        config |= {"failSwapOn": False, "failCgroupV1": False, "oomScoreAdj": 0}
        config |= {"containerRuntimeEndpoint": f"unix://{CONTAINERD}", "resolvConf": ""}
        config |= {"clusterDNS": ["10.96.0.10"]}
        config["authentication"] = {"anonymous": {"enabled": True}, "webhook": {"enabled": False}}
        config |= {"authorization": {"mode": "AlwaysAllow"}, "healthzPort": 0}
        config |= {key: str(_SERVER_CERTIFICATE) for key in ("tlsCertFile", "tlsPrivateKeyFile")}
        config |= {"evictionHard": {"memory.available": "1Mi"}, "imageGCHighThresholdPercent": 100}
        config |= {"kubeAPIQPS": 500, "kubeAPIBurst": 1000, "maxPods": 250}
        config |= {"podLogsDir": f"{STATE}/logs", "volumePluginDir": f"{STATE}/plugins"}
        config |= {"nodeStatusUpdateFrequency": "60s"}
        (STATE / "kubelet.json").write_text(json.dumps(config))
        flags = {"config": STATE / "kubelet.json", "kubeconfig": ADMIN_KUBECONFIG}
        flags |= {"root-dir": STATE / "kubelet", "node-ip": layout.OWN_PRIVATE}
        self._start("kubelet", flags | {"node-labels": "pool=agents"})

    def _is_ready(self):
        conditions = self._admin.get("nodes", NAME)["status"].get("conditions", [])
        ready = any(each["type"] == "Ready" and each["status"] == "True" for each in conditions)
        return ready and self._admin.list("serviceaccounts")

    def _start(self, program, flags):
        command = [program, *(f"--{flag}={value}" for flag, value in flags.items())]
        with (layout.CLUSTER / f"{program}.log").open("a") as log:
            options = {"env": ENVIRONMENT, "stdout": log, "stderr": log, "cwd": STATE}
            self._processes[program] = subprocess.Popen(command, **options)

    def _await(self, condition, what):
        def holds():
            for program, process in self._processes.items():
                log = layout.CLUSTER / f"{program}.log"
                assert process.poll() is None, f"{program} ended:\n{log.read_text()[-3000:]}"
            with suppress(OSError, http.client.HTTPException, kube_api.Refused):
                return condition()

        wait_until(holds, what, pause=0.1)


def _isolate():
    """The rig has its own network, processes and mounts, and /var/lib; this covers the rest."""
    linux.unshare(linux.CLONE_NEWUTS)
    socket.sethostname(NAME)
    for folder in (STATE, layout.CLUSTER):
        folder.mkdir()
        linux.mount("tmpfs", folder, "tmpfs", options="mode=755")
    linux.mount("tmpfs", "/var/log", "tmpfs")
    # The rig's group would get no more than one busy process beside it, and the servers time out.
    (cgroups.TOP / "cpu/cpu.shares").write_text("4096")
    for name, value in _TUNABLES.items():
        stand_in = STATE / Path(name).name
        stand_in.write_text(f"{value}\n")
        linux.mount(stand_in, f"/proc/sys/{name}", flags=linux.MS_BIND)


def _write_credentials():
    authority = Authority("Rig cluster")
    kube_api.CA.write_text(authority.pem)
    shutil.move(authority.issue("localhost", "127.0.0.1", layout.OWN_PRIVATE), _SERVER_CERTIFICATE)
    shutil.move(authority.issue("localhost"), _SIGNING_KEY)
    shutil.move(authority.issue("tester", common_name="tester"), USER_PEM)
    os.chmod(USER_PEM, 0o644)
    tokens = f"{kube_api.ADMIN_TOKEN},admin,1,system:masters\n{kube_api.USER_TOKEN},tester,2\n"
    (STATE / "tokens.csv").write_text(tokens)
    admin = kube_api.kubeconfig(kube_api.SERVER, {"token": kube_api.ADMIN_TOKEN})
    ADMIN_KUBECONFIG.write_text(json.dumps(admin))


def _write_audit_policy():
    """Each call of the user `tester` is recorded once, before it is answered."""
    later = ["ResponseStarted", "ResponseComplete"]
    rules = [{"level": "Metadata", "users": ["tester"], "omitStages": later}]
    policy = {"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "rules": rules}
    (STATE / "audit.json").write_text(json.dumps(policy))


if __name__ == "__main__":
    Node().serve()
