"""The cheapest requests that there are, so that deciding them counts for as much as it can."""

import functools

import servers
import traffic
from rig import policies

TITLE = "Requests under 10,000 rules"
UNIT = "CPU s per 1,000"

BINARY = "/usr/bin/h2load"


def contenders(bench):
    starts = {
        name: functools.partial(traffic.h2load_in_ultari, policy=policy(count))
        for name, count in {"ultari": 10000, "10 rules": 10}.items()
    }
    load = {"requests": 10000, "streams": 32}
    return traffic.http2_samplers(bench, "small", **load, per=1000, starts=starts)


def policy(count):
    """Half the rules name other hosts, and half name other paths of the origin."""
    rule = functools.partial(policies.rule, binary=BINARY, protocol="rest")
    paths = [{"allow": {"method": "GET", "path": f"/v{n}/*/items/**"}} for n in range(count // 2)]
    hosts = {f"r{n}": rule(f"*.h{n}.example.com", access="read-only") for n in range(count // 2)}
    return policies.policy(origin=rule(servers.HOST, rules=paths), **hosts)
