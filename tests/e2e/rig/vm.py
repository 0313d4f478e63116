"""The VM driver on the rig, with the kernel that `./build.sh kernel` fetches."""

import pytest

from rig import layout


def kernel():
    """Skips the test if there is none, as with --quick."""
    for image in layout.KERNEL.glob("boot/vmlinuz-*"):
        return image
    pytest.skip("no guest kernel; see ./build.sh kernel")


def set_kernel(ultari, image=None):
    value = ["--key", "vm_kernel", "--value", image or kernel()]
    return ultari.call("settings", "set", "--global", "--yes", *value)
