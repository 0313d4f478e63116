"""SIGKILL for each of Ultari's processes in turn, at seeded moments of writes, reloads and
transfers. --kills says how many on bwrap. Slower drivers get a share, but one for each process."""

import json
import os
import random
import signal
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path
from subprocess import DEVNULL

import pytest

from rig.census import Census, await_rest, roles_in_pod
from rig.checkout import make_repository
from rig.gateway import is_alive
from rig.policies import READ_ONLY, policy, rule
from rig.product import TIMEOUT, wait_until

OUTSIDE = ("command", "gateway", "Lua worker", "gateway's keeper", "Lua host")
CONTAINER = ("supervisor", "keeper", "warden", "attendant", "monitor")
POD = ("pod bridge", "keeper", "warden", "monitor")
FENCES = {
    "bwrap": ("supervisor", "keeper", "warden", "bwrap", "monitor"),
    "docker": CONTAINER,
    "podman": CONTAINER,
    "vm": ("supervisor", "keeper", "bridge", "bwrap", "QEMU", "file server"),
    "kubernetes": ("supervisor", "liaison", "outer bridge", *POD),
}
# Others of a driver, whose death the sandbox outlives.
SURVIVED = {"kubernetes": ("pod-attach", "run's supervisor", "run's liaison")}
SHARE_OF_KILLS = {"bwrap": 1, "docker": 0.1, "podman": 0.1, "vm": 0.02, "kubernetes": 0.1}
PODMANS_OWN = ("containers-user-", "podman-run-", "libpod_", "api_load.tar")
HOST = "api.example.com"
SIZE = 1 << 20
GUARD = """return { request = function(ctx)
  if ctx.request.path == "/big" then for _ = 1, 1000000 do end end
  return ctx.request.path ~= "/forbidden"
end }"""
FETCH = f"""
    curl -s -o /dev/null -o /dev/null -o /dev/null http://{HOST}/forbidden \\
        http://other.example.com/forbidden --next -s -d x http://{HOST}/forbidden/post >/dev/null &
    curl -fs https://{HOST}/big; code=$?; wait; exit $code"""


def numbered_policy(number):
    rules = {"api": rule(HOST, **READ_ONLY), "plain": rule(HOST, 80, **READ_ONLY)}
    guard = {"middleware": "ultari/lua", "endpoints": {"include": [HOST]}}
    return policy(**rules, **{f"n{number}": rule(f"n{number}.example.com", 80)}) | {
        "network_middlewares": {"guard": guard | {"config": {"script": GUARD}}}
    }


