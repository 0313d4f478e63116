"""What the floor's tests use inside the sandbox."""

import ctypes
import errno
import socket
import struct

libc = ctypes.CDLL(None, use_errno=True)
libc.syscall.restype = ctypes.c_long


def error(function, *arguments):
    """The name of the errno that the call raises, or None."""
    try:
        function(*arguments)
    except OSError as failure:
        return errno.errorcode[failure.errno].replace("ENOTSUP", "EOPNOTSUPP")
    return None


def checked(result):
    if result == -1:
        raise OSError(ctypes.get_errno(), "failed")
    return result


def syscall(*words):
    words = [ctypes.c_long(word) if isinstance(word, int) else word for word in words]
    return checked(libc.syscall(*words))


def tcp(family=socket.AF_INET):
    return socket.socket(family, socket.SOCK_STREAM)


def udp():
    return socket.socket(socket.AF_INET, socket.SOCK_DGRAM)


def unix(kind=socket.SOCK_STREAM):
    return socket.socket(socket.AF_UNIX, kind)


def listener(made, address, backlog=128):
    made.bind(address)
    if made.type != socket.SOCK_DGRAM:
        made.listen(backlog)
    return made


def echoes(connection, data=b"ping"):
    connection.sendall(data)
    return connection.recv(len(data), socket.MSG_WAITALL) == data


def dns_query(name, kind=1):
    labels = b"".join(bytes([len(label)]) + label for label in name.split(b"."))
    return struct.pack("!6H", 7, 0x100, 1, 0, 0, 0) + labels + struct.pack("!BHH", 0, kind, 1)
