"""Runs one command as one user on a rig of its own.

The rig has its own pid namespace, so all it started ends with the command, or with us.
"""

import os
import signal
import subprocess
import sys
import traceback
from dataclasses import dataclass
from pathlib import Path

from rig import cgroups, engines, layout, linux, mounts, network

USERS = ("user", "root")


@dataclass
class Lane:
    pid: int
    output: int  # a pipe carrying the command's stdout and stderr
    groups: dict

    def show_output(self):
        """Copies the output to ours as it comes, and returns it all."""
        output = b""
        while chunk := os.read(self.output, 65536):
            output += chunk
            sys.stdout.buffer.write(chunk)
            sys.stdout.flush()
        return output.decode(errors="replace")

    def wait(self):
        status = _wait_for(self.pid)
        cgroups.remove(self.groups)
        return status

    def finish(self):
        """Shows the output and waits. If we are interrupted, the rig ends and leaves no group."""
        for number in signal.SIGINT, signal.SIGTERM, signal.SIGHUP:
            signal.signal(number, lambda *_: os.kill(self.pid, signal.SIGKILL))
        self.show_output()
        return self.wait()


def require_namespaces():
    """Exits if there is nothing to test; starts again through sudo if namespaces need it."""
    if not mounts.executable().exists():
        sys.exit(f"{mounts.executable()} does not exist; run ./build.sh first")
    probe = ["unshare", "--map-root-user", "--net", "true"]
    if os.geteuid() != 0 and subprocess.run(probe, capture_output=True).returncode != 0:
        print("This user may not make namespaces; trying sudo.", flush=True)
        kept = [f"{key}={os.environ[key]}" for key in os.environ.keys() & {"ULTARI_TALLY"}]
        os.execvp("sudo", ["sudo", f"ULTARI={mounts.executable()}", *kept, *sys.orig_argv])


def install(*script):
    """Runs one of the scripts that fill the build cache, and returns the folder that it made."""
    result = subprocess.run(script, cwd=mounts.CHECKOUT, stdout=subprocess.PIPE, text=True)
    if result.returncode != 0:
        sys.exit(1)
    return Path(result.stdout.strip())


def engines_folder():
    return {layout.ENGINES: install("tests/e2e/engines/install")}


def kernel_folder():
    return {layout.KERNEL: install("./build.sh", "kernel").parents[1]}


def start(user, command, cwd, environment=None, folders=None):
    """Starts command as "root" or "user", in cwd as the rig sees it. For folders, see mounts.py."""
    sys.stdout.flush()
    reader, writer = os.pipe()
    environment = layout.ENVIRONMENT | (environment or {})
    environment["CI"] = os.environ.get("CI", "")
    started_by_root = os.geteuid() == 0
    with_engines = started_by_root and layout.ENGINES in (folders or {})
    groups = cgroups.create() if with_engines else {}

    def become_user():
        if not started_by_root:
            linux.enter_user_namespace(mounts.USER_ID, mounts.USER_ID)
        elif user == "user":
            os.setgroups([])
            os.setgid(mounts.USER_ID)
            os.setuid(mounts.USER_ID)

    def execute():
        become_user()
        for number in signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP}:
            signal.signal(number, signal.SIG_DFL)
        os.chdir(cwd)
        os.execve(command[0], command, environment)

    def be_init():
        owner = mounts.USER_ID if started_by_root and user == "user" else 0
        mounts.build(owner, folders or {})
        cgroups.enter(groups)
        starter = engines.prepare_machine(owner) if with_engines else None
        far = network.build()
        factory = network.open_socket_factory()
        child = _fork(execute)
        if starter:
            starter.start()
        network.serve_sockets(factory, far)
        return _wait_for(child, reap=-1)

    def enter_namespaces():
        _detach(writer)
        if not started_by_root:
            linux.enter_user_namespace(0, 0)
        linux.unshare(linux.CLONE_NEWNS | linux.CLONE_NEWPID | linux.CLONE_NEWIPC)
        return _wait_for(_fork(be_init))

    pid = _fork(enter_namespaces)
    os.close(writer)
    return Lane(pid, reader, groups)


def _detach(output):
    """Leaves the caller's terminal, so that a test behaves the same with or without one."""
    os.setsid()
    os.umask(0o022)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(output, 1)
    os.dup2(output, 2)


def _fork(body):
    """Runs body in a child that dies with us and exits with what body returns."""
    if pid := os.fork():
        return pid
    status = 1
    try:
        linux.die_with_parent()
        status = body()
    except Exception:
        traceback.print_exc()
    finally:
        os._exit(status)


def _wait_for(pid, reap=None):
    """Returns pid's exit code. With reap=-1, collects orphans meanwhile."""
    while True:
        ended, status = os.waitpid(reap or pid, 0)
        if ended == pid:
            code = os.waitstatus_to_exitcode(status)
            return code if code >= 0 else 128 - code
