"""A real pty with a program on it, and a person's view of it."""

import fcntl
import os
import re
import select
import shlex
import termios
import time

from rig.hang import Hung
from rig.product import TIMEOUT


class Terminal:
    def __init__(self, ultari):
        self.ultari = ultari
        self.master, self.slave = os.openpty()
        self.resize(24, 80)
        self.process = None
        self._unseen = b""

    def close(self):
        """Hangs up, as closing the window does."""
        for fd in (self.master, self.slave):
            if fd >= 0:
                os.close(fd)
        self.master = self.slave = -1

    def spawn(self, *argv, **options):
        """Starts a session with this as its controlling terminal."""
        options = dict.fromkeys(("stdin", "stdout", "stderr"), self.slave) | options
        self.process = self.ultari.spawn(
            *argv,
            start_new_session=True,
            preexec_fn=lambda: fcntl.ioctl(self.slave, termios.TIOCSCTTY, 0),
            **options,
        )
        return self.process

    def run(self, *command, **options):
        return self.spawn(self.ultari.path, *self.ultari.run_arguments(*command), **options)

    def shell(self):
        """Starts an interactive bash with the prompt "host> ", where `run` is `ultari run --`."""
        self.ultari.environment |= {"PS1": "host> ", "TERM": "dumb"}
        self.spawn("bash", "--norc", "--noprofile", "-b", "-i")
        self.expect("host> ")
        self.type(f"alias run={shlex.quote(f'{self.ultari.path} run --')}\n")
        self.expect("\nhost> ")

    def type(self, keys):
        os.write(self.master, keys.encode())

    def resize(self, rows, columns):
        termios.tcsetwinsize(self.master, (rows, columns))

    def modes(self):
        return termios.tcgetattr(self.slave)

    def expect(self, pattern):
        """Waits for new output that matches, and returns all up to the end of the match."""
        deadline = time.monotonic() + TIMEOUT
        while not (found := re.search(pattern.encode(), self._unseen)):
            ready = select.select([self.master], [], [], max(0, deadline - time.monotonic()))[0]
            if not ready:
                raise Hung(f"no {pattern!r} in {self._unseen[-2000:]!r}")
            self._unseen += os.read(self.master, 1 << 16)
        seen, self._unseen = self._unseen[: found.end()], self._unseen[found.end() :]
        return seen.decode(errors="replace")
