"""The name server that the rig's /etc/resolv.conf points at."""

import ipaddress
import socket
import struct
import threading

from rig import layout, network

_TYPE_OF_VERSION = {4: 1, 6: 28}  # A, AAAA
_HEADER_SIZE = 12
_RECURSIVE_REPLY = 0x8180
_NO_SUCH_NAME = 3


class Resolver:
    """Any name is the public test host, and NAME.lan the private one, until set() says otherwise.

    `queries` lists the names asked for. Answers live for `ttl` seconds.
    """

    def __init__(self, address=layout.PUBLIC):
        self.reset()
        self._socket = network.bind(address, 53, socket.SOCK_DGRAM)
        threading.Thread(target=self._serve, daemon=True).start()

    def reset(self):
        self.queries = []
        self.ttl = 0
        self._answers = {}

    def set(self, name, *addresses):
        """Answers name with these IPv4 and IPv6 addresses; with none, it does not exist."""
        self._answers[name] = addresses

    def _serve(self):
        while True:
            query, client = self._socket.recvfrom(4096)
            self._socket.sendto(self._reply(query), client)

    def _reply(self, query):
        name, kind, question = _parse_question(query)
        self.queries.append(name)
        default = layout.PRIVATE if name.endswith(".lan") else layout.PUBLIC
        addresses = [ipaddress.ip_address(text) for text in self._answers.get(name, [default])]
        pointer_to_name = 0xC000 | _HEADER_SIZE
        records = [
            struct.pack("!HHHIH", pointer_to_name, kind, 1, self.ttl, len(address.packed))
            + address.packed
            for address in addresses
            if _TYPE_OF_VERSION[address.version] == kind
        ]
        flags = _RECURSIVE_REPLY | (0 if addresses else _NO_SUCH_NAME)
        header = query[:2] + struct.pack("!5H", flags, 1, len(records), 0, 0)
        return header + question + b"".join(records)


def _parse_question(query):
    labels, at = [], _HEADER_SIZE
    while length := query[at]:
        labels.append(query[at + 1 : at + 1 + length].decode("latin-1").lower())
        at += 1 + length
    (kind,) = struct.unpack_from("!H", query, at + 1)
    return ".".join(labels), kind, query[_HEADER_SIZE : at + 5]
