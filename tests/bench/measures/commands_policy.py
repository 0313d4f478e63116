"""The commands that read a policy file, and need no sandbox."""

import inputs
from rig.policies import CURL

TITLE = "Policy files of 500 and 5,000 rules"


def jobs(meter, scale):
    rules = 500 * scale
    narrow = meter.save("narrow.json", inputs.mixed_policy(rules))
    wide = meter.save("wide.json", inputs.mixed_policy(rules, "**"))
    changed = inputs.mixed_policy(rules)
    changed["network_policies"]["r0"] = inputs.mixed_rule(0, "**")
    meter.save("changed.json", changed)
    urls = [f"https://{inputs.host(n)}/v1/r{n}/x" for n in range(0, rules, 5)]
    meter.save("table.json", [{"binary": CURL, "url": url, "expect": "allow"} for url in urls])
    denied = ["--binary", CURL, f"https://{inputs.host(0)}/other"]

    meter.call("policy validate", "policy", "validate", "--policy", narrow)
    meter.call("policy explain", "policy", "explain", "--policy", narrow, *denied, status=1)
    meter.call("policy test, a row per 5 rules", "policy", "test", "table.json", "--policy", narrow)
    meter.call("policy test --suggest", "policy", "test", "--policy", narrow, "--suggest")
    meter.call("policy diff, one rule differs", "policy", "diff", narrow, "changed.json")
    meter.call("policy lint", "policy", "lint", narrow, status=1)
    meter.call("prover check", "prover", "check", narrow, "--boundary", wide, "--timeout", "5m")
    meter.call("run --policy", "run", "--policy", narrow, "--", "true")
    meter.call("run --preset", "run", "--policy", narrow, "--tier", "balanced", "--", "true")
