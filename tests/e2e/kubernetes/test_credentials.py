"""Each way of signing in that a kubeconfig offers, against the real API server.

Most of these ask for a namespace where nobody has rights: the refusal says whom the server saw, and
no pod has to start.
"""

import base64
import json

import pytest
import yaml

from rig import kube_api, kube_node
from rig.certificates import Authority
from rig.cluster import AS_ADMIN, BY_CERTIFICATE, BY_TOKEN
from rig.daemons import Squid
from rig.gateway import Gateway
from rig.product import wait_until

pytestmark = pytest.mark.drivers

V1 = "client.authentication.k8s.io/v1"
TESTER = 'User "tester" cannot create resource "networkpolicies"'
UNKNOWN = "does not accept the credentials of the context 'rig'"


def encoded(path):
    return base64.b64encode(path.read_bytes()).decode()


def use(ultari, user, namespace="default", **of_cluster):
    config = kube_api.kubeconfig(ultari.cluster.server, user, namespace)
    config["clusters"][0]["cluster"] |= {k.replace("_", "-"): v for k, v in of_cluster.items()}
    path = ultari.folder / "kubeconfig"
    path.write_text(yaml.safe_dump(config))
    ultari.environment["KUBECONFIG"] = str(path)


def refusal(ultari, user, **of_cluster):
    use(ultari, user, **of_cluster)
    result = ultari.run("true")
    assert result.returncode != 0
    return result.stderr


def plugin(ultari, *statuses, version=V1):
    """Gives each status in turn, then the last again, and notes what it was told in `calls`."""
    for number, status in enumerate(statuses, 1):
        answer = {"kind": "ExecCredential", "apiVersion": version, "status": status}
        (ultari.folder / f"answer-{number}").write_text(json.dumps(answer))
    (ultari.folder / "calls").write_text("")
    script = ultari.folder / "plugin"
    script.write_text(
        '#!/bin/sh\ncd "$FOLDER" && echo "$KUBERNETES_EXEC_INFO" >>calls\n'
        'cat "answer-$(head -n "$1" calls | wc -l)"\n'
    )
    script.chmod(0o755)
    described = {"apiVersion": version, "command": "./plugin", "args": [str(len(statuses))]}
    described["env"] = [{"name": "FOLDER", "value": str(ultari.folder)}]
    return {"exec": described | {"provideClusterInfo": True}}


def test_tokens_certificates_and_impersonation(ultari):
    (ultari.folder / "token").write_text(kube_api.USER_TOKEN + "\n")
    inline = dict.fromkeys([f"{key}-data" for key in BY_CERTIFICATE], encoded(kube_node.USER_PEM))
    for user in BY_TOKEN, {"tokenFile": "token"}, BY_CERTIFICATE, inline:
        said = refusal(ultari, user, certificate_authority_data=encoded(kube_api.CA))
        assert TESTER in said and "role.yaml in the namespace 'default'" in said
    assert 'User "bob" cannot create' in refusal(ultari, AS_ADMIN | {"as": "bob"})
    assert "remove 'as'" in refusal(ultari, BY_TOKEN | {"as": "bob"})
    assert UNKNOWN in refusal(ultari, {"token": "expired"})
    assert "kubernetes_namespace" in refusal(ultari, AS_ADMIN, namespace="nowhere")


def test_keys_as_kubeadm_and_k3s_write_them(ultari):
    def openssl(*words):
        ultari.host("openssl", *words, cwd=ultari.folder).ok()

    openssl("ec", "-in", kube_node.USER_PEM, "-out", "ec.key")
    assert TESTER in refusal(ultari, BY_CERTIFICATE | {"client-key": "ec.key"})
    openssl("genrsa", "-traditional", "-out", "rsa.key", "2048")
    openssl("req", "-x509", "-key", "rsa.key", "-subj", "/CN=stranger", "-out", "rsa.pem")
    # Had it not been presented, the server would have refused the user system:anonymous.
    assert UNKNOWN in refusal(ultari, {"client-certificate": "rsa.pem", "client-key": "rsa.key"})
    assert "does not belong" in refusal(ultari, BY_CERTIFICATE | {"client-key": "rsa.key"})


