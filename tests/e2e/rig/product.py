"""Drives the real executable, with state, home and work directory of its own."""

import itertools
import json
import re
import subprocess
import textwrap
import time
from contextlib import suppress
from pathlib import Path

from rig import hang, layout, sanitized

TIMEOUT = 60  # seconds; reached only when something hangs

_PAUSE = 0.1 if layout.CLUSTER.exists() else 0.01  # a cluster is costly to ask
_LOG_FRAME = re.compile(r"\[\d+\.\d{3}\] \[[a-z ]{7}\] \[[A-Z ]{5}\] \[[^]]*\] ")
_NOTICE = re.compile(
    r"^ultari: (the virtual machine is emulated in software|the pod is (starting|waiting)"
    r"|the kubernetes driver does not share this folder).*\n",
    re.MULTILINE,
)


class Result(subprocess.CompletedProcess):
    def ok(self):
        """Returns stdout, or fails the test if the command failed."""
        assert self.returncode == 0, f"exit {self.returncode}\n{self.stdout}\n{self.stderr}"
        return self.stdout


def without_notice(stderr):
    """Leaves out what a driver says of a start that goes well, however slowly."""
    return _NOTICE.sub("", stderr)


def wait_until(condition, what="the condition", pause=_PAUSE):
    """Returns condition()'s first true value."""
    deadline = time.monotonic() + TIMEOUT
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise hang.Hung(f"gave up waiting for {what}")
        time.sleep(pause)
    return value


