"""HTTP/2 for tests: Node's server as an origin, and a client that sends any frames at all."""

import json
import struct
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

import hpack

from rig import layout, network
from rig.policies import program

PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
DATA, HEADERS, RST_STREAM, SETTINGS = 0, 1, 3, 4
PING, GOAWAY, WINDOW_UPDATE, CONTINUATION = 6, 7, 8, 9
END_STREAM, END_HEADERS = 1, 4
PROTOCOL_ERROR, INTERNAL_ERROR, REFUSED_STREAM, CANCEL = 1, 2, 7, 8


class NodeOrigin:
    """Serves the routes of http2_origin.js. mode is "both", "h2" (alone) or "clear" (port 80)."""

    def __init__(self, machine, authority, host, mode="both"):
        self._log = machine.folder / "origin.jsonl"
        script = Path(__file__).with_name("http2_origin.js")
        port = 80 if mode == "clear" else 443
        with network.bind(layout.PUBLIC, port) as listener, self._log.open("w") as log:
            environment = machine.environment | {"LISTENER": str(listener.fileno())}
            options = {"env": environment, "pass_fds": [listener.fileno()], "stderr": None}
            command = [program("node"), script, mode, authority.issue(host)]
            machine.spawn(*command, stdout=log, **options)

    def _records(self, key):
        records = map(json.loads, self._log.read_text().split("\n")[:-1])
        return [record for record in records if key in record]

    @property
    def requests(self):
        return self._records("method")

    @property
    def resets(self):
        return [record["reset"] for record in self._records("reset")]


def frame(kind, flags=0, stream=0, payload=b""):
    return len(payload).to_bytes(3, "big") + struct.pack(">BBI", kind, flags, stream) + payload


@dataclass
class Answer:
    blocks: list = field(default_factory=list)
    body: bytes = b""
    ended: bool = False
    reset: int | None = None
    credit: int = 0  # how much of the request the window has been opened for, less what was sent

    @property
    def status(self):
        return int(self.blocks[0][":status"])

    @property
    def refusal(self):
        return self.status, json.loads(self.body)["error"]


class Client:
    """Checks nothing that it sends, and opens no stream's window beyond the first 64 KiB."""

    def __init__(self, box, host, port=443):
        self.socket, self.host = box.stream(host, port), host
        if port == 443:
            context = box.new_context()
            context.set_alpn_protocols(["h2", "http/1.1"])
            self.socket = box.secure(self.socket, host, context)
        self.answers = defaultdict(Answer)
        self.settings, self.goaway = {}, None
        self._reader = self.socket.makefile("rb")
        self._encoder, self._decoder = hpack.Encoder(), hpack.Decoder()
        self._last = -1
        wide = frame(WINDOW_UPDATE, payload=struct.pack(">I", 1 << 30))
        self.socket.sendall(PREFACE + frame(SETTINGS) + wide)

    def close(self):
        self._reader.close()

    def head(self, method="GET", path="/", fields=(), end=True, **pseudo):
        """Returns a new stream's id, and the frames that open it."""
        self._last += 2
        named = {"method": method, "scheme": "https", "authority": self.host, "path": path} | pseudo
        first = [(f":{name}", value) for name, value in named.items() if value is not None]
        return self._last, self.block(self._last, [*first, *fields], end)

    def block(self, stream, fields, end=True):
        text = self._encoder.encode(fields, huffman=False)
        parts = [text[at : at + 16384] for at in range(0, len(text), 16384)]
        flags = [0] * len(parts)
        flags[0] |= END_STREAM if end else 0
        flags[-1] |= END_HEADERS
        kinds = [HEADERS] + [CONTINUATION] * len(parts)
        return b"".join(frame(kinds[i], flags[i], stream, part) for i, part in enumerate(parts))

    def start(self, *request, **options):
        stream, frames = self.head(*request, **options)
        self.socket.sendall(frames)
        return stream

    def send(self, stream, data, end=False):
        self.socket.sendall(frame(DATA, END_STREAM if end else 0, stream, data))

    def upload(self, stream, body):
        """Sends a whole body as the stream's window allows."""
        for at in range(0, len(body), 16384):
            part = body[at : at + 16384]
            self.answers[stream].credit -= len(part)
            self.until(stream, lambda answer: answer.credit + self.settings.get(4, 65535) >= 0)
            self.send(stream, part)
        self.send(stream, b"", end=True)

    def cancel(self, stream):
        self.socket.sendall(frame(RST_STREAM, 0, stream, struct.pack(">I", CANCEL)))

    def request(self, *request, **options):
        return self.finish(self.start(*request, **options))

    def finish(self, stream):
        return self.until(stream, lambda answer: answer.ended or answer.reset is not None)

    def until(self, stream, condition):
        while not condition(self.answers[stream]):
            assert self.read_frame(), f"the connection ended, with {self.answers[stream]}"
        return self.answers[stream]

    def read_frame(self):
        header = self._reader.read(9)
        if len(header) < 9:
            return False
        kind, flags, stream = struct.unpack(">BBI", header[3:])
        payload = self._reader.read(int.from_bytes(header[:3], "big"))
        answer = self.answers[stream]
        if kind == HEADERS:
            answer.blocks.append(dict(self._decoder.decode(payload)))
        elif kind == DATA:
            answer.body += payload
        elif kind == RST_STREAM:
            answer.reset = int.from_bytes(payload, "big")
        elif kind == WINDOW_UPDATE:
            answer.credit += int.from_bytes(payload, "big")
        elif kind == GOAWAY:
            self.goaway = int.from_bytes(payload[4:8], "big")
        elif kind == SETTINGS and not flags:
            self.settings |= dict(struct.iter_unpack(">HI", payload))
            self.socket.sendall(frame(SETTINGS, 1))
        answer.ended |= kind in (HEADERS, DATA) and bool(flags & END_STREAM)
        return True
