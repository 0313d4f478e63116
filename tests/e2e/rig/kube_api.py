"""A small client of the Kubernetes API, for the rig and for assertions."""

import http.client
import json
import socket
import ssl
import urllib.parse

from rig import layout
from rig.product import TIMEOUT

PORT = 6443
SERVER = f"https://127.0.0.1:{PORT}"  # in the node's own network
CA = layout.CLUSTER / "ca.pem"
ADMIN_TOKEN = "admin-0f6f2d1c"
USER_TOKEN = "tester-7be41a09"

_GROUPS = {
    "networkpolicies": "networking.k8s.io",
    "roles": "rbac.authorization.k8s.io",
    "rolebindings": "rbac.authorization.k8s.io",
    "runtimeclasses": "node.k8s.io",
    "storageclasses": "storage.k8s.io",
    "subjectaccessreviews": "authorization.k8s.io",
}
_OUTSIDE_NAMESPACES = {"namespaces", "nodes", "persistentvolumes", "runtimeclasses"}
_OUTSIDE_NAMESPACES |= {"storageclasses", "subjectaccessreviews"}


class Refused(Exception):
    def __init__(self, status, text):
        super().__init__(f"{status}: {text}")
        self.status = status


class Admin:
    """May do anything. A `kind` is a plural, as "pods"; a `name` may end in "/status" and so on."""

    def __init__(self, namespace=None, dial=lambda: socket.create_connection(("127.0.0.1", PORT))):
        self.namespace, self._dial = namespace, dial
        self._tls = ssl.create_default_context(cafile=CA)

    def get(self, kind, name):
        return json.loads(self.request("GET", self._path(kind, name)))

    def list(self, kind, **query):
        return json.loads(self.request("GET", self._path(kind, **query)))["items"]

    def names(self, kind, **query):
        return [item["metadata"]["name"] for item in self.list(kind, **query)]

    def create(self, kind, body, name=""):
        return json.loads(self.request("POST", self._path(kind, name), body))

    def patch(self, kind, name, body):
        return json.loads(self.request("PATCH", self._path(kind, name), body))

    def delete(self, kind, name="", **query):
        """With no name, all of that kind."""
        self.request("DELETE", self._path(kind, name, **query))

    def watch(self, kind):
        """Yields what exists, then each object that changes, until the server hangs up."""
        with self._open("GET", self._path(kind, watch=1), None, None) as response:
            for line in response:
                event = json.loads(line)
                if event["type"] in ("ADDED", "MODIFIED"):
                    yield event["object"]

    def request(self, method, path, body=None):
        with self._open(method, path, body, TIMEOUT) as response:
            return response.read().decode(errors="replace")

    def _open(self, method, path, body, timeout):
        connection = http.client.HTTPConnection("localhost")
        plain = self._dial()
        plain.settimeout(timeout)
        plain.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        connection.sock = self._tls.wrap_socket(plain, server_hostname="localhost")
        kind = "application/merge-patch+json" if method == "PATCH" else "application/json"
        headers = {"Authorization": f"Bearer {ADMIN_TOKEN}", "Content-Type": kind}
        headers["Connection"] = "close"
        connection.request(method, path, body and json.dumps(body).encode(), headers)
        response = connection.getresponse()
        if response.status >= 300:
            with response:
                raise Refused(response.status, response.read().decode())
        return response

    def _path(self, kind, name="", **query):
        path = f"/apis/{_GROUPS[kind]}/v1" if kind in _GROUPS else "/api/v1"
        if self.namespace and kind not in _OUTSIDE_NAMESPACES:
            path += f"/namespaces/{self.namespace}"
        return f"{path}/{kind}/{name}".rstrip("/") + "?" + urllib.parse.urlencode(query)


def kubeconfig(server, user, namespace="default"):
    """As a dict. `user` is that entry's content, such as {"token": ...}."""
    context = {"cluster": "rig", "user": "rig", "namespace": namespace}
    cluster = {"server": server, "certificate-authority": str(CA)}
    config = {"apiVersion": "v1", "kind": "Config", "current-context": "rig"}
    config["clusters"] = [{"name": "rig", "cluster": cluster}]
    config["users"] = [{"name": "rig", "user": user}]
    config["contexts"] = [{"name": "rig", "context": context}]
    return config
