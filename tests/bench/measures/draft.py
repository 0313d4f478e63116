"""From the start of a denied connect() until `rule watch` has printed its draft."""

import approvals

TITLE = "From a denial to its visible draft"
UNIT = "ms"


def contenders(bench):
    return {"ultari": approvals.sampler(bench, "draft")}
