"""The rig itself, without a sandbox: other tests' results mean nothing unless these hold."""

import os
import socket

from rig import hang, layout
from rig.policies import PYTHON, allow


def test_only_the_test_hosts_are_routed(ultari):
    routes = ultari.host("ip", "-4", "route").ok().splitlines()
    assert sorted(route.split()[0] for route in routes) == ["10.77.0.0/24", "192.88.99.0/24"]
    assert "default" not in ultari.host("ip", "-6", "route").ok()


def test_test_hosts_are_another_machine(ultari):
    addresses = ultari.host("ip", "-4", "address").ok()
    assert f"{layout.OWN_PUBLIC}/" in addresses
    assert f"{layout.PUBLIC}/" not in addresses


def test_a_direct_client_trusts_the_origin_and_is_recorded(ultari, origin, resolver):
    reply = ultari.host("curl", "-sS", "-d", "hello", "https://api.github.com/zen?a=1").ok()
    assert reply == "POST api.github.com/zen?a=1"
    assert [(seen.body, seen.address) for seen in origin.requests] == [(b"hello", layout.PUBLIC)]
    assert set(resolver.queries) == {"api.github.com"}


def test_answers_can_change(ultari, resolver):
    assert socket.gethostbyname("nas.lan") == layout.PRIVATE
    resolver.set("nas.lan", layout.PUBLIC)
    assert socket.gethostbyname("nas.lan") == layout.PUBLIC
    resolver.set("nas.lan")
    assert ultari.host("getent", "hosts", "nas.lan").returncode == 2


def test_only_root_has_capabilities(ultari):
    effective = ultari.host("grep", "CapEff", "/proc/self/status").ok().split()[1]
    assert (int(effective, 16) != 0) == (os.geteuid() == 0)


def test_a_hang_is_explained(ultari, inside, origin):
    box = inside(allow("api.example.com", binary=PYTHON))
    with box.stream("api.example.com", 443):
        assert ultari.await_logs("LIFECYCLE:START")
        sections = dict(hang.explain(ultari.folder))
    assert "ultari warden" in sections["processes"]
    assert "-> 443: open" in sections["TCP sockets"]
    assert "LIFECYCLE:START" in sections[f"state/sandboxes/{ultari.name}/sandbox.log"]
