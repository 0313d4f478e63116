"""The commands that move, compare or hide files."""

import inputs
from rig import policies
from rig.srt import Srt

TITLE = "Trees of 1,000 and 10,000 files; 400 and 4,000 denied ones"


def jobs(meter, scale):
    inputs.tree(meter, "src", 1000 * scale)
    transfer(meter)
    review(meter)
    deny(meter, 400 * scale)


def transfer(meter):
    meter.ultari.create(name="box").ok()
    meter.call("sandbox upload", "sandbox", "upload", "box", "src")
    meter.call("sandbox download", "sandbox", "download", "box", "src", "../back")
    meter.ultari.host("tar", "-cf", "../root.tar", "src").ok()
    meter.call("image import", "image", "import", "../root.tar")


def review(meter):
    edit = "find src -name '*[0-4].c' -exec sed -i s/line/row/ {} +"
    meter.ultari.sh(edit, name="edit", flags=["--review"]).ok()
    meter.call("diff, half of them changed", "diff", "edit")
    meter.call("diff --patch", "diff", "edit", "--patch")
    meter.call("apply", "apply", "edit")


def deny(meter, count):
    inputs.tree(meter, "keys", count, "pem")
    for key in ("deny_read", "deny_write"):
        policy = policies.files()
        policy["filesystem_policy"][key] = ["*.pem"]
        file = meter.ultari.policy_file(policy)
        meter.call(f"run, {key} glob", "run", "--policy", file, "--", "true")
    srt = Srt(meter.ultari)
    srt.configure({"allowedDomains": [f"*.d{n}.example.com" for n in range(count)]})
    meter.program("srt, as many domains", *srt.argv, "true")
