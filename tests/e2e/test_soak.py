"""Memory and descriptors stay flat under requests and reloads. --requests says how many."""

import re
import signal

import pytest

from rig import keys, layout
from rig.census import Census
from rig.daemons import await_port
from rig.policies import ANY_BINARY, READ_ONLY, policy, program, rule
from rig.product import TIMEOUT, wait_until
from rig.sanitized import memory_bound

HOST = "api.lan"
BATCH = 2000
SLACK = memory_bound(1 << 20)
NGINX = """
daemon off; master_process off; pid nginx.pid; error_log stderr;
events {{}}
http {{
    client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .;
    scgi_temp_path .; uwsgi_temp_path .; access_log off; keepalive_requests 1000000;
    server {{
        listen {address}:8080; listen {address}:8443 ssl http2;
        ssl_certificate {pem}; ssl_certificate_key {pem};
        return 200 "ok";
    }}
}}"""
# One batch: HTTP/1 and HTTP/2 with a key, a connection for each request, and denials.
LOAD = f"""
    h2load -n 900 -c 3 --h1 -H "X-Key: $KEY" https://{HOST}:8443/a
    h2load -n 900 -c 2 -m 8 -H "X-Key: $KEY" https://{HOST}:8443/b
    h2load -n 100 -c 100 --h1 http://{HOST}:8080/c
    h2load -n 100 -c 4 --h1 -H ':method: POST' http://{HOST}:8080/d"""


def revision(number):
    rules = {"plain": rule(HOST, 8080, ANY_BINARY, **READ_ONLY)}
    return policy(**rules, **{f"n{number}": rule(f"n{number}.example.com")})


@pytest.mark.slow
@pytest.mark.only_as("user")
def test_requests_and_reloads_leak_nothing(ultari, authority, resolver, pytestconfig):
    def soak(batches):
        """The server ends with them, and so do the connections to it."""
        nginx = ultari.spawn(program("nginx"), "-e", "stderr", "-p", ultari.folder, "-c", settings)
        await_port(8080, layout.OWN_PRIVATE)
        for number in batches:
            signal.alarm(2 * TIMEOUT)
            load = ultari.popen(*ultari.exec_arguments("sh", "-c", LOAD))
            file = ultari.policy_file(revision(number + 1))
            ultari.call("policy", "set", ultari.name, "--policy", file, "--wait").ok()
            output = load.communicate()[0]
            counts = re.findall(r"status codes: (\d+) 2xx, 0 3xx, (\d+) 4xx", output)
            assert counts == [("900", "0"), ("900", "0"), ("100", "0"), ("0", "100")], output
        nginx.kill()
        nginx.wait()
        census.await_rest()

    def usage():
        return {role: (each.descriptors, each.memory) for role, each in census.roles(pid).items()}

    def is_flat():
        now = usage()
        return all(now[r][0] <= before[r][0] and now[r][1] <= before[r][1] + SLACK for r in before)

    census, settings = Census(), ultari.folder / "nginx.conf"
    settings.write_text(NGINX.format(address=layout.OWN_PRIVATE, pem=authority.issue(HOST)))
    resolver.set(HOST, layout.OWN_PRIVATE)
    profile = keys.profile(endpoint={"host": HOST, "port": 8443})
    keys.provide(ultari, document=profile | {"binaries": [program("h2load")]})
    ultari.create("sleep", "infinity", policy=revision(0), flags=("--detach", *keys.ATTACHED)).ok()
    pid, total = ultari.sandbox()["pid"], pytestconfig.getoption("--requests") // BATCH
    warm = max(2, total // 5)
    soak(range(warm))
    before = usage()
    soak(range(warm, total))
    print(f"descriptors and bytes after {warm * BATCH} requests: {before}")
    print(f"after {total * BATCH}: {usage()}")
    wait_until(is_flat, "memory and descriptors to return to what they were")
