"""Builds the rig's view of the file system, in a fresh mount namespace."""

import os
import shutil
from pathlib import Path

from rig import layout, linux

CHECKOUT = Path(__file__).resolve().parents[3]

# Not 1000, so that a mix-up with the workload's default id shows.
USER_ID = 4242
USER_NAME = "tester"


def executable():
    return Path(os.environ.get("ULTARI", CHECKOUT / "build/ultari"))


def build(owner, folders):
    """Hides the machine's homes, sockets and name service. `owner` may write the rest.

    folders maps a path in the rig to the machine's folder that appears there, read-only.
    """
    linux.mount("", "/", flags=linux.MS_REC | linux.MS_PRIVATE)
    linux.mount("proc", "/proc", "proc")

    # Opened first, because the mounts below may cover them.
    shared = {layout.CHECKOUT: CHECKOUT, layout.CORPUS: CHECKOUT.parent / "shared/corpus"}
    shared |= folders
    handles = {to: os.open(path, os.O_PATH) for to, path in shared.items() if path.exists()}
    binary = executable().open("rb")
    tally = os.open(os.environ["ULTARI_TALLY"], os.O_PATH) if "ULTARI_TALLY" in os.environ else None

    for folder in ("/home", "/run"):
        linux.mount("tmpfs", folder, "tmpfs", options="mode=755")
    for folder in ("/tmp", "/var/tmp", "/dev/shm"):
        linux.mount("tmpfs", folder, "tmpfs", options="mode=1777")
    for target, handle in handles.items():
        target.mkdir(parents=True)
        linux.mount(f"/proc/self/fd/{handle}", target, flags=linux.MS_BIND | linux.MS_REC)
        linux.make_read_only(target)
        os.close(handle)
    if tally:
        layout.TALLY.touch()
        linux.mount(f"/proc/self/fd/{tally}", layout.TALLY, flags=linux.MS_BIND)
        os.close(tally)

    # A copy, so that a rebuild does not change a run in progress.
    layout.ULTARI.parent.mkdir(parents=True)
    with binary, layout.ULTARI.open("wb") as copy:
        shutil.copyfileobj(binary, copy)
    layout.ULTARI.chmod(0o755)

    layout.SCRATCH.mkdir()
    os.chown(layout.SCRATCH, owner, owner)
    layout.SMALL_DISK.mkdir()
    linux.mount("tmpfs", layout.SMALL_DISK, "tmpfs", options="size=4m,mode=755")
    os.chown(layout.SMALL_DISK, owner, owner)
    _replace_system_files(owner)

    # As on a systemd host, where a careless mount would leak out of its namespace.
    linux.mount("", "/", flags=linux.MS_REC | linux.MS_SHARED)


def _replace_system_files(owner):
    account = f"{USER_NAME}:x:{USER_ID}:{USER_ID}::{layout.SCRATCH}:/bin/sh\n"
    _replace("/etc/passwd", account + Path("/etc/passwd").read_text(), 0)
    _replace("/etc/group", f"{USER_NAME}:x:{USER_ID}:\n" + Path("/etc/group").read_text(), 0)
    for ranges in ("/etc/subuid", "/etc/subgid"):
        if os.path.exists(ranges):
            _replace(ranges, f"{USER_NAME}:100000:65536\n", 0)
    _replace("/etc/nsswitch.conf", "passwd: files\ngroup: files\nhosts: files dns\n", 0)
    _replace("/etc/hosts", "127.0.0.1 localhost\n::1 localhost\n", owner)
    _replace("/etc/resolv.conf", f"nameserver {layout.PUBLIC}\n", owner)
    _replace(layout.CA_BUNDLE, layout.CA_BUNDLE.read_text(), owner)
    if layout.SSH_DROP_IN.parent.is_dir():
        linux.mount("tmpfs", layout.SSH_DROP_IN.parent, "tmpfs", options="mode=755")
        layout.SSH_DROP_IN.write_text("Host forge\n  HostName git.example.com\n")
        layout.SSH_DROP_IN.chmod(0o644)


def _replace(path, text, owner):
    target = Path(path).resolve()
    if target.is_relative_to("/run"):  # where resolv.conf often points
        target.parent.mkdir(parents=True, exist_ok=True)
        target.touch()
    ours = layout.PRIVATE_FILES / Path(path).name
    ours.write_text(text)
    os.chown(ours, owner, owner)
    linux.mount(ours, target, flags=linux.MS_BIND)
