"""A web server that answers under any name and records what reaches it."""

import http.client
import json
import select
import ssl
from contextlib import suppress

from rig import layout
from rig.tcp import TcpServer


class Request:
    """One request as it arrived, and the means to answer it.

    Has method, target, path, query, headers, host, body; `complete` once the body
    is all in; `tls`; `address`, the one dialled; `peer`, which tells connections apart.
    """

    def __init__(self, connection, reader, line):
        self.connection, self.reader = connection, reader
        self.method, self.target, self.version = line.decode("latin-1").split()
        self.path, _, self.query = self.target.partition("?")
        self.headers = http.client.parse_headers(reader)
        self.host = self.headers.get("Host", "")
        self.tls = isinstance(connection, ssl.SSLSocket)
        self.address, self.peer = connection.getsockname()[0], connection.getpeername()
        self.body = b""
        self.complete = False
        self.keep_alive = self.headers.get("Connection", "").lower() != "close"

    def __repr__(self):
        return f"<{self.method} {self.host}{self.target}>"

    def reply(self, body=b"", status=200, headers=None):
        """Sends a whole response. A body is bytes, text, or a dict or list sent as JSON."""
        headers = dict(headers or {})
        if isinstance(body, dict | list):
            body = json.dumps(body)
            headers.setdefault("Content-Type", "application/json")
        body = body.encode() if isinstance(body, str) else body
        head = response_head(status, {"Content-Length": len(body)} | headers)
        self.send(head if self.method == "HEAD" else head + body)

    def start_chunks(self, status=200, headers=None):
        self.send_head(status, {"Transfer-Encoding": "chunked"} | (headers or {}))

    def send_chunk(self, data):
        """An empty chunk ends the body."""
        self.send(b"%x\r\n%s\r\n" % (len(data), data))

    def send_head(self, status, headers):
        self.send(response_head(status, headers))

    def send(self, data):
        self.connection.sendall(data)

    def can_send(self, within):
        return bool(select.select([], [self.connection], [], within)[1])

    def close(self):
        """Ends the connection properly, with TLS's close_notify."""
        self.keep_alive = False
        if self.tls:
            self.connection.setblocking(False)  # do not wait for the peer's
            with suppress(OSError):
                self.connection.unwrap()

    def abort(self):
        """Drops the connection when the route returns, as a crashed server would."""
        self.keep_alive = False

    def read_body(self):
        if self.headers.get("Expect", "").lower() == "100-continue":
            self.send_head(100, {})
        if "chunked" in self.headers.get("Transfer-Encoding", "").lower():
            self.body = b"".join(self._chunks())
        else:
            self.body = self._exactly(int(self.headers.get("Content-Length", 0)))
        self.complete = True

    def _chunks(self):
        while size := int(self.reader.readline().partition(b";")[0], 16):
            yield self._exactly(size)
            self._exactly(2)
        http.client.parse_headers(self.reader)

    def _exactly(self, size):
        data = self.reader.read(size)
        if len(data) < size:
            raise ConnectionError("the body ended early")
        return data


def response_head(status, headers):
    lines = [f"HTTP/1.1 {status} {http.client.responses.get(status, 'Other')}"]
    lines += [f"{name}: {value}" for name, value in headers.items()]
    return "\r\n".join([*lines, "", ""]).encode("latin-1")


class Origin:
    """Serves HTTP and HTTPS, with a certificate for whichever name the client asks for.

    `requests` lists what arrived; `server_names`, the SNI of each handshake. Put a TLS
    context in `contexts[name]` to present another certificate. A path with no route
    gets 200 and the text "METHOD host/target".
    """

    def __init__(self, authority):
        self.requests = []
        self.server_names = []
        self.contexts = {}
        self._authority = authority
        self._routes = {"": _describe}
        self._servers = []
        self._tls = authority.context(layout.PUBLIC, layout.PRIVATE)
        self._tls.sni_callback = self._choose_certificate

    def listen(self, address, port=0, tls=False):
        """Also serves at this address, which may be 127.0.0.1. Returns the port."""
        self._servers.append(TcpServer(address, port, self._serve_tls if tls else self._serve))
        return self._servers[-1].port

    def route(self, prefix):
        """Decorates a function(request) that answers paths under prefix. The longest wins."""

        def add(handler):
            self._routes[prefix] = handler
            return handler

        return add

    def serve(self, prefix, *reply, **options):
        """Answers paths under prefix with fixed arguments for Request.reply."""
        self._routes[prefix] = lambda request: request.reply(*reply, **options)

    @property
    def seen(self):
        """The requests so far, each as "METHOD host/target"."""
        return [_summary(request) for request in self.requests]

    @property
    def connections(self):
        return sum(server.connections for server in self._servers)

    def drop_connections(self):
        for server in self._servers:
            server.drop_connections()

    def close(self):
        for server in self._servers:
            server.close()

    def _choose_certificate(self, connection, name, _context):
        self.server_names.append(name)
        if name:
            if name not in self.contexts:
                self.contexts[name] = self._authority.context(name)
            connection.context = self.contexts[name]

    def _serve_tls(self, connection):
        with self._tls.wrap_socket(connection, server_side=True) as secured:
            self._serve(secured)

    def _serve(self, connection):
        with connection.makefile("rb") as reader:
            while line := reader.readline():
                try:
                    request = Request(connection, reader, line)
                    self.requests.append(request)
                    request.read_body()
                except ValueError:
                    return
                prefix = max(filter(request.path.startswith, list(self._routes)), key=len)
                self._routes[prefix](request)
                if not request.keep_alive:
                    return


def _summary(request):
    return f"{request.method} {request.host}{request.target}"


def _describe(request):
    request.reply(_summary(request))
