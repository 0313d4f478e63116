"""From starting `policy replay` to its exit, on a log of 10,000 paths asked 100 times each."""

import json
import subprocess

from measures.startup import milliseconds
from rig.policies import CURL, allow

TITLE = "Replay a log of 1,000,000 requests"
UNIT = "ms"

LINE = ("[1700000000.000] [sandbox] [OCSF ] [ocsf] HTTP:GET [INFO] ALLOWED GET "
        "https://api.example.com/pkg/{}/json [policy:api engine:l7] call=inspect,,{},\n")


def contenders(bench):
    ultari = bench.ultari()
    policy = allow("api.example.com", access="read-only")
    ultari.run("true", policy=policy).ok()
    (ultari.work / "policy.json").write_text(json.dumps(policy))
    lines = "".join(LINE.format(n, CURL) for n in range(10_000))
    (ultari.state / "sandboxes" / ultari.name / "sandbox.log.1").write_text(lines * 100)
    argv = [ultari.path, "policy", "replay", ultari.name, "--policy", "policy.json"]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    return {"ultari": lambda: milliseconds(ultari, argv, **quiet)}
