"""A shell in a tmux server of the test's own, to see a screen as a person does."""

import time

from rig.hang import Hung
from rig.product import wait_until

PROMPT = "host$"


class Tmux:
    def __init__(self, ultari, width=80, height=24):
        self.ultari = ultari
        shell = f"PS1='{PROMPT} ' PATH={ultari.path.parent}:$PATH exec bash --norc"
        self.call("-f", "/dev/null", "new-session", "-d", "-x", width, "-y", height, shell)
        self.expect(PROMPT)

    def close(self):
        self.call("kill-server")

    def call(self, *arguments):
        return self.ultari.host("tmux", "-S", "tmux.sock", *arguments, cwd=self.ultari.home).ok()

    def ask(self, variables):
        return self.call("display-message", "-p", variables).strip()

    def screen(self, *flags):
        return self.call("capture-pane", "-p", *flags)

    def expect(self, *texts, without=None):
        """Waits for a screen that has all the texts, and returns it."""
        screen = ""

        def shows():
            nonlocal screen
            screen = self.screen()
            return all(t in screen for t in texts) and not (without and without in screen)

        try:
            wait_until(shows)
        except AssertionError:
            raise Hung(f"expected {texts} without {without!r} in\n{screen}") from None
        return screen

    def keys(self, *keys):
        """Sends them all at once."""
        self.call("send-keys", *keys)

    def press(self, key, pause=0.25):
        """Sends one, after the pause of a person who reads."""
        time.sleep(pause)
        self.keys(key)

    def paste(self, text, *flags):
        self.call("set-buffer", text, ";", "paste-buffer", *flags)

    def resize(self, width, height):
        self.call("resize-window", "-x", width, "-y", height)
