"""What a client waits for when nothing is warm: its CA bundle, our TLS library, both handshakes."""

import statistics

import servers
import traffic
from rig import keys, policies

TITLE = "The first request of a new sandbox, as curl times it"
UNIT = "ms"

RUNS_PER_SAMPLE = 5
REPORT = "%{http_code} %{size_download} %{time_total}"
CURL = f'curl -so /dev/null -w "{REPORT}" -H "Authorization: Bearer $KEY" https://$0/small'
COMMAND = ["/bin/sh", "-c", CURL, servers.HOST]


def contenders(bench):
    size, ultari = bench.origin.files["small"]["size"], bench.ultari()
    keys.provide(ultari, endpoint=policies.READ_ONLY)
    outside = ultari.environment | traffic.KEY
    return {
        "ultari": lambda: _sample(size, ultari.run, flags=keys.ATTACHED),
        "no sandbox": lambda: _sample(size, ultari.host, env=outside),
    }


def _sample(size, run, **options):
    reports = [run(*COMMAND, **options).ok().split() for _ in range(RUNS_PER_SAMPLE)]
    if any(report[:2] != ["200", str(size)] for report in reports):
        raise RuntimeError(f"curl did not get what it asked for: {reports}")
    return statistics.median(float(report[2]) * 1000 for report in reports)
