"""Runs in a sandbox for rig/inside.py: evaluates each expression that the test sends.

They talk over a Unix socket, so a connection made in here can be handed to the test.
"""

import json
import socket
import sys

test = socket.socket(socket.AF_UNIX)
test.connect(sys.argv[1])
names = {"load": __import__}
for line in test.makefile():
    value, fds = None, []
    try:
        value = eval(json.loads(line), names)
        answer = {"value": value}
    except OSError as error:
        answer = {"error": [error.errno, error.strerror]}
    if isinstance(value, socket.socket):
        answer, fds = {}, [value.fileno()]
    socket.send_fds(test, [json.dumps(answer).encode() + b"\n"], fds)
    if fds:
        value.close()
