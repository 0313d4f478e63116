"""Small requests, 32 at once on one HTTP/2 connection."""

TITLE = "HTTP/2 requests, 32 at once"
UNIT = "CPU s per 1,000"


def contenders(bench):
    return bench.http2_samplers("small", requests=20000, streams=32, per=20)