def content(number):
    return b"%8d" % number * (SIZE // 8)


class Trial:
    """One sandbox, and rounds of commands that each try to store the round's number."""

    FLAGS = ("--detach", "--workdir", ".")

    def __init__(self, ultari):
        ultari.call("gateway", "stop")  # so that the census sees it start
        self.ultari, self.census, self.number = ultari, Census(ultari.driver), 1
        self.stored = dict.fromkeys(("policy", "setting"), 0)
        first = numbered_policy(0)
        ultari.create("sleep", "infinity", policy=first, name="demo", flags=self.FLAGS).ok()
        self.write("fixed", content(0))
        self.find_sandbox()

    def find_sandbox(self):
        self.supervisor = self.ultari.sandbox("demo")["pid"]

    def write(self, name, data):
        (self.ultari.work / name).write_bytes(data)

    def take(self, name):
        """Removes a file of the work directory. Returns what it held, or None."""
        path = self.ultari.work / name
        with suppress(FileNotFoundError):
            data = path.read_bytes()
            path.unlink()
            return data

    def moment(self, span, dice):
        return dice.uniform(0, span)

    def begin(self):
        ultari, number = self.ultari, self.number
        (ultari.home / "sent").write_bytes(content(number))
        (ultari.home / "taken").unlink(missing_ok=True)
        file = ultari.policy_file(numbered_policy(number))
        setting = ("--key", "hold_denials_seconds", "--value", number)
        commands = {
            "fetch": ("sandbox", "exec", "demo", "--", "sh", "-c", FETCH),
            "policy": ("policy", "set", "demo", "--policy", file, "--wait"),
            "setting": ("settings", "set", "demo", *setting),
            "upload": ("sandbox", "upload", "demo", ultari.home / "sent"),
            "download": ("sandbox", "download", "demo", "fixed", ultari.home / "taken"),
            "run": ("run", "--", "true"),
        }
        with open(ultari.folder / "fetched", "wb") as fetched:
            return {
                name: ultari.popen(*words, stdout=fetched if name == "fetch" else DEVNULL)
                for name, words in commands.items()
            }

    def kill(self, role, commands, choose):
        """False if the commands ended before there was such a process."""
        while busy := [command.pid for command in commands.values() if command.poll() is None]:
            victim = self.census.roles(self.supervisor).get(role)
            if role == "command" or victim:
                pid = victim.pid if victim else choose(busy)
                with suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
                    wait_until(lambda pid=pid: not is_alive(pid), "it to die")
                    return True
            time.sleep(0.002)
        return False

    def finish(self, commands):
        """Returns the names of those that succeeded. The rest were killed, or say why not."""
        for name, command in commands.items():
            complaint = command.communicate(timeout=3 * TIMEOUT)[1]
            assert command.returncode in (0, -signal.SIGKILL) or complaint or name == "fetch", name
        return {name for name, command in commands.items() if command.returncode == 0}

    def json(self, *words):
        return json.loads(self.ultari.call(*words).ok())

    def check_changes(self, succeeded):
        rules = self.json("policy", "get", "demo", "--base", "-o", "json")["policy"]
        setting = self.json("settings", "get", "demo", "--json")["settings"]["hold_denials_seconds"]
        now = {
            "policy": next(int(key[1:]) for key in rules["network_policies"] if key[0] == "n"),
            "setting": int(setting["value"]) if setting["scope"] == "sandbox" else 0,
        }
        for name, number in now.items():
            assert number == self.number or (name not in succeeded and number == self.stored[name])
        sent, taken = self.take("sent"), self.ultari.home / "taken"
        if "upload" in succeeded or sent is not None:
            assert sent == content(self.number)
        if "download" in succeeded or taken.exists():
            assert taken.read_bytes() == content(0)
        if "fetch" in succeeded:
            assert (self.ultari.folder / "fetched").read_bytes() == content(0)
        self.stored = now

    def check_traffic(self):
        """The stored policy comes into force, with its middleware, and nothing else does."""
        number = self.stored["policy"]
        hosts = [HOST, *(f"n{each}.example.com" for each in (number, number - 1, number + 1))]
        curl = ["curl", "-s", "-w", "%{http_code} "]
        curl += [word for host in hosts for word in ("-o", "/dev/null", f"http://{host}/")]
        words = ("sandbox", "exec", "demo", "--", *curl)
        wait_until(lambda: self.ultari.call(*words).stdout == "200 200 403 403 ", "the policy")

    def recover(self, role):
        if role == "attendant":  # its container now counts as left over
            self.ultari.call("driver", "list").ok()
        if role in FENCES[self.ultari.driver]:
            self.ultari.await_phase("Error", "demo")
            self.ultari.call("sandbox", "start", "demo").ok()
            self.find_sandbox()
        elif role == "gateway's keeper":
            self.ultari.call("gateway", "stop").ok()

    def round(self, role, delay, choose):
        """Returns whether it killed. Without a role, every command must succeed."""
        commands = self.begin()
        time.sleep(delay)
        killed = bool(role) and self.kill(role, commands, choose)
        succeeded = self.finish(commands)
        assert killed or succeeded == set(commands)
        self.recover(killed and role)
        self.check_changes(succeeded)
        self.check_traffic()
        self.number += 1
        return killed

    def check_end(self):
        self.census.await_rest()
        self.ultari.call("sandbox", "delete", "--all").ok()


class TrialInAPod(Trial):
    """The work directory is the pod's volume, and some processes are the node's."""

    FLAGS = ("--detach",)

    def __init__(self, ultari):
        self.cluster = ultari.cluster
        super().__init__(ultari)
        self.files = self.list_files()

    def find_sandbox(self):
        super().find_sandbox()
        self.pod = self.cluster.pod_of("demo")

    def list_files(self):
        return set(self.ultari.exec("ls", "-A").ok().split())

    def write(self, name, data):
        self.ultari.exec_sh(f"cat >{name}", input=data).ok()

    def take(self, name):
        script = f"if test -e {name}; then echo && cat {name} && rm {name}; fi"
        found = self.ultari.exec_sh(script, text=False).ok()
        return found[1:] if found else None

    def moment(self, span, dice):
        """The run takes seconds, and all else the first tenths."""
        return span * dice.random() ** 4

    def kill(self, role, commands, choose):
        if role not in (*POD, "pod-attach"):
            return super().kill(role, commands, choose)
        victim = roles_in_pod(self.cluster.processes(self.pod)).get(role)
        return bool(victim) and self.cluster.kill(self.pod, victim.pid)

    def check_end(self):
        assert self.list_files() == self.files
        await_rest(lambda: self.cluster.processes(self.pod))
        super().check_end()
        self.cluster.await_none("pods", "networkpolicies", "persistentvolumeclaims")
        self.cluster.await_no_process()
        # That of a pod which may have been on its way when its liaison died is kept for minutes.
        leases = self.ultari.state / "kubernetes/leases"
        wait_until(lambda: not any(leases.glob("*demo*")), "the leases to go")


def listing(*folders):
    found = [path for folder in folders for path in Path(folder).glob("*")]
    return sorted(str(path) for path in found if not path.name.startswith(PODMANS_OWN))


@pytest.mark.slow
@pytest.mark.only_as("user")
@pytest.mark.costly(but_on="bwrap")
@pytest.mark.drivers
def test_kills_open_nothing_lose_nothing_and_leave_nothing(ultari, origin, pytestconfig):
    origin.serve("/big", content(0))
    make_repository(ultari, ultari.work)
    shared = ("/tmp", "/var/tmp", "/dev/shm", ultari.work / ".git")
    mounts, files = Path("/proc/self/mounts").read_text(), listing(*shared)
    own = [path.name for path in ultari.home.iterdir()]
    own += [".local"] if ultari.driver == "podman" else []  # its cache
    trial = TrialInAPod(ultari) if ultari.cluster else Trial(ultari)
    kills, dice = Counter(), random.Random(1)
    started = time.monotonic()
    trial.round(None, 0, None)
    span, misses = (time.monotonic() - started) / 2, 0
    roles = FENCES[ultari.driver] + SURVIVED.get(ultari.driver, ()) + OUTSIDE
    total = max(len(roles), pytestconfig.getoption("--kills") * SHARE_OF_KILLS[ultari.driver])
    while kills.total() < total:
        signal.alarm(10 * TIMEOUT)
        role = roles[kills.total() % len(roles)]
        print(f"round {trial.number}: {role}")
        killed = trial.round(role, trial.moment(span, dice) / 4**misses, dice.choice)
        kills[role] += killed
        misses = 0 if killed else misses + 1
        assert misses < 20, f"there is never a {role}"
        assert not [request for request in origin.seen if "forbidden" in request]

    trial.check_end()
    wait_until(lambda: not listing(ultari.state / "trash"), "the files to be removed")
    if ultari.engine:
        wait_until(lambda: not ultari.engine.containers(), "every container to go")
        ultari.call("driver", "list").ok()
        assert not list(ultari.state.glob("engines/*/ultari-*"))
    ultari.call("gateway", "stop").ok()
    wait_until(lambda: not trial.census.processes(), "every process to end")
    assert (Path("/proc/self/mounts").read_text(), listing(*shared)) == (mounts, files)
    assert set(ultari.host("git", "status", "-s").ok().split()) <= {"??", "fixed"}
    assert {path.name for path in ultari.home.iterdir()} <= {"sent", "taken", *own}
    assert not listing(ultari.state / "sandboxes/demo")
    kept = {path.name for path in ultari.state.glob("sandboxes/run-*/*")}
    assert kept <= {"control.sock", "gateway.log", "sandbox.log", "outcome"}, "past runs' records"