def test_a_plugin_is_told_of_the_cluster_and_asked_again_after_a_401(ultari):
    pem = kube_node.USER_PEM.read_text()
    certificate = {"clientCertificateData": pem, "clientKeyData": pem}
    for version, status in (V1, BY_TOKEN), (V1 + "beta1", certificate):
        assert TESTER in refusal(ultari, plugin(ultari, {"token": "old"}, status, version=version))
        first, _ = map(json.loads, (ultari.folder / "calls").read_text().splitlines())
        assert first["spec"]["cluster"]["server"] == ultari.cluster.server
        assert first["spec"]["cluster"]["certificate-authority-data"] == encoded(kube_api.CA)


def test_the_server_must_be_the_clusters(ultari):
    (ultari.folder / "other.pem").write_text(Authority("Other").pem)
    assert "is not this cluster's" in refusal(ultari, BY_TOKEN, certificate_authority="other.pem")
    assert "hostname mismatch" in refusal(ultari, BY_TOKEN, tls_server_name="other.example.com")
    before = ultari.cluster.relay.accepted
    assert "pose as the sandbox" in refusal(ultari, BY_TOKEN, insecure_skip_tls_verify=True)
    assert "plain http" in refusal(ultari, BY_TOKEN, server=ultari.cluster.server.replace("s", ""))
    assert ultari.cluster.relay.accepted == before


def test_a_whole_sandbox_through_a_proxy_that_alone_knows_the_name(ultari, cluster, resolver):
    Squid(ultari, hosts="127.0.0.1 api.internal.example.com\n")
    place = {"server": f"https://api.internal.example.com:{cluster.relay.port}"}
    place["tls_server_name"] = "localhost"
    use(ultari, plugin(ultari, BY_TOKEN), proxy_url=Squid.URL, **place)
    ultari.configure(kubernetes_namespace=cluster.namespace)
    assert ultari.run("echo", "hello").ok() == "hello\n"
    ultari.configure(kubernetes_namespace="default")
    ultari.environment["HTTPS_PROXY"] = Squid.URL
    assert TESTER in refusal(ultari, BY_TOKEN, **place)
    # A liaison outlives its run. Were the proxy gone, it would ask for the name in the next test.
    wait_until(lambda: not any(ultari.state.glob("kubernetes/leases/*")), "the clean-up")


def test_in_a_pod_its_service_account_counts(ultari, cluster):
    account = ultari.folder / "account"
    account.mkdir()
    (account / "ca.crt").write_text(kube_api.CA.read_text())
    (account / "namespace").write_text("default")
    (account / "token").write_text(cluster.account("robot")["token"])
    del ultari.environment["KUBECONFIG"]
    ultari.environment["KUBERNETES_SERVICE_HOST"] = "127.0.0.1"
    ultari.environment["KUBERNETES_SERVICE_PORT"] = str(cluster.relay.port)
    pod = ["bwrap", "--dev-bind", "/", "/", "--tmpfs", "/run"]
    pod += ["--ro-bind", account, "/run/secrets/kubernetes.io/serviceaccount"]
    said = ultari.host(*pod, ultari.path, *ultari.run_arguments("true")).stderr
    assert f'User "system:serviceaccount:{cluster.namespace}:robot" cannot create' in said


def test_the_gateway_launches_in_the_cluster_of_the_command_that_started_it(ultari, cluster):
    ultari.configure(kubernetes_namespace="default")
    body = {"driver": "kubernetes", "image": "localhost/any:1"}
    status, reply = Gateway(ultari).curl("POST", "/v1/sandboxes", body)
    assert status == 409 and 'User "tester" cannot create' in reply["error"]["message"]
