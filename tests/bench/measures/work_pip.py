"""pip with no cache, from an index over TLS that Ultari inspects."""

import packages
import work

TITLE = "`pip install` of 40 packages"
UNIT = "ms"

INSTALL = "/usr/bin/python3 -m pip install -q --no-cache-dir --disable-pip-version-check"


def contenders(bench):
    packages.publish_for_pip(bench.origin.folder)
    return work.contenders(
        bench.ultari(),
        f"{INSTALL} --target site -i {packages.URL}/simple/ {' '.join(packages.NAMES)}",
        before="rm -rf site",
        check=f"[ $(find site -name '*.py' | wc -l) = {packages.MODULE_COUNT} ]",
    )
