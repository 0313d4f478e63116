"""Small requests, one after another on one HTTP/2 connection."""

import traffic

TITLE = "HTTP/2 requests, one at a time"
UNIT = "CPU s per 1,000"


def contenders(bench):
    return traffic.http2_samplers(bench, "small", requests=2000, streams=1, per=1000)
