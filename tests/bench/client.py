"""The load: fetches through $HTTPS_PROXY, one request at a time, and checks every response.

Takes one JSON job a line on stdin and answers each with the certificate's issuer.
"""

import http.client
import json
import os
import ssl
import sys
import urllib.parse
import zlib

PROXY = urllib.parse.urlsplit(os.environ["HTTPS_PROXY"])
CONTEXT = ssl.create_default_context()
HEADERS = {"Authorization": "Bearer " + os.environ.get("KEY", "x" * 90)}
BUFFER = memoryview(bytearray(1 << 18))


def fetch(connection, job):
    connection.request("GET", job["path"], headers=HEADERS)
    response = connection.getresponse()
    size = checksum = 0
    while count := response.readinto(BUFFER):
        size += count
        checksum = zlib.crc32(BUFFER[:count], checksum)
    if (response.status, size, checksum) != (200, job["size"], job["crc32"]):
        sys.exit(f"wrong response: status {response.status}, {size} bytes, CRC {checksum}")


def run(job):
    for _ in range(job["connections"]):
        connection = http.client.HTTPSConnection(PROXY.hostname, PROXY.port, context=CONTEXT)
        connection.auto_open = False  # a dropped keep-alive connection is an error
        connection.set_tunnel(job["host"], 443)
        connection.connect()
        issuer = connection.sock.getpeercert()["issuer"]
        for _ in range(job["requests"]):
            fetch(connection, job)
        connection.close()
    return issuer


for line in sys.stdin:
    print(run(json.loads(line)), flush=True)
