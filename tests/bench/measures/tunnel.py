"""Large downloads through a tunnel that the proxy does not look into."""

import traffic

TITLE = "Download through a raw tunnel"
UNIT = "CPU s per GB"


def contenders(bench):
    names = ("ultari", "squid", "srt")
    return traffic.cpu_samplers(bench, names, "large", inspect=False, requests=4, per=10)
