"""Small requests that each get a key and have their answer searched, beside the same without."""

TITLE = "Keep-alive requests with a key attached"
UNIT = "CPU s per 1,000"


def contenders(bench):
    return bench.key_samplers("small", connections=1, requests=1000, per=1)
