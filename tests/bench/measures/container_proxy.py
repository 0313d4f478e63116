"""The wall time of inspected downloads from a container, beside the same under bwrap."""

import traffic

TITLE = "Download over inspected TLS, on Docker"
UNIT = "s per GB"


def contenders(bench):
    drivers = {"ultari": "docker", "bwrap": "bwrap"}
    return {name: traffic.download_timer(bench, driver) for name, driver in drivers.items()}
