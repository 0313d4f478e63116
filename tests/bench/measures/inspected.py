"""Large downloads that the proxy decrypts, checks and encrypts again."""

TITLE = "Download through inspected TLS"
UNIT = "CPU s per GB"


def contenders(bench):
    return bench.proxy_samplers("large", inspect=True, connections=1, requests=5, per=0.5)
