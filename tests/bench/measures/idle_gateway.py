"""What the gateway of twenty idle sandboxes holds."""

import processes
from measures.idle_memory import COUNT

TITLE = "Memory of an idle gateway"
UNIT = "MiB"


def contenders(bench):
    gateway, _ = bench.idle_sandboxes(COUNT)
    return {"ultari": lambda: processes.resident_bytes(gateway) / 2**20}
