"""npm with an empty cache, from a registry over TLS that Ultari inspects."""

import json

import packages
import work

TITLE = "`npm install` of 40 packages"
UNIT = "ms"

QUIET = "--silent --no-audit --no-fund --no-update-notifier"
INSTALL = f"npm install {QUIET} --cache cache --registry {packages.URL}/npm/"


def contenders(bench):
    ultari = bench.ultari()
    packages.publish_for_npm(bench.origin.folder)
    wanted = {"dependencies": dict.fromkeys(packages.NAMES, "1")}
    (ultari.work / "package.json").write_text(json.dumps(wanted))
    (ultari.home / "origin.pem").write_text(bench.authority.pem)
    return work.contenders(
        ultari,
        INSTALL,
        before="rm -rf node_modules cache package-lock.json",
        check=f"[ $(find node_modules -name '*.js' | wc -l) = {packages.MODULE_COUNT} ]",
        outside={"NODE_EXTRA_CA_CERTS": str(ultari.home / "origin.pem")},
    )
