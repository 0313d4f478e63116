"""Inspected connections that have each carried a request and then stay open."""

import functools

import processes
import traffic

TITLE = "Memory of an idle TLS connection, of 10,000"
UNIT = "KiB"
ROUNDS = 1

# squid's memory grows in step with their number, and its handshakes are slow.
COUNTS = {"ultari": 10000, "squid": 1000}


def contenders(bench):
    return {
        name: functools.partial(_sample, traffic.Fetcher(bench, name), count)
        for name, count in COUNTS.items()
    }


def _sample(fetcher, count):
    before = processes.resident_bytes(fetcher.proxy)
    fetcher.fetch("small", connections=count, hold=True)
    grown = processes.resident_bytes(fetcher.proxy) - before
    fetcher.fetch("small")
    return grown / count / 1024
