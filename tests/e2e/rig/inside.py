"""Lets a test be the client, byte by byte, on connections that Python opened in a sandbox."""

import functools
import http.client
import json
import os
import socket
import ssl
import tempfile
import urllib.parse
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

from rig import layout
from rig.policies import files
from rig.product import TIMEOUT

_OPENER = (Path(__file__).parent / "opener.py").read_text()

# The ways to the proxy that end in a stream to the host.
ENTRIES = ("connect", "captured")


@dataclass
class Reply:
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)

    @property
    def refusal(self):
        return self.status, self.json["error"]


class Refused(Exception):
    """The proxy did not answer CONNECT with 200."""

    def __init__(self, reply):
        super().__init__(reply)
        self.reply = reply


class Connection:
    """HTTP/1.1 over `socket`, with nothing checked or corrected on the way out."""

    def __init__(self, stream, host):
        self.socket, self.host = stream, host

    def send_request(self, method="GET", target="/", headers=None, body=b""):
        fields = {"Host": self.host} | ({"Content-Length": len(body)} if body else {})
        lines = [f"{name}: {value}" for name, value in (fields | (headers or {})).items()]
        head = "\r\n".join([f"{method} {target} HTTP/1.1", *lines, "", ""])
        self.socket.sendall(head.encode("latin-1") + body)

    def begin_reply(self, method="GET"):
        """An http.client.HTTPResponse whose body is still to be read."""
        response = http.client.HTTPResponse(self.socket, method=method)
        response.begin()
        return response

    def read_reply(self, method="GET"):
        with self.begin_reply(method) as response:
            return Reply(response.status, response.headers, response.read())

    def request(self, method="GET", *rest, **options):
        self.send_request(method, *rest, **options)
        return self.read_reply(method)

    def read_to_end(self):
        return read_to_end(self.socket)


def read_to_end(stream):
    """All that arrives until the stream ends, properly or not."""
    received = bytearray()
    with suppress(ConnectionError, ssl.SSLError):
        while data := stream.recv(65536):
            received += data
    return bytes(received)


class Inside:
    """A running sandbox whose caller is rig.policies.PYTHON.

    policy is a dict with no filesystem_policy: ours grants the socket that reaches the test.
    """

    def __init__(self, ultari, policy):
        self._ultari = ultari
        self._sockets = ExitStack()
        path = tempfile.mkdtemp(dir=layout.SCRATCH) + "/test.sock"
        with socket.create_server(path, family=socket.AF_UNIX) as listener:
            os.chmod(path, 0o666)  # started by root, the workload is another user
            listener.settimeout(TIMEOUT / 3)
            command = ["/usr/bin/python3", "-ISc", _OPENER, path]
            policy = files(read_write=[path], **policy)
            self._process = ultari.start(*command, policy=policy, stderr=None)
            self._opener, _ = listener.accept()
        self._opener.settimeout(TIMEOUT)
        self.name = ultari.name

    def evaluate(self, expression):
        """Its value in the sandbox, where load("os") imports. An OSError is raised here."""
        self._opener.sendall(json.dumps(expression).encode() + b"\n")
        text, fds = b"", []
        while not text.endswith(b"\n"):
            data, more, _, _ = socket.recv_fds(self._opener, 65536, 1)
            assert data, "the sandbox ended"
            text, fds = text + data, fds + more
        answer = json.loads(text)
        if "error" in answer:
            raise OSError(*answer["error"])
        return self._adopt(socket.socket(fileno=fds[0])) if fds else answer["value"]

    def resolve(self, name):
        return self.evaluate(f"load('socket').gethostbyname({name!r})")

    def connect(self, host, port):
        """Connects as a client does that knows of no proxy."""
        return self.evaluate(f"load('socket').create_connection({(host, port)!r})")

    def proxy(self, host=""):
        """A Connection to the explicit proxy, whose requests say they are for host."""
        url = urllib.parse.urlsplit(self.evaluate("load('os').environ['HTTPS_PROXY']"))
        return Connection(self.connect(url.hostname, url.port), host)

    def stream(self, host, port, entry="connect"):
        """A socket to host:port. Raises Refused, or OSError if entry is "captured"."""
        if entry == "captured":
            return self.connect(host, port)
        proxy = self.proxy(f"{host}:{port}")
        proxy.send_request("CONNECT", proxy.host)
        head = proxy.socket.recv(4096, socket.MSG_PEEK)  # the server's bytes may follow at once
        if not head.startswith(b"HTTP/1.1 200 "):
            raise Refused(proxy.read_reply())
        proxy.socket.recv(head.index(b"\r\n\r\n") + 4)
        return proxy.socket

    def refusal(self, host, port=443):
        """The proxy's answer to a CONNECT that it must refuse."""
        try:
            self.stream(host, port)
        except Refused as refused:
            return refused.reply
        raise AssertionError(f"{host}:{port} was not refused")

    def secure(self, stream, server_name, context=None):
        """Starts TLS on stream. An end without close_notify will raise an error."""
        context = context or self.trust
        options = {"server_hostname": server_name, "suppress_ragged_eofs": False}
        return self._adopt(context.wrap_socket(stream, **options))

    def https(self, host, port=443, entry="connect", context=None):
        stream = self.secure(self.stream(host, port, entry), host, context)
        return Connection(stream, host if port == 443 else f"{host}:{port}")

    def new_context(self):
        """A TLS client context that trusts what the sandbox's programs trust."""
        bundle = self.evaluate("open(load('os').environ['SSL_CERT_FILE']).read()")
        context = ssl.create_default_context(cadata=bundle)
        context.verify_flags |= ssl.VERIFY_X509_STRICT  # the default from Python 3.13 on
        context.options &= ~ssl.OP_IGNORE_UNEXPECTED_EOF
        return context

    @functools.cached_property
    def trust(self):
        return self.new_context()

    def logs(self, containing=""):
        """Ends the sandbox, so that its log is complete, and returns it."""
        self.close()
        assert self._process.wait(TIMEOUT) == 0
        return self._ultari.logs(containing, self.name)

    def close(self):
        self._sockets.close()
        self._opener.close()

    def _adopt(self, stream):
        stream.settimeout(TIMEOUT / 3)
        stream.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return self._sockets.enter_context(stream)
