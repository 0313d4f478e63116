"""The executable's size without its symbols and debugging information."""

TITLE = "Size of the executable"
UNIT = "MB"
ROUNDS = 1


def contenders(bench):
    ultari = bench.ultari()
    stripped = ultari.work / "ultari"
    ultari.host("strip", "-o", stripped, ultari.path).ok()
    return {"ultari": lambda: stripped.stat().st_size / 1e6}
