"""Small requests, one after another on one HTTP/2 connection."""

TITLE = "HTTP/2 requests, one at a time"
UNIT = "CPU s per 1,000"


def contenders(bench):
    return bench.http2_samplers("small", requests=1000, streams=1, per=1)
