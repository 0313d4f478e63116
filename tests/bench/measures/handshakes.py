"""A new connection and a full TLS handshake for each small inspected request."""

import traffic

TITLE = "New TLS connections"
UNIT = "CPU s per 1,000"


def contenders(bench):
    names = ("ultari", "haproxy", "squid", "srt", "mitmproxy")
    return traffic.cpu_samplers(bench, names, "small", connections=150, per=1000)
