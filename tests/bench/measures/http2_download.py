"""Large downloads, with HTTP/2 on both sides."""

TITLE = "Download over HTTP/2"
UNIT = "CPU s per GB"


def contenders(bench):
    return bench.http2_samplers("large", requests=5, streams=1, per=0.5)
