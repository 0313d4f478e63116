"""The system calls that the rig needs and Python 3.11 lacks."""

import ctypes
import os
import signal
import struct
from pathlib import Path

CLONE_NEWNS = 0x00020000
CLONE_NEWCGROUP = 0x02000000
CLONE_NEWUTS = 0x04000000
CLONE_NEWIPC = 0x08000000
CLONE_NEWUSER = 0x10000000
CLONE_NEWPID = 0x20000000
CLONE_NEWNET = 0x40000000
MS_BIND = 0x1000
MS_REC = 0x4000
MS_SHARED = 0x100000
MS_PRIVATE = 0x40000

_AT_FDCWD = -100
_MOUNT_ATTR_RDONLY = 1
_PR_SET_PDEATHSIG = 1
_SYS_MOUNT_SETATTR = 442

_libc = ctypes.CDLL(None, use_errno=True)


def _check(result, what):
    if result < 0:
        error = ctypes.get_errno()
        raise OSError(error, f"{what}: {os.strerror(error)}")


def unshare(flags):
    _check(_libc.unshare(flags), "unshare")


def setns(fd):
    _check(_libc.setns(fd, 0), "setns")


def mount(source, target, kind="", flags=0, options=""):
    source, kind, options = map(os.fsencode, (source, kind, options))
    result = _libc.mount(source, os.fsencode(target), kind, ctypes.c_ulong(flags), options)
    _check(result, f"mount on {target}")


def make_read_only(target):
    attributes = struct.pack("4Q", _MOUNT_ATTR_RDONLY, 0, 0, 0)
    size = ctypes.c_size_t(len(attributes))
    result = _libc.syscall(_SYS_MOUNT_SETATTR, _AT_FDCWD, os.fsencode(target), 0, attributes, size)
    _check(result, f"make {target} read-only")


def die_with_parent():
    _check(_libc.prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL)), "prctl")


def enter_user_namespace(uid, gid):
    """Makes a user namespace in which the caller's own ids appear as uid and gid."""
    outer_uid, outer_gid = os.geteuid(), os.getegid()
    unshare(CLONE_NEWUSER)
    Path("/proc/self/setgroups").write_text("deny")
    Path("/proc/self/uid_map").write_text(f"{uid} {outer_uid} 1")
    Path("/proc/self/gid_map").write_text(f"{gid} {outer_gid} 1")
