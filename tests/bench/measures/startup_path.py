"""What a developer's long PATH adds to the start, with the toolchains that it brings in."""

import functools

from measures.startup import sample

TITLE = "Start and end a sandbox with a PATH of 30 entries"
UNIT = "ms"

ENTRIES = 30
TOOLCHAINS = """.cargo/bin .pyenv/shims .pyenv/bin .nvm/versions/node/v22/bin .local/bin
    go/bin""".split()
BESIDE = ".rustup .nvm/versions/node/v22/lib .local/lib".split()


def contenders(bench):
    plain, laptop = bench.ultari(), bench.ultari()
    for folder in TOOLCHAINS + BESIDE:
        (laptop.home / folder).mkdir(parents=True)
    path = [str(laptop.home / folder) for folder in TOOLCHAINS]
    path += laptop.environment["PATH"].split(":")
    path += [f"/opt/tool-{number}/bin" for number in range(ENTRIES - len(path))]
    laptop.environment["PATH"] = ":".join(path)
    return {
        name: functools.partial(sample, machine, [machine.path, "run", "--", "true"])
        for name, machine in {"ultari": laptop, "short PATH": plain}.items()
    }
