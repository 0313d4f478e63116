"""A TCP server that gives each connection a thread."""

import socket
import threading
from contextlib import suppress

from rig import layout, network


class TcpServer:
    """Calls handler(socket) for each connection, then closes it. With no handler it echoes.

    `connections` counts those accepted; `received` holds what it echoed.
    """

    def __init__(self, address=layout.PUBLIC, port=0, handler=None):
        self.connections = 0
        self.received = bytearray()
        self._handler = handler or self._echo
        self._open = []
        self._listener = network.bind(address, port)
        self.address, self.port = self._listener.getsockname()[:2]
        self._acceptor = threading.Thread(target=self._accept, daemon=True)
        self._acceptor.start()

    def close(self):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._acceptor.join()
        self._listener.close()
        self.drop_connections()

    def drop_connections(self):
        for connection in list(self._open):
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def _accept(self):
        with suppress(OSError):
            while True:
                connection, _ = self._listener.accept()
                self.connections += 1
                self._open.append(connection)
                threading.Thread(target=self._serve, args=[connection], daemon=True).start()

    def _serve(self, connection):
        # The handler gets a duplicate, since wrapping a socket in TLS detaches it.
        with suppress(OSError), connection, connection.dup() as duplicate:
            duplicate.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self._handler(duplicate)
        self._open.remove(connection)

    def _echo(self, connection):
        while data := connection.recv(65536):
            self.received += data
            connection.sendall(data)
