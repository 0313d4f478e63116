"""Debian's docker-registry, and the servers that stand beside one."""

import base64
import http.client
import json
import socket
import ssl
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, utils

from rig import images
from rig.product import wait_until

SERVICE = "test registry"
PAIR = "ann:open:sesame"


class Registry:
    """Serves ultari.folder/registry at `host`. `sections` go into its configuration."""

    def __init__(self, ultari, address="127.0.0.1", authority=None, **sections):
        with socket.create_server((address, 0)) as probe:
            self._address = probe.getsockname()
        self.host = "%s:%d" % self._address
        self.storage = ultari.folder / "registry"
        config = {"version": 0.1, "log": {"level": "error", "accesslog": {"disabled": True}}}
        config |= {"storage": {"filesystem": {"rootdirectory": str(self.storage)}}}
        config |= {"http": {"addr": self.host, "secret": "test"}}
        if authority:
            both = str(authority.issue(address))
            config["http"]["tls"] = {"certificate": both, "key": both}
        path = ultari.folder / f"registry-{self._address[1]}.yaml"
        path.write_text(json.dumps(config | sections))
        self._process = ultari.spawn("docker-registry", "serve", path)
        wait_until(self._listens, "the registry")

    def _listens(self):
        assert self._process.poll() is None, self._process.stderr.read()
        with socket.socket() as probe:
            return probe.connect_ex(self._address) == 0

    def _send(self, method, url, body=None, kind="application/octet-stream"):
        connection = http.client.HTTPConnection(self.host)
        connection.request(method, url, body, {"Content-Type": kind})
        response = connection.getresponse()
        assert response.status < 300, response.read()
        connection.close()
        return response

    def push(self, name, tag, *variants):
        """Needs a registry without TLS or login. Several images get an index."""
        for image in variants:
            for digest, data in image.blobs.items():
                place = self._send("POST", f"/v2/{name}/blobs/uploads/").headers["Location"]
                self._send("PUT", f"{place}&digest={digest}", data)
            self._send("PUT", f"/v2/{name}/manifests/{tag}", image.manifest, images.MANIFEST)
        if len(variants) > 1:
            self._send("PUT", f"/v2/{name}/manifests/{tag}", images.index(*variants), images.INDEX)

    def blob_file(self, digest):
        return self.storage / f"docker/registry/v2/blobs/sha256/{digest[7:9]}/{digest[7:]}/data"


class Server(ThreadingHTTPServer):
    """answer(request) gives (status, body) or (status, body, headers); `seen` has the requests."""

    def __init__(self, answer, address="127.0.0.1", context: ssl.SSLContext = None):
        super().__init__((address, 0), _Handler)
        if context:
            self.socket = context.wrap_socket(self.socket, server_side=True)
        self.answer, self.seen = answer, []
        self.host = "%s:%d" % self.server_address
        self.url = f"{'https' if context else 'http'}://{self.host}"
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def server_bind(self):
        self.socket.bind(self.server_address)
        self.server_address = self.socket.getsockname()

    def close(self):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def handle(self):
        # A TLS greeting may hold no newline, and would be waited on for ever.
        if self.rfile.peek(1)[:1] != b"\x16":
            super().handle()

    def do_GET(self):
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.seen.append(self)
        status, body, *headers = self.server.answer(self)
        self.send_response(status)
        for name, value in ({"Content-Length": len(body)} | dict(*headers)).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    do_POST = do_GET

    def log_message(self, *_):
        pass


def basic_auth(ultari):
    """The `auth` of a registry that admits PAIR."""
    path = ultari.folder / "htpasswd"
    ultari.host("htpasswd", "-cbBC4", path, *PAIR.split(":", 1)).ok()
    return {"htpasswd": {"realm": "test", "path": str(path)}}


def token(authority, scope):
    """What a token service would grant for "repository:NAME:pull"."""
    pem = authority.issue("tokens.test").read_bytes()
    certificate = x509.load_pem_x509_certificate(pem).public_bytes(serialization.Encoding.DER)
    kind, name, action = scope.split(":")
    head = {"typ": "JWT", "alg": "ES256", "x5c": [base64.b64encode(certificate).decode()]}
    claims = {"iss": SERVICE, "aud": SERVICE, "exp": int(time.time()) + 300}
    claims["access"] = [{"type": kind, "name": name, "actions": [action]}]
    signed = b".".join(_url_safe(json.dumps(part).encode()) for part in (head, claims))
    key = serialization.load_pem_private_key(pem, None)
    signature = key.sign(signed, ec.ECDSA(hashes.SHA256()))
    raw = b"".join(number.to_bytes(32, "big") for number in utils.decode_dss_signature(signature))
    return (signed + b"." + _url_safe(raw)).decode()


def _url_safe(data):
    return base64.urlsafe_b64encode(data).rstrip(b"=")
