"""Stages two denials and a proposal, and writes the screen as SVG to the descriptor given."""

import json
import sys
import tempfile
from contextlib import closing
from pathlib import Path

import svg
from rig import layout
from rig.advisor import ADVISOR, LOCAL, configure, proposal
from rig.policies import CURL
from rig.product import Ultari
from rig.tmux import Tmux

COLUMNS, ROWS = 96, 22


def stage(ultari):
    configure(ultari, **{ADVISOR: "true"})
    key = "--credential=GITHUB_TOKEN=made-up-token"
    ultari.call("provider", "create", "--name=my-github", "--type=github", key).ok()
    ultari.create(name="agent", flags=["--detach", "--provider=my-github"]).ok()
    for host in ("pypi.org", "pypi.org", "pypi.org", "docs.example.com"):
        ultari.exec("curl", "-s", f"https://{host}/")
    rules = [{"allow": {"method": "POST", "path": "/repos/acme/app/pulls"}}]
    wish = proposal("api.github.com", "open_pull_request", CURL, protocol="rest", rules=rules)
    wish["intent_summary"] = "The tests pass, and I would like to open the pull request."
    ultari.exec("curl", "-f", "-d", json.dumps(wish), f"{LOCAL}/v1/proposals").ok()
    ultari.create(name="scratch").ok()


def capture(ultari):
    with closing(Tmux(ultari, COLUMNS, ROWS)) as tmux:
        tmux.keys("ultari term --theme dark", "Enter")
        tmux.expect("3 pending", "×3", "FLAGGED")
        tmux.press("r")
        tmux.press("G")
        tmux.expect("The agent says")
        return tmux.screen("-e", "-N")


def main():
    folder = Path(tempfile.mkdtemp(dir=layout.SCRATCH))
    with closing(Ultari(folder)) as ultari, open(int(sys.argv[1]), "w") as picture:
        stage(ultari)
        picture.write(svg.draw(capture(ultari), COLUMNS))


if __name__ == "__main__":
    main()
