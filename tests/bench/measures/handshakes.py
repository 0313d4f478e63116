"""A new connection and a full TLS handshake for each small inspected request."""

TITLE = "New TLS connections"
UNIT = "CPU s per 1,000"


def contenders(bench):
    return bench.proxy_samplers("small", inspect=True, connections=200, requests=1, per=0.2)