class Ultari:
    """`path` is the executable; `state`, `home` and `work` are $ULTARI_HOME, $HOME and the
    current directory; `environment` is what commands start with; `name`, the last sandbox's.

    Keywords that a method does not name go to subprocess.Popen. Streams are text
    pipes, except that stdin is empty unless asked for.
    """

    def __init__(self, folder):
        self.path = layout.ULTARI
        self.folder = folder
        self.state, self.home, self.work = (folder / name for name in ("state", "home", "work"))
        self.home.mkdir()
        self.work.mkdir()
        self.environment = layout.ENVIRONMENT | {
            "HOME": str(self.home),
            "ULTARI_HOME": str(self.state),
        }
        self.name = None
        self.driver, self.engine, self.cluster = "bwrap", None, None  # see rig/drivers.py
        self._numbers = itertools.count(1)
        self._processes = []

    def close(self):
        """Stops everything that this instance started."""
        for process in self._processes:
            process.kill()
            with suppress(BrokenPipeError), process:
                pass
        if any(self.state.glob("sandboxes/*/files")):
            self.call("sandbox", "delete", "--all")
        if (self.state / "gateway.sock").is_socket():
            self.call("gateway", "stop")

    # Any program, outside the fence.

    def spawn(self, *argv, **options):
        defaults = {"cwd": self.work, "env": self.environment, "text": True}
        defaults |= {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE}
        defaults |= {"stderr": subprocess.PIPE}
        argv = [str(word) if isinstance(word, int) else word for word in argv]
        self._processes.append(subprocess.Popen(argv, **defaults | options))
        return self._processes[-1]

    def host(self, *argv, **options):
        return _complete(self.spawn, argv, **options)

    # Any ultari command.

    def popen(self, *arguments, **options):
        return self.spawn(self.path, *arguments, **options)

    def call(self, *arguments, **options):
        return _complete(self.popen, arguments, **options)

    def configure(self, **settings):
        for key, value in settings.items():
            self.call("settings", "set", "--global", "--yes", "--key", key, "--value", value).ok()

    # `ultari run`.

    def run_arguments(self, *command, policy=None, name=None, env=None, flags=()):
        """policy is a dict, text or a Path; env, a dict for --env; name=False omits --name."""
        self.name = f"box-{next(self._numbers)}" if name is None else name
        arguments = ["run", *flags]
        if self.name:
            arguments += ["--name", self.name]
        if policy is not None:
            arguments += ["--policy", self.policy_file(policy)]
        for key, value in (env or {}).items():
            arguments += ["--env", f"{key}={value}"]
        return [*arguments, "--", *command] if command else arguments

    def start(self, *command, policy=None, name=None, env=None, flags=(), **options):
        """Starts command in a sandbox and returns the Popen of `ultari run`."""
        arguments = self.run_arguments(*command, policy=policy, name=name, env=env, flags=flags)
        return self.popen(*arguments, **options)

    def run(self, *command, **options):
        """Like start(), but waits and returns a Result. Also takes input and timeout."""
        return _complete(self.start, command, **options)

    def sh(self, script, *arguments, **options):
        return self.run("/bin/sh", "-c", textwrap.dedent(script), "sh", *arguments, **options)

    def python(self, code, *arguments, **options):
        return self.run("/usr/bin/python3", "-c", textwrap.dedent(code), *arguments, **options)

    # Sandboxes that last.

    def create(self, *command, policy=None, name=None, env=None, flags=("--detach",), **options):
        """Like run(), but with `sandbox create`; by default it returns once that is Ready."""
        arguments = self.run_arguments(*command, policy=policy, name=name, env=env, flags=flags)
        return self.call("sandbox", "create", *arguments[1:], **options)

    def exec_arguments(self, *command, flags=()):
        return ["sandbox", "exec", *flags, self.name, "--", *command]

    def exec(self, *command, flags=(), **options):
        """Runs a command in the last sandbox."""
        return self.call(*self.exec_arguments(*command, flags=flags), **options)

    def exec_sh(self, script, **options):
        return self.exec("sh", "-c", textwrap.dedent(script), **options)

    def sandbox(self, name=None):
        """What `sandbox get` knows of the last sandbox."""
        return json.loads(self.call("sandbox", "get", name or self.name, "-o", "json").ok())

    def await_phase(self, phase, name=None):
        wait_until(lambda: self.sandbox(name)["phase"] == phase, f"the phase {phase}")
        return self.sandbox(name)

    def names(self, *flags):
        return self.call("sandbox", "list", "--names", *flags).ok().split()

    def files(self, name=None):
        """The host's side of the last sandbox's private /sandbox."""
        return self.state / "sandboxes" / (name or self.name) / "files"

    def read(self, file):
        """From the last sandbox's /sandbox, whether or not it runs; "" if there is no such file."""
        if self.driver == "kubernetes":
            return self.cluster.read_volume(file)
        path = self.files() / file
        return path.read_text() if path.exists() else ""

    def policy_file(self, policy):
        """Saves a dict or text outside the work directory and returns the path."""
        if not isinstance(policy, dict | str):
            return policy
        path = self.folder / f"policy-{next(self._numbers)}.yaml"
        text = json.dumps(policy, indent=1) if isinstance(policy, dict) else textwrap.dedent(policy)
        path.write_text(text)
        return path

    def logs(self, containing="", name=None):
        """The last sandbox's log messages, without the time, source, level and target."""
        messages = []
        for line in self.call("logs", name or self.name).ok().splitlines():
            frame = _LOG_FRAME.match(line)
            assert frame, f"malformed log line: {line!r}"
            messages.append(line[frame.end() :])
        return [message for message in messages if containing in message]

    def await_logs(self, containing):
        """A running sandbox writes its log a moment after the event."""
        return wait_until(lambda: self.logs(containing), f"a log line with {containing!r}")

    # The processes of ultari itself.

    def process_figures(self, file, field):
        """The number after "field:" in /proc/PID/file, for each process that runs ultari."""
        figures = []
        for folder in Path("/proc").glob("[0-9]*"):
            with suppress(FileNotFoundError, ProcessLookupError):
                if (folder / "cmdline").read_bytes().startswith(bytes(self.path)):
                    figures += re.findall(rf"^{field}:\s*(\d+)", (folder / file).read_text(), re.M)
        return [int(figure) for figure in figures]

    def holders_of(self, text):
        """The processes that run ultari and have the text in their memory. Only root can tell."""
        holders = set()
        for folder in Path("/proc").glob("[0-9]*"):
            with suppress(FileNotFoundError, ProcessLookupError):
                if (folder / "exe").readlink() == self.path:
                    if any(text.encode() in part for part in memory_of(folder.name)):
                        holders.add(int(folder.name))
        return holders

    def peak_memory(self):
        """In bytes, summed over those processes."""
        peaks = self.process_figures("status", "VmHWM")
        assert len(peaks) > 1, "expected at least a client and a supervisor"
        return sum(peaks) * 1024


def memory_of(pid):
    with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        for line in Path(f"/proc/{pid}/maps").read_text().splitlines():
            start, end = (int(word, 16) for word in line.split()[0].split("-"))
            if line.split()[1].startswith("rw") and not sanitized.is_shadow(end - start):
                memory.seek(start)
                yield memory.read(end - start)


def _complete(start, words, input=None, timeout=3 * TIMEOUT, **options):
    """The timeout leaves room to boot an emulated machine on a busy host."""
    if input is not None:
        options = {"stdin": subprocess.PIPE, "text": isinstance(input, str)} | options
    process = start(*words, **options)
    stdout, stderr = process.communicate(input, timeout)
    return Result(process.args, process.returncode, stdout, stderr)
