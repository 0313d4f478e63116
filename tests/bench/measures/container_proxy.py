"""The wall time of inspected downloads from a container, beside the same under bwrap."""

TITLE = "Download over inspected TLS, on Docker"
UNIT = "s per GB"


def contenders(bench):
    return {"ultari": bench.download_timer("docker"), "bwrap": bench.download_timer("bwrap")}
