"""Debian's dockerd and Podman on the rig. Each starts when it is first needed, and ends with it."""

import functools
import json
import socket
import subprocess
import threading
from pathlib import Path

from rig import images, layout, linux
from rig.product import wait_until

BIN = layout.ENGINES / "usr/bin"
PATH = f"{BIN}:{layout.ENGINES}/usr/sbin:{layout.ENVIRONMENT['PATH']}"
ROOTFUL = layout.PRIVATE_FILES / "docker"
STARTER = layout.PRIVATE_FILES / "start-dockerd"
# One of the system folders in which Ultari looks for programs, and one that the rig can write.
PODMAN_LINK = Path("/run/current-system/sw/bin/podman")


def prepare_machine(group):
    """For the rig's first process, which stays root; gives a thread to start after it has forked.

    `group` may use the rootful dockerd.
    """
    changes = layout.PRIVATE_FILES / "var-lib"
    for name in ("upper", "work"):
        (changes / name).mkdir(parents=True)
    layers = f"lowerdir=/var/lib,upperdir={changes}/upper,workdir={changes}/work"
    linux.mount("overlay", "/var/lib", "overlay", options=layers)
    PODMAN_LINK.parent.mkdir(parents=True)
    PODMAN_LINK.symlink_to(BIN / "podman")
    starter = socket.create_server(str(STARTER), family=socket.AF_UNIX)
    STARTER.chmod(0o666)

    def start_when_asked():
        starter.accept()
        ROOTFUL.mkdir()
        # containerd makes a folder in /opt, whatever it is told.
        script = 'mount -t tmpfs tmpfs /opt && exec "$@"'
        launcher = ["unshare", "--mount", "--propagation=slave", "sh", "-c", script, "sh"]
        _start(ROOTFUL, [*launcher, *_dockerd(ROOTFUL, group=str(group))], {})

    return threading.Thread(target=start_when_asked, daemon=True)


def _dockerd(folder, **more):
    settings = {"bridge": "none", "iptables": False, "ip-forward": False, "ip-masq": False}
    settings |= {"data-root": f"{folder}/data", "exec-root": f"{folder}/exec"}
    settings |= {"pidfile": f"{folder}/pid", "hosts": [f"unix://{folder}/socket"]}
    settings |= {"deprecated-key-path": f"{folder}/key.json", "userland-proxy": False} | more
    (folder / "daemon.json").write_text(json.dumps(settings))
    return ["dockerd", f"--config-file={folder}/daemon.json"]


def _start(folder, command, environment):
    environment = layout.ENVIRONMENT | {"PATH": PATH} | environment
    with (folder / "log").open("w") as log:
        subprocess.Popen(command, env=environment, stdout=log, stderr=log, cwd=folder)


def _await_socket(folder):
    def answers():
        ping = ["curl", "-sfm5", "--unix-socket", folder / "socket", "http://engine/_ping"]
        return subprocess.run(ping, capture_output=True).returncode == 0

    try:
        wait_until(answers, "the engine")
    except AssertionError as error:
        raise AssertionError((folder / "log").read_text()[-3000:]) from error
    return f"unix://{folder}/socket"


def _own_folder(name):
    folder = layout.SCRATCH / name
    (folder / "run").mkdir(parents=True, mode=0o700)
    return folder


class Engine:
    """`driver` is Ultari's name for it; with `environment`, its client and Ultari find it."""

    def __init__(self, driver, environment):
        self.driver, self.environment = driver, environment

    def client(self, *arguments, **options):
        """Runs the engine's own command, and returns what it printed."""
        command = [BIN / self.driver, *arguments]
        environment = layout.ENVIRONMENT | self.environment
        result = subprocess.run(command, env=environment, capture_output=True, **options)
        assert result.returncode == 0, result.stderr.decode()
        return result.stdout.decode()

    def containers(self):
        return self.client("ps", "-a", "--filter=label=ultari", "--format={{.Names}}").split()

    def load(self, image):
        """Takes an Image of rig/images.py, and returns its name."""
        name = f"localhost/app:{image.id[7:19]}"
        self.client("load", input=images.tar(image.saved(name)))
        return name


@functools.cache
def docker():
    with socket.socket(socket.AF_UNIX) as starter:
        starter.connect(str(STARTER))
    return Engine("docker", {"DOCKER_HOST": _await_socket(ROOTFUL)})


@functools.cache
def rootless_docker():
    folder = _own_folder("rootless-docker")
    script = 'rm -rf /run/docker /run/containerd && exec "$@"'
    launcher = ["rootlesskit", "--copy-up=/run", "--propagation=rslave", "sh", "-c", script, "sh"]
    environment = {"XDG_RUNTIME_DIR": f"{folder}/run"}
    _start(folder, [*launcher, *_dockerd(folder, group="0")], environment)
    return Engine("docker", {"DOCKER_HOST": _await_socket(folder)})


@functools.cache
def podman():
    """Rootless unless root runs the tests. No service runs: Ultari starts one."""
    folder = _own_folder("podman")
    (folder / "storage.conf").write_text(
        f'[storage]\ndriver="overlay"\ngraphroot="{folder}/data"\nrunroot="{folder}/run/storage"\n'
        f'rootless_storage_path="{folder}/data"\n'
    )
    (folder / "containers.conf").write_text(
        f'[engine]\nruntime="runc"\nconmon_path=["{BIN}/conmon"]\ncgroup_manager="cgroupfs"\n'
        f'events_logger="none"\n[engine.runtimes]\nrunc=["{layout.ENGINES}/usr/sbin/runc"]\n'
        f'[network]\nnetwork_config_dir="{folder}/networks"\n'
    )
    accept_unsigned_images(layout.SCRATCH)
    environment = {"CONTAINERS_STORAGE_CONF": f"{folder}/storage.conf"}
    environment |= {"CONTAINERS_CONF": f"{folder}/containers.conf"}
    return Engine("podman", environment | {"XDG_RUNTIME_DIR": f"{folder}/run"})


def accept_unsigned_images(home):
    """What the package's file in /etc would tell Podman."""
    trust = home / ".config/containers/policy.json"
    trust.parent.mkdir(parents=True, exist_ok=True)
    trust.write_text('{"default": [{"type": "insecureAcceptAnything"}]}')


def allow_plain_http(home, registry):
    """For Podman; Docker allows it on loopback."""
    text = f'[[registry]]\nlocation="{registry}"\ninsecure=true\n'
    (home / ".config/containers/registries.conf").write_text(text)


def obstacle():
    """Why no engine can run here, or None."""
    if not layout.ENGINES.exists():
        return "Docker and Podman are not part of a quick run"
    return None if STARTER.exists() else "only root can start Docker and Podman; use sudo"
