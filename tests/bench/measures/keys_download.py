"""Large downloads that are searched for a key, beside the same without one."""

TITLE = "Download with a key attached"
UNIT = "CPU s per GB"


def contenders(bench):
    return bench.key_samplers("large", connections=1, requests=5, per=0.5)
