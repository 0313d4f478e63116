"""A command in a sandbox that is running, beside a start of bare bwrap."""

import functools

from measures import startup

TITLE = "Run `true` in a running sandbox"
UNIT = "ms"


def contenders(bench):
    ultari = bench.ultari()
    ultari.create().ok()
    argv = [ultari.path, "sandbox", "exec", ultari.name, "--", "true"]
    return startup.contenders(bench) | {"ultari": functools.partial(startup.sample, ultari, argv)}
