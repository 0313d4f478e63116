"""Policies, logs and trees of any size, for the measures of growth."""

from rig.policies import CURL, policy

_REQUEST = (
    "[{time}.000] [sandbox] [OCSF ] [ocsf] HTTP:GET [INFO] {verdict} GET "
    "https://{host}{path} [policy:r{rule} engine:l7] call=inspect,,{binary},\n"
)


def host(n):
    """Five rules share a host."""
    return f"api.s{n // 5}.example.com"


def mixed_rule(n, ending="*"):
    """Most have paths. A tenth have a wildcard host, and a tenth are not inspected."""
    allows = [{"allow": {"method": m, "path": f"/v1/r{n}/{ending}"}} for m in ("GET", "POST")]
    endpoint = {"host": host(n), "port": 443, "protocol": "rest", "rules": allows}
    if n % 10 == 3:
        endpoint["host"] = f"*.cdn{n}.example.com"
    elif n % 10 == 7:
        endpoint = {"host": f"db{n}.example.com", "port": 8443}
    return {"endpoints": [endpoint], "binaries": [{"path": CURL}, {"path": f"/opt/t{n % 20}/**"}]}


def mixed_policy(count, ending="*"):
    return policy(**{f"r{n}": mixed_rule(n, ending) for n in range(count)})


def request_log(count, rules):
    """Requests under mixed_policy(rules), each made 100 times. One in a hundred was denied."""
    lines = []
    for n in range(count // 100):
        rule = n * 5 % rules
        verdict, version = ("DENIED", "v2") if n % 100 == 99 else ("ALLOWED", "v1")
        fields = {"host": host(rule), "path": f"/{version}/r{rule}/item{n}", "rule": rule}
        lines.append(_REQUEST.format(time=1700000000, verdict=verdict, binary=CURL, **fields))
    return "".join(lines) * 100


def tree(meter, folder, count, ending="c"):
    """Files of 20 lines, ten to a folder."""
    for n in range(count):
        text = "".join(f"line {line} of file {n}\n" for line in range(20))
        meter.save(f"{folder}/d{n // 100}/e{n // 10}/f{n}.{ending}", text)
