"""Small inspected requests, one after another on one connection."""

import traffic

TITLE = "Keep-alive requests"
UNIT = "CPU s per 1,000"


def contenders(bench):
    return traffic.cpu_samplers(bench, traffic.INSPECTING, "small", requests=2000, per=1000)
