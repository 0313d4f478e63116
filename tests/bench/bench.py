"""What measures work with: the origin, fresh ultari instances, and clients behind each proxy."""

import functools
import json
import subprocess
import tempfile
import time
from contextlib import ExitStack, closing
from pathlib import Path

import processes
import servers
from rig import drivers, keys, layout, policies
from rig.certificates import Authority
from rig.product import Ultari
from rig.resolver import Resolver

CLIENT = ["/usr/bin/python3", "-c", (Path(__file__).parent / "client.py").read_text()]
# Runs h2load with each line of its input as arguments, and gives each report as one line.
H2LOAD = ["/bin/sh", "-c", "while read -r job; do h2load $job | tr '\\n' ' '; echo; done"]
PIPES = {"stdin": subprocess.PIPE, "stderr": None}


class Bench:
    def __init__(self):
        self._running = ExitStack()
        self.authority = Authority()
        Resolver().ttl = 300
        # The machine's own roots stay in, since their number costs time.
        with (layout.PRIVATE_FILES / layout.CA_BUNDLE.name).open("a") as bundle:
            bundle.write(self.authority.pem)

    def close(self):
        """Stops what one measure started. The origin stays for the next."""
        self._running.close()

    @functools.cached_property
    def origin(self):
        return servers.Nginx(_new_folder(), self.authority)

    def ultari(self):
        return self._running.enter_context(closing(Ultari(_new_folder())))

    def proxy_samplers(self, file, *, inspect, connections, requests, per):
        """{proxy: sampler} of the CPU seconds spent on fetching file, divided by `per`."""
        starts = {"ultari": self._behind_ultari, "squid": self._behind_squid}
        return self._samplers(starts, file, inspect, connections, requests, per)

    def key_samplers(self, file, *, connections, requests, per):
        """The same, for ultari with a provider attached and without."""
        starts = {"ultari": self._with_provider, "no key": self._behind_ultari}
        return self._samplers(starts, file, True, connections, requests, per)

    def _samplers(self, starts, file, inspect, connections, requests, per):
        job = self.origin.files[file] | {"connections": connections, "requests": requests}
        samplers = {}
        for name, start in starts.items():
            before = processes.running()
            client = start(inspect)
            _fetch(client, job | {"connections": 1, "requests": 1}, inspect)
            proxy = processes.running() - before - processes.with_command(CLIENT)
            samplers[name] = functools.partial(_cpu, proxy, per, _fetch, client, job, inspect)
        return samplers

    def download_timer(self, driver):
        """A sampler of the seconds that a GB takes over inspected TLS."""
        job = self.origin.files["large"] | {"connections": 1, "requests": 5}
        client = self._behind_ultari(True, driver)
        _fetch(client, job | {"requests": 1}, True)

        def sample():
            start = time.perf_counter()
            _fetch(client, job, True)
            return (time.perf_counter() - start) / 0.5

        return sample

    def http2_samplers(self, file, *, requests, streams, per):
        """The same over HTTP/2, with this many streams at once on one connection."""
        samplers = {}
        for name, start in {"ultari": self._h2_ultari, "haproxy": self._h2_haproxy}.items():
            served, before = self.origin.files[file], processes.running()
            load = functools.partial(_load, *start(), served, streams)
            load(streams)
            proxy = processes.running() - before - processes.with_command(H2LOAD)
            samplers[name] = functools.partial(_cpu, proxy, per, load, requests)
        return samplers

    def _h2_ultari(self):
        policy = policies.allow(servers.HOST, binary="/usr/bin/h2load", **policies.READ_ONLY)
        return self.ultari().start(*H2LOAD, policy=policy, **PIPES), ""

    def _h2_haproxy(self):
        machine = self.ultari()
        options = servers.start_haproxy(machine)
        return machine.spawn(*H2LOAD, **PIPES), options

    def idle_sandboxes(self, count):
        """Starts them, and returns the gateway's processes and theirs, less the workloads."""
        ultari, workload = self.ultari(), ["sleep", "9999"]
        before = processes.running()
        ultari.call("gateway", "start").ok()
        gateway = processes.running() - before
        for _ in range(count):
            ultari.create(*workload).ok()
        time.sleep(1)  # lets the first log lines be written
        return gateway, processes.running() - before - gateway - processes.with_command(workload)

    def _behind_ultari(self, inspect, driver="bwrap"):
        endpoint = policies.READ_ONLY if inspect else {"tls": "skip"}
        policy = policies.allow(servers.HOST, binary=policies.PYTHON, **endpoint)
        ultari = self.ultari()
        drivers.use(ultari, driver)
        return ultari.start(*CLIENT, policy=policy, **PIPES)

    def _with_provider(self, _inspect):
        ultari = self.ultari()
        keys.provide(ultari, endpoint=policies.READ_ONLY)
        return ultari.start(*CLIENT, flags=keys.ATTACHED, **PIPES)

    def _behind_squid(self, inspect):
        machine = self.ultari()
        settings = servers.start_squid(machine, inspect)
        return machine.spawn(*CLIENT, env=machine.environment | settings, **PIPES)


def _new_folder():
    return Path(tempfile.mkdtemp(dir=layout.SCRATCH))


def _fetch(client, job, inspect):
    print(json.dumps(job), file=client.stdin, flush=True)
    issuer = client.stdout.readline()
    if not issuer:
        raise RuntimeError(f"the client failed to fetch {job['path']}")
    if inspect == (Authority.DEFAULT_NAME in issuer):
        raise RuntimeError(f"asked for inspect={inspect}, but the certificate is from {issuer}")


def _load(client, options, file, streams, requests):
    job = f"{options} -n {requests} -m {streams} https://{file['host']}{file['path']}"
    print(job, file=client.stdin, flush=True)
    report = client.stdout.readline()
    expected = ("protocol: h2", f" {requests} 2xx", f"({requests * file['size']}) data")
    if not all(part in report for part in expected):
        raise RuntimeError(f"h2load did not get what it asked for: {report}")


def _cpu(proxy, per, work, *arguments):
    before = processes.cpu_seconds(proxy)
    work(*arguments)
    return (processes.cpu_seconds(proxy) - before) / per
