"""Fixtures of the end-to-end tests. Start the tests with tests/e2e/run.

    from rig.policies import READ_ONLY, allow

    def test_get_is_allowed(ultari, origin):
        policy = allow("api.github.com", **READ_ONLY)
        ultari.run("curl", "-f", "https://api.github.com/zen", policy=policy).ok()
        assert origin.seen == ["GET api.github.com/zen"]
        assert ultari.logs("HTTP:GET [INFO] ALLOWED")
"""

import os
import signal
from contextlib import ExitStack, closing, nullcontext, suppress
from pathlib import Path

import pytest

from rig import drivers, hang, layout
from rig.certificates import Authority
from rig.cluster import Cluster
from rig.inside import Inside
from rig.origin import Origin
from rig.product import TIMEOUT, Ultari
from rig.resolver import Resolver
from rig.tcp import TcpServer


@pytest.fixture
def ultari(tmp_path, driver, cluster):
    """The executable, with its own state, home and work directory; see rig/product.py."""
    with closing(Ultari(tmp_path)) as instance:
        drivers.use(instance, driver, cluster)
        yield instance


@pytest.fixture
def driver():
    """The mark `drivers` gives others."""
    return "bwrap"


@pytest.fixture
def cluster(tmp_path):
    """The test's own namespace, or None outside tests/e2e/kubernetes/run; see rig/cluster.py."""
    with closing(Cluster(tmp_path)) if drivers.ON_A_CLUSTER else nullcontext() as namespace:
        yield namespace


@pytest.fixture
def inside(ultari):
    """inside(policy) starts a sandbox whose connections the test holds; see rig/inside.py."""
    with ExitStack() as boxes:
        yield lambda policy: boxes.enter_context(closing(Inside(ultari, policy)))


@pytest.fixture
def origin(authority, resolver):
    """A web server on ports 80 and 443 of both test hosts; see rig/origin.py."""
    with closing(Origin(authority)) as server:
        for address in (layout.PUBLIC, layout.PRIVATE):
            server.listen(address, 80)
            server.listen(address, 443, tls=True)
        yield server


@pytest.fixture
def tcp_server(resolver):
    """Starts servers: tcp_server(), tcp_server("127.0.0.1"); see rig/tcp.py."""
    with ExitStack() as servers:
        yield lambda *where, **how: servers.enter_context(closing(TcpServer(*where, **how)))


@pytest.fixture
def resolver(name_server):
    """The machine's name server, with no queries recorded yet; see rig/resolver.py."""
    name_server.reset()
    yield name_server
    name_server.reset()


@pytest.fixture
def etc():
    """Rewrites the rig's own files for one test: etc("hosts", text), etc("resolv.conf", text)."""
    with ExitStack() as restore:

        def rewrite(name, text):
            path = layout.PRIVATE_FILES / name
            restore.callback(path.write_text, path.read_text())
            path.write_text(text)

        yield rewrite


@pytest.fixture
def corpus():
    """The folder of public policies, presets and profiles; skips the test if it is absent."""
    if not layout.CORPUS.is_dir():
        pytest.skip("no corpus at ../shared/corpus")
    return layout.CORPUS


@pytest.fixture(scope="session", autouse=True)
def authority():
    """The only root that the machine trusts; see rig/certificates.py."""
    root = Authority()
    (layout.PRIVATE_FILES / layout.CA_BUNDLE.name).write_text(root.pem)
    return root


@pytest.fixture(scope="session", autouse=True)
def name_server():
    return Resolver()


@pytest.fixture(autouse=True)
def watchdog(pytestconfig):
    """Fails a test that hangs, with the place where it hung."""
    signal.signal(signal.SIGALRM, lambda *_: pytest.fail("the test hung"))
    if not pytestconfig.getoption("--sandboxes"):
        signal.alarm(5 * TIMEOUT)  # an emulated machine on a busy host takes minutes
    yield
    signal.alarm(0)


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item, call):
    """Runs before the fixtures end, so what a test was waiting for is still there to look at."""
    report = (yield).get_result()
    signs = (*hang.SIGNS, pytest.fail.Exception)
    if report.failed and call.excinfo and call.excinfo.errisinstance(signs):
        report.sections += hang.explain(getattr(item, "funcargs", {}).get("tmp_path"))
    if report.failed and (cluster := getattr(item, "funcargs", {}).get("cluster")):
        with suppress(OSError):
            report.sections += cluster.explain()


def pytest_addoption(parser):
    parser.addoption("--rig-users", default="", help="set by tests/e2e/run")
    parser.addoption("--rig-part", default="0/1", help="set by tests/e2e/run")
    parser.addoption("--thorough", action="store_true", help="also the costly repeats")
    parser.addoption("--seeds", type=int, default=1, help="how many to generate requests from")
    parser.addoption("--kills", type=int, default=12, help="how many processes to kill")
    parser.addoption("--sandboxes", type=int, help="measure so many in a cluster")
    parser.addoption("--requests", type=int, default=10000, help="how many the soak sends")


def pytest_configure():
    if not Path(__file__).is_relative_to(layout.CHECKOUT) or not layout.SOCKET_FACTORY.exists():
        raise pytest.UsageError("these tests need the rig; start them with tests/e2e/run")


def pytest_generate_tests(metafunc):
    if marker := metafunc.definition.get_closest_marker("drivers"):
        metafunc.parametrize("driver", drivers.parameters(marker.args or drivers.DRIVERS))


def is_costly_repeat(item):
    """A boot for a test that the other drivers run, or as root a slow one that tester runs."""
    if marker := item.get_closest_marker("costly"):
        return drivers.driver_of(item) != marker.kwargs.get("but_on", "")
    if marker := item.get_closest_marker("drivers"):
        if drivers.driver_of(item) == "kubernetes":
            return bool(marker.args)  # about images, of which each takes a pod more
        chosen = marker.args or marker.kwargs.get("always_boot")
        return item.callspec.params["driver"] == "vm" and not chosen
    if os.geteuid() != 0 or "user" not in item.config.getoption("--rig-users"):
        return False
    differs = item.get_closest_marker("only_as") or drivers.is_about_a_driver(item)
    return bool(item.get_closest_marker("slow")) and not differs


def pytest_collection_modifyitems(config, items):
    """A test for the other user is left to that user's run, or skipped if there is none."""
    part, parts = map(int, config.getoption("--rig-part").split("/"))
    if drivers.ON_A_CLUSTER:
        items[:] = [item for item in items if drivers.is_for_a_cluster(item)]
    else:
        files = sorted({item.path for item in items})[part::parts]
        items[:] = [item for item in items if item.path in files]
    if not config.getoption("--thorough"):
        items[:] = [item for item in items if not is_costly_repeat(item)]
    drivers.skip_what_needs_the_hosts_files(items)
    drivers.skip_what_needs_a_static_executable(items)
    if drivers.ON_A_CLUSTER:  # shared out evenly, by what is left to do
        items.sort(key=lambda item: any(map(item.get_closest_marker, ("skip", "alone"))))
        items[:] = items[part::parts]
    me = "root" if os.geteuid() == 0 else "user"
    for item in list(items):
        marker = item.get_closest_marker("only_as")
        if not marker or marker.args[0] == me:
            continue
        if marker.args[0] in config.getoption("--rig-users").split(","):
            items.remove(item)
        else:
            item.add_marker(pytest.mark.skip(f"runs only as {marker.args[0]}"))
