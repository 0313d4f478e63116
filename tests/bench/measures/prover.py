"""From starting `prover check` to its exit, where no rule has a twin in the boundary."""

import json
import subprocess

from measures.startup import milliseconds
from rig.policies import CURL

TITLE = "Prove 1,000 rules to be within 1,000 wider ones"
UNIT = "ms"


def policy(ending):
    rules = {}
    for n in range(1000):
        allows = [{"method": m, "path": f"/repos/*/r{n}/{ending}"} for m in ("GET", "POST")]
        endpoint = {"host": f"api{n % 100}.example.com", "port": 443, "protocol": "rest"}
        endpoint |= {"enforcement": "enforce", "rules": [{"allow": a} for a in allows]}
        rules[f"r{n}"] = {"endpoints": [endpoint], "binaries": [{"path": CURL}]}
    return json.dumps({"network_policies": rules})


def contenders(bench):
    ultari = bench.ultari()
    (ultari.work / "candidate.json").write_text(policy("*"))
    (ultari.work / "boundary.json").write_text(policy("**"))
    argv = [ultari.path, "prover", "check", "candidate.json", "--boundary", "boundary.json"]
    return {"ultari": lambda: milliseconds(ultari, argv, stdout=subprocess.DEVNULL)}
