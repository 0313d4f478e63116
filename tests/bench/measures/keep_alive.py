"""Small inspected requests, one after another on one connection."""

TITLE = "Keep-alive requests"
UNIT = "CPU s per 1,000"


def contenders(bench):
    return bench.proxy_samplers("small", inspect=True, connections=1, requests=4000, per=4)
