"""A TCP relay on loopback, whose path a test can cut or silence."""

import os
import socket
import struct
import threading
from contextlib import suppress

_CHUNK = 1 << 20


class Relay:
    """Listens on `port`, and joins each client to what dial() returns. `accepted` counts them."""

    def __init__(self, dial):
        self._dial, self._sockets, self._refusing = dial, set(), False
        self._flowing = threading.Event()
        self._flowing.set()
        self._listener = socket.create_server(("127.0.0.1", 0), backlog=socket.SOMAXCONN)
        self.port, self.accepted = self._listener.getsockname()[1], 0
        threading.Thread(target=self._accept, daemon=True).start()

    def cut(self, stay_down=False):
        """Breaks each open connection; with stay_down also each new one, until restore()."""
        self._refusing = stay_down
        for each in list(self._sockets):
            with suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)

    def silence(self):
        """Holds every byte and every close, on old connections and new, until restore()."""
        self._flowing.clear()

    def restore(self):
        self._refusing = False
        self._flowing.set()

    def close(self):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()
        self.cut(stay_down=True)
        self._flowing.set()

    def _accept(self):
        with suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                self.accepted += 1
                threading.Thread(target=self._join, args=[client], daemon=True).start()

    def _join(self, client):
        with client:
            try:
                server = self._dial()
            except OSError:
                client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
                return
            with server:
                self._sockets |= {client, server}
                if not self._refusing:
                    back = threading.Thread(target=self._pump, args=[server, client], daemon=True)
                    back.start()
                    self._pump(client, server)
                    back.join()
                self._sockets -= {client, server}

    def _pump(self, source, sink):
        reader, writer = os.pipe()
        how = socket.SHUT_RDWR
        with suppress(OSError):
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while size := os.splice(source.fileno(), writer, _CHUNK):
                self._flowing.wait()
                while size:
                    size -= os.splice(reader, sink.fileno(), size)
            how = socket.SHUT_WR
        self._flowing.wait()
        with suppress(OSError):
            sink.shutdown(how)
        os.close(reader)
        os.close(writer)
