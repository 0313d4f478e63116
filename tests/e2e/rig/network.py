"""Two network namespaces joined by a veth pair, with no route to anywhere else.

Tests and ultari run in the near one. The far one holds the test hosts. A socket
stays in the namespace that made it, so the rig's first process waits over there
and hands out sockets: a test host is then a thread of the test, needing no privilege.
"""

import os
import socket
import subprocess
import threading
from pathlib import Path

from rig import layout, linux


def build():
    """Leaves the caller in the near namespace and returns a descriptor of the far one."""
    far = _new_namespace()
    near = _new_namespace()
    peer = f"peer name far netns /proc/{os.getpid()}/fd/{far}"
    first = [f"link add near type veth {peer}"]
    first += [f"address add {layout.OWN_LINK_LOCAL}/64 dev near nodad"]
    _configure("near", [layout.OWN_PUBLIC, layout.OWN_PRIVATE], *first)
    linux.setns(far)
    _configure("far", [layout.PUBLIC, layout.PRIVATE])
    linux.setns(near)
    os.close(near)
    return far


def _new_namespace():
    linux.unshare(linux.CLONE_NEWNET)
    Path("/proc/sys/net/ipv4/ip_unprivileged_port_start").write_text("0")
    return os.open("/proc/self/ns/net", os.O_RDONLY)


def _configure(link, addresses, *first):
    commands = [*first, *(f"address add {address}/24 dev {link}" for address in addresses)]
    commands += ["link set lo up", f"link set {link} up"]
    script = "\n".join(commands) + "\n"
    subprocess.run(["ip", "-batch", "-"], input=script.encode(), env=layout.ENVIRONMENT, check=True)


def open_socket_factory():
    factory = socket.socket(socket.AF_UNIX)
    factory.bind(str(layout.SOCKET_FACTORY))
    layout.SOCKET_FACTORY.chmod(0o666)
    factory.listen()
    return factory


def serve_sockets(factory, far):
    """Moves the caller to the far namespace and answers bind() from a thread."""

    def serve():
        while True:
            client, _ = factory.accept()
            with client, socket.socket(socket.AF_INET, client.recv(1)[0]) as made:
                socket.send_fds(client, [b"."], [made.fileno()])

    linux.setns(far)
    threading.Thread(target=serve, daemon=True).start()


def _far_socket(kind):
    with socket.socket(socket.AF_UNIX) as factory:
        factory.connect(str(layout.SOCKET_FACTORY))
        factory.send(bytes([kind]))
        _, (fd,), _, _ = socket.recv_fds(factory, 1, 1)
    os.set_inheritable(fd, False)
    return socket.socket(fileno=fd)


def bind(address, port, kind=socket.SOCK_STREAM):
    """A socket bound to a test host's address or to one of ours; listening, if a stream."""
    if address in (layout.PUBLIC, layout.PRIVATE):
        bound = _far_socket(kind)
    else:
        bound = socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET, kind)
    bound.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    bound.bind(socket.getaddrinfo(address, port)[0][4] if "%" in address else (address, port))
    if kind == socket.SOCK_STREAM:
        bound.listen(socket.SOMAXCONN)
    return bound
