"""From starting `rule approve` until the retry has the origin's answer."""

import approvals

TITLE = "From an approval to a working retry"
UNIT = "ms"


def contenders(bench):
    return {"ultari": approvals.sampler(bench, "retry")}
