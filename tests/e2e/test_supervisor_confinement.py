"""What must still work under the supervisor's own Landlock rules and system-call filter."""

from rig import layout
from rig.policies import allow
from rig.resolver import Resolver


def test_a_link_local_name_server_is_asked(ultari, origin, etc):
    address = f"{layout.OWN_LINK_LOCAL}%near"
    router = Resolver(address)
    etc("resolv.conf", f"nameserver {address}\n")
    ultari.run("curl", "-fsS", "https://api.github.com/zen", policy=allow("api.github.com")).ok()
    assert "api.github.com" in router.queries
