"""Drives a link named srt, or Anthropic's own, with settings given as dictionaries."""

import json

from rig import layout


def settings(network=None, filesystem=None, **rest):
    """A whole settings file: the required lists are empty unless given."""
    return {
        "network": {"allowedDomains": [], "deniedDomains": []} | (network or {}),
        "filesystem": {"denyRead": [], "allowWrite": [], "denyWrite": []} | (filesystem or {}),
    } | rest


class Srt:
    """Runs in the home and work directory of `machine`, an Ultari; `real` picks npm's."""

    def __init__(self, machine, real=False):
        self.machine = machine
        if real:
            self.argv = [layout.SRT / "bin/node", layout.SRT / "bin/srt"]
        else:
            self.argv = [machine.folder / "srt"]
            self.argv[0].symlink_to(machine.path)

    def configure(self, *arguments, **sections):
        text = json.dumps(settings(*arguments, **sections), indent=1)
        (self.machine.home / ".srt-settings.json").write_text(text)

    def start(self, *arguments, **options):
        return self.machine.spawn(*self.argv, *arguments, **options)

    def call(self, *arguments, **options):
        return self.machine.host(*self.argv, *arguments, **options)

    def attempts(self, *lines, **options):
        """Runs each line of shell in one sandbox, and returns those that succeeded."""
        script = "\n".join(f"({line}) >&2 && echo {n}" for n, line in enumerate(lines))
        return [lines[int(n)] for n in self.call("-c", f"{script}\ntrue", **options).ok().split()]

    def check(self, works=(), fails=(), **options):
        assert self.attempts(*works, *fails, **options) == list(works)


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
