"""What one of twenty idle sandboxes holds."""

import processes

TITLE = "Memory of an idle sandbox"
UNIT = "MiB"

COUNT = 20


def contenders(bench):
    _, sandboxes = bench.idle_sandboxes(COUNT)
    return {"ultari": lambda: processes.resident_bytes(sandboxes) / COUNT / 2**20}
