"""Puts a client behind each proxy, and samples what the proxy spends on the client's traffic."""

import functools
import json
import subprocess
import time
from pathlib import Path

import processes
import servers
from rig import drivers, keys, layout, policies
from rig.certificates import Authority
from rig.srt import Srt

CLIENT = ["/usr/bin/python3", "-c", (Path(__file__).parent / "client.py").read_text()]
# Runs h2load with each line of its input as arguments, and gives each report as one line.
_H2LOAD = """h2load -H "authorization: Bearer $KEY" $job | tr '\\n' ' '; echo"""
H2LOAD = ["/bin/sh", "-c", f"while read -r job; do {_H2LOAD}; done"]
PIPES = {"stdin": subprocess.PIPE, "stderr": None}
KEY = {"KEY": keys.KEY}

INSPECTING = ("ultari", "no key", "haproxy", "squid", "srt", "mitmproxy")
# These do a part of each job, or they would take most of the benchmark's time.
SHARES = {"srt": 1 / 4, "mitmproxy": 1 / 10}


class Fetcher:
    """CLIENT behind the proxy of this name. `proxy` is the ids of that proxy's processes."""

    def __init__(self, bench, name, *, inspect=True, driver="bwrap"):
        self._files, self._inspect = bench.origin.files, inspect
        machine = bench.ultari()
        drivers.use(machine, driver)
        before = processes.running()
        self._client = _STARTS[name](machine, inspect)
        self.fetch("small")
        self.proxy = processes.running() - before - processes.with_command(CLIENT)

    def fetch(self, file, *, connections=1, requests=1, hold=False):
        job = self._files[file] | {"connections": connections, "requests": requests, "hold": hold}
        print(json.dumps(job), file=self._client.stdin, flush=True)
        issuer = self._client.stdout.readline()
        if not issuer:
            raise RuntimeError(f"the client failed to fetch {job['path']}")
        if self._inspect == (Authority.DEFAULT_NAME in issuer):
            raise RuntimeError(f"inspect is {self._inspect}, but the certificate is from {issuer}")


def cpu_samplers(bench, names, file, *, per, inspect=True, **count):
    """{name: sampler} of CPU seconds for every `per` of count: connections=N or requests=N."""
    ((what, number),) = count.items()
    samplers = {}
    for name in names:
        fetcher = Fetcher(bench, name, inspect=inspect)
        share = max(1, round(number * SHARES.get(name, 1)))
        work = functools.partial(fetcher.fetch, file, **{what: share})
        samplers[name] = functools.partial(cpu, fetcher.proxy, share / per, work)
    return samplers


def download_timer(bench, driver):
    """A sampler of the seconds that a GB takes over inspected TLS."""
    fetcher = Fetcher(bench, "no key", driver=driver)

    def sample():
        start = time.perf_counter()
        fetcher.fetch("large", requests=3)
        return (time.perf_counter() - start) / 0.3

    return sample


def http2_samplers(bench, file, *, requests, streams, per, starts=None):
    """The CPU seconds for every `per` requests, of which `streams` share one connection at once."""
    samplers = {}
    for name, start in (starts or {"ultari": h2load_in_ultari, "haproxy": _h2load_haproxy}).items():
        served, before = bench.origin.files[file], processes.running()
        load = functools.partial(_load, *start(bench.ultari()), served, streams)
        load(streams)
        proxy = processes.running() - before - processes.with_command(H2LOAD)
        work = functools.partial(load, requests)
        samplers[name] = functools.partial(cpu, proxy, requests / per, work)
    return samplers


def cpu(proxy, units, work):
    before = processes.cpu_seconds(proxy)
    work()
    return (processes.cpu_seconds(proxy) - before) / units


def h2load_in_ultari(ultari, policy=None):
    profile = keys.profile(endpoint=policies.READ_ONLY) | {"binaries": ["/usr/bin/h2load"]}
    keys.provide(ultari, document=profile)
    return ultari.start(*H2LOAD, policy=policy, flags=keys.ATTACHED, **PIPES), ""


def _h2load_haproxy(machine):
    servers.start_haproxy(machine, "h2")
    client = machine.spawn(*H2LOAD, env=machine.environment | KEY, **PIPES)
    return client, "--connect-to={}:{}".format(*servers.HAPROXY_ADDRESS)


def _load(client, options, file, streams, requests):
    job = f"{options} -n {requests} -m {streams} https://{file['host']}{file['path']}"
    print(job, file=client.stdin, flush=True)
    report = client.stdout.readline()
    expected = ("protocol: h2", f" {requests} 2xx", f"({requests * file['size']}) data")
    if not all(part in report for part in expected):
        raise RuntimeError(f"h2load did not get what it asked for: {report}")


def _in_ultari(ultari, inspect):
    if not inspect:
        return _in_ultari_with_no_provider(ultari, inspect)
    keys.provide(ultari, endpoint=policies.READ_ONLY)
    return ultari.start(*CLIENT, flags=keys.ATTACHED, **PIPES)


def _in_ultari_with_no_provider(ultari, inspect):
    endpoint = policies.READ_ONLY if inspect else {"tls": "skip"}
    policy = policies.allow(servers.HOST, binary=policies.PYTHON, **endpoint)
    return ultari.start("env", f"KEY={keys.KEY}", *CLIENT, policy=policy, **PIPES)


def _in_srt(machine, inspect):
    srt = Srt(machine, real=True)
    network, sections = {"allowedDomains": [servers.HOST]}, {}
    if inspect:
        network |= {"tlsTerminate": {}, "allowRead": [servers.HOST]}
        sections["credentials"] = {"envVars": [{"name": "KEY", "mode": "mask"}]}
    srt.configure(network, **sections)
    environment = machine.environment | KEY | {"NODE_EXTRA_CA_CERTS": str(layout.CA_BUNDLE)}
    return srt.start("--", *CLIENT, env=environment, **PIPES)


def _behind(start_proxy, machine, inspect):
    settings = start_proxy(machine, inspect)
    return machine.spawn(*CLIENT, env=machine.environment | KEY | settings, **PIPES)


_STARTS = {
    "ultari": _in_ultari,
    "no key": _in_ultari_with_no_provider,
    "srt": _in_srt,
    "squid": functools.partial(_behind, servers.start_squid),
    "haproxy": functools.partial(_behind, lambda on, _: servers.start_haproxy(on, "http/1.1")),
    "mitmproxy": functools.partial(_behind, lambda on, _: servers.start_mitmproxy(on)),
}
