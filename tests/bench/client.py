"""The load: fetches through a proxy, one request at a time, and checks every response.

Takes one JSON job a line on stdin and answers each with the certificate's issuer. The proxy is
$HTTPS_PROXY, or $REVERSE_PROXY for one that takes no CONNECT.
"""

import base64
import http.client
import json
import os
import resource
import socket
import ssl
import sys
import urllib.parse
import zlib

REVERSE = os.environ.get("REVERSE_PROXY")
PROXY = urllib.parse.urlsplit(REVERSE or os.environ["HTTPS_PROXY"])
CONTEXT = ssl.create_default_context()
HEADERS = {"Authorization": "Bearer " + os.environ["KEY"]}
BUFFER = memoryview(bytearray(1 << 18))


def proxy_headers():
    if not PROXY.username:
        return {}
    login = urllib.parse.unquote(f"{PROXY.username}:{PROXY.password}")
    return {"Proxy-Authorization": "Basic " + base64.b64encode(login.encode()).decode()}


def connect(host):
    address = (PROXY.hostname, PROXY.port)
    if REVERSE:
        connection = http.client.HTTPSConnection(host, context=CONTEXT)
        transport = socket.create_connection(address)
        transport.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        connection.sock = CONTEXT.wrap_socket(transport, server_hostname=host)
    else:
        connection = http.client.HTTPSConnection(*address, context=CONTEXT)
        connection.set_tunnel(host, 443, proxy_headers())
        connection.connect()
    connection.auto_open = False  # a dropped keep-alive connection is an error
    return connection


def fetch(connection, job):
    connection.request("GET", job["path"], headers=HEADERS)
    response = connection.getresponse()
    size = checksum = 0
    while count := response.readinto(BUFFER):
        size += count
        checksum = zlib.crc32(BUFFER[:count], checksum)
    if (response.status, size, checksum) != (200, job["size"], job["crc32"]):
        sys.exit(f"wrong response: status {response.status}, {size} bytes, CRC {checksum}")


def run(job, held):
    """With "hold" its connections stay open, and the next job shows that each still works."""
    while held:
        fetch(held[-1], job)
        held.pop().close()
    for _ in range(job["connections"]):
        connection = connect(job["host"])
        issuer = connection.sock.getpeercert()["issuer"]
        for _ in range(job["requests"]):
            fetch(connection, job)
        if job.get("hold"):
            held.append(connection)
        else:
            connection.close()
    return issuer


def main():
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    held = []
    for line in sys.stdin:
        print(run(json.loads(line), held), flush=True)


main()
