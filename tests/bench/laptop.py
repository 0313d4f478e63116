"""A developer's machine: a home with toolchains and credentials, and a large checkout."""

import itertools
import os
import tempfile
from pathlib import Path

TOOLCHAINS = """.cargo/bin .pyenv/shims .pyenv/bin .nvm/versions/node/v22/bin .local/bin
    go/bin""".split()
FOLDERS = """.rustup .nvm/versions/node/v22/lib .local/lib .local/share .cache .gnupg
    .mozilla/firefox""".split()
FILES = """.bashrc .profile .netrc .npmrc .ssh/id_ed25519 .ssh/known_hosts .aws/credentials
    .kube/config .docker/config.json .config/gh/hosts.yml .cargo/credentials.toml""".split()
PATH_ENTRIES = 30

FOLDERS_BY_LEVEL, FILES_EACH = (20, 25, 40), 15
COMMIT = "git init -q && git add . && git -c gc.auto=0 commit -qm all"


def furnish(machine):
    for folder in TOOLCHAINS + FOLDERS:
        (machine.home / folder).mkdir(parents=True, exist_ok=True)
    for file in FILES:
        (machine.home / file).parent.mkdir(parents=True, exist_ok=True)
        (machine.home / file).touch()
    (machine.home / ".gitconfig").write_text("[user]\nname = A\nemail = a@example.com\n")
    path = [str(machine.home / folder) for folder in TOOLCHAINS]
    path += machine.environment["PATH"].split(":")
    path += [f"/opt/tool-{number}/bin" for number in range(PATH_ENTRIES - len(path))]
    # On a tmpfs, unlike a disk, any new file counts as the workload's, and so would a new log.
    machine.state = Path(tempfile.mkdtemp(dir="/var/tmp"))
    machine.environment |= {"PATH": ":".join(path), "ULTARI_HOME": str(machine.state)}


def check_out(machine):
    """Commits 300,000 files in the work directory."""
    for numbers in itertools.product(*map(range, FOLDERS_BY_LEVEL)):
        folder = machine.work.joinpath(*map(str, numbers))
        folder.mkdir(parents=True)
        for name in range(FILES_EACH):
            os.mknod(f"{folder}/{name}", 0o644)
    machine.host("sh", "-c", COMMIT, timeout=600).ok()
