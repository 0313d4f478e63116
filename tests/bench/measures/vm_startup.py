"""Beside a bare boot: the same QEMU, machine and kernel, with an init that only exits."""

import functools
import os
import shutil
from pathlib import Path
from subprocess import DEVNULL

from measures.startup import milliseconds
from rig import vm

TITLE = "Start and end a virtual machine that runs `true`"
UNIT = "ms"
ROUNDS = 3

QEMU = """qemu-system-x86_64 -nodefaults -no-user-config -no-reboot -display none -nic none
    -serial null -machine q35,sata=off,smbus=off,i8042=off,smm=off -m 4096""".split()


def cpio(files):
    archive = b""
    for name, content in {**files, "TRAILER!!!": b""}.items():
        fields = [0, 0o100755, 0, 0, 1, 0, len(content), 0, 0, 0, 0, len(name) + 1, 0]
        archive += f"070701{''.join(f'{field:08x}' for field in fields)}{name}\0".encode()
        archive += bytes(-len(archive) % 4) + content
        archive += bytes(-len(archive) % 4)
    return archive


def processor(ultari):
    """What the driver chose."""
    if "emulated" in ultari.run("true", flags=("--driver", "vm")).stderr:
        return ["-accel", "tcg", "-cpu", "max"]
    return ["-accel", "kvm", "-cpu", "host", "-smp", min(os.cpu_count(), 16)]


def contenders(bench):
    ultari = bench.ultari()
    vm.set_kernel(ultari).ok()
    initramfs = ultari.folder / "initramfs"
    # ldconfig is static. When init exits the kernel panics, which ends QEMU at once.
    initramfs.write_bytes(cpio({"init": Path(shutil.which("ldconfig")).read_bytes()}))
    append = "console=ttyS0 quiet panic=-1 no_timer_check clearcpuid=cx16 cryptomgr.notests"
    append += " -- --version"
    boot = ["-kernel", vm.kernel(), "-initrd", initramfs, "-append", append]
    commands = {
        "ultari": [ultari.path, "run", "--driver", "vm", "--", "true"],
        "bare boot": [*QEMU, *processor(ultari), *boot],
    }
    return {
        name: functools.partial(milliseconds, ultari, argv, stderr=DEVNULL)
        for name, argv in commands.items()
    }
