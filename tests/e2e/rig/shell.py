"""Tries commands in a sandbox."""

import subprocess

from rig.product import without_notice


class Shell:
    """A running sandbox that takes one command at a time."""

    def __init__(self, ultari, **options):
        self.process = ultari.start("sh", stdin=subprocess.PIPE, **options)
        assert self.can("true")

    def can(self, command):
        self.process.stdin.write(f"({command}) >/dev/null 2>&1; echo $?\n")
        self.process.stdin.flush()
        return int(self.process.stdout.readline()) == 0

    def finish(self):
        return without_notice(self.process.communicate()[1])


def which_succeed(ultari, commands, **options):
    script = 'for c; do (eval "$c") 2>/dev/null && echo "$c"; done; true'
    return ultari.sh(script, *commands, **options).ok().splitlines()
