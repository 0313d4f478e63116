"""Large downloads through a tunnel that the proxy does not look into."""

TITLE = "Download through a raw tunnel"
UNIT = "CPU s per GB"


def contenders(bench):
    return bench.proxy_samplers("large", inspect=False, connections=1, requests=5, per=0.5)
