"""Large downloads that the proxy decrypts, checks and encrypts again."""

import traffic

TITLE = "Download through inspected TLS"
UNIT = "CPU s per GB"


def contenders(bench):
    return traffic.cpu_samplers(bench, traffic.INSPECTING, "large", requests=3, per=10)
