"""Times the way from a denial to a working retry, through the commands that a person uses."""

import itertools
import json
import statistics
import subprocess
import time

from rig import policies

RUNS_PER_SAMPLE = 20

# For each host that it reads, says when it began to connect, when it was done, and with what.
_CLIENT = """
import socket, sys, time
for host in sys.stdin:
    address = socket.gethostbyname(host.strip())
    began = time.monotonic()
    try:
        with socket.create_connection((address, 443)) as stream:
            stream.sendall(f"GET / HTTP/1.1\\r\\nHost: {host.strip()}:443\\r\\n\\r\\n".encode())
            answer = stream.recv(4096)
    except PermissionError:
        answer = b""
    print(began, time.monotonic(), int(b"nginx" in answer), flush=True)
"""


def sampler(bench, figure):
    """figure is "draft" or "retry"; each sample has a sandbox of its own."""
    assert bench.origin
    ultari, numbers = bench.ultari(), itertools.count()

    def sample():
        client = ultari.start(policies.PYTHON, "-c", _CLIENT, stdin=subprocess.PIPE)
        _call(client, "warm.example.com")
        events = ultari.popen("rule", "watch", ultari.name, "-o", "json").stdout
        while json.loads(events.readline())["event"] != "synced":
            pass
        hosts = [f"h{next(numbers)}.example.com" for _ in range(RUNS_PER_SAMPLE)]
        rounds = [_round(ultari, client, events, host) for host in hosts]
        client.communicate()
        return 1000 * statistics.median(each[figure] for each in rounds)

    return sample


def _call(client, host):
    print(host, file=client.stdin, flush=True)
    return [float(word) for word in client.stdout.readline().split()]


def _round(ultari, client, events, host):
    time.sleep(0.05)  # lets the last round's work end
    denied_at, _, _ = _call(client, host)
    while True:
        event = json.loads(events.readline())
        if event["event"] == "created" and host in event["chunk"]["summary"]:
            break
    seen_at = time.monotonic()
    ultari.call("rule", "approve", ultari.name, "--chunk-id", event["chunk"]["id"]).ok()
    _, answered_at, reached = _call(client, host)
    if not reached:
        raise RuntimeError(f"the retry to {host} did not reach the origin")
    return {"draft": seen_at - denied_at, "retry": answered_at - seen_at}
