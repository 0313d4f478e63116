"""Large downloads, with HTTP/2 on both sides."""

import traffic

TITLE = "Download over HTTP/2"
UNIT = "CPU s per GB"


def contenders(bench):
    return traffic.http2_samplers(bench, "large", requests=3, streams=1, per=10)
