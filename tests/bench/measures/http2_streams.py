"""Small requests, 32 at once on one HTTP/2 connection."""

import traffic

TITLE = "HTTP/2 requests, 32 at once"
UNIT = "CPU s per 1,000"


def contenders(bench):
    return traffic.http2_samplers(bench, "small", requests=10000, streams=32, per=1000)
