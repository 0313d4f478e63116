"""A start in a writable project beside the other sandboxes for agents, and as one of them."""

import functools

from measures import startup
from rig import layout
from rig.srt import Srt

TITLE = "Start and end a sandbox that runs `true`, beside srt and codex"
UNIT = "ms"


def contenders(bench):
    ultari = bench.ultari()
    ours = Srt(ultari)
    ours.configure({"allowedDomains": ["example.com"]}, {"allowWrite": ["."]})
    # The executable itself, without the Node script that npm puts in front of it.
    [codex] = layout.CODEX.glob("node_modules/@openai/*/vendor/*/bin/codex")
    commands = {
        "ultari": ([ultari.path, "run", "--", "true"], 30),
        "as srt": ([*ours.argv, "true"], 30),
        "srt": ([*Srt(ultari, real=True).argv, "true"], 1),
        "codex": ([codex, "sandbox", "-c", "sandbox_mode=workspace-write", "--", "true"], 5),
        "bwrap": (startup.bare(ultari), 30),
    }
    return {name: functools.partial(startup.sample, ultari, *how) for name, how in commands.items()}
