"""Whatever nginx, Node or Python acts on is exactly what the policy judged.

`--seeds N` runs N seeds in place of one.
"""

import json
import posixpath
import re
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from random import Random
from urllib.parse import parse_qs, unquote, urlsplit

import pytest

from rig import generated, http2, layout, network
from rig.generated import BODY, HOST
from rig.policies import PYTHON, allow, program

REQUESTS = 250
METHODS = ("GET", "HEAD", "POST")
OPEN = {"path": "/open/**", "query": {"role": "user"}}
POLICY = allow(
    HOST,
    binary=PYTHON,
    protocol="rest",
    rules=[{"allow": {"method": method, **OPEN}} for method in METHODS],
    deny_rules=[{"method": "*", "path": "/open/secret/**"}],
)
# Ends a connection once all that came before it has been answered.
LAST = f"GET /closed HTTP/1.1\r\nHost: {HOST}\r\nConnection: close\r\n\r\n".encode()

NGINX = """
daemon off; pid nginx.pid; error_log stderr;
events {}
http {
    client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .;
    scgi_temp_path .; uwsgi_temp_path .;
    log_format reading escape=json '{"method": "$request_method", "host": "$host", '
        '"path": "$uri", "roles": ["$arg_role"]}';
    map $status $acted { 200 1; }
    access_log readings reading if=$acted;
    server {
        listen ADDRESS:443 ssl;
        ssl_certificate PEM;
        ssl_certificate_key PEM;
        return 200;
    }
}
"""


def pytest_generate_tests(metafunc):
    metafunc.parametrize("seed", range(metafunc.config.getoption("--seeds")))


@contextmanager
def serve(ultari, command, variable, form, **options):
    """Starts a server that adopts the listener. Yields what ends it and gives its readings."""
    with network.bind(layout.PUBLIC, 443) as listener:
        listener.setblocking(False)
        environment = ultari.environment | {variable: form.format(listener.fileno())}
        options |= {"env": environment, "pass_fds": [listener.fileno()], "stderr": None}
        server = ultari.spawn(*command, **options)

    def readings(encoding):
        server.terminate()
        server.wait()
        lines = (ultari.folder / "readings").read_text(encoding).split("\n")
        return list(map(json.loads, lines[:-1]))

    try:
        yield readings
    finally:
        server.terminate()  # nginx's worker would outlive a kill
        server.wait()


@pytest.fixture
def nginx(ultari, authority, resolver):
    settings = NGINX.replace("ADDRESS", layout.PUBLIC).replace("PEM", str(authority.issue(HOST)))
    (ultari.folder / "nginx.conf").write_text(settings)
    command = [program("nginx"), "-e", "stderr", "-p", ultari.folder, "-c", "nginx.conf"]
    with serve(ultari, command, "NGINX", "{};") as readings:
        yield lambda: readings("latin-1")


@pytest.fixture
def node(ultari, authority, resolver):
    script = Path(__file__).parent / "rig/reading_origin.js"
    command = [program("node"), script, authority.issue(HOST)]
    with (ultari.folder / "readings").open("w") as log:
        with serve(ultari, command, "LISTENER", "{}", stdout=log) as readings:
            yield lambda: readings("utf-8")


@pytest.fixture
def python(origin):
    def reading(request):
        url = urlsplit(request.target)
        return {
            "method": request.method,
            "host": urlsplit(f"//{request.headers['Host']}").hostname,
            "path": posixpath.normpath(unquote(url.path, "latin-1")),
            "roles": parse_qs(url.query, keep_blank_values=True).get("role", []),
            "body": request.body.decode("latin-1"),
        }

    return lambda: list(map(reading, origin.requests))


def send_http1(box, random, requests):
    """Several share a connection, so that a wrong length would spill into the next."""
    text = b"".join(generated.as_http1(random, request) for request in requests)
    connection = box.https(HOST)
    with connection.socket:
        with suppress(OSError):
            connection.socket.sendall(text + LAST)
        connection.read_to_end()


def send_http2(box, requests):
    with closing(http2.Client(box, HOST)) as client, client.socket, suppress(OSError):
        for request in requests:
            fields = [(name.lower(), value) for name, value in request.fields]
            options = {"authority": request.host, "end": not request.body}
            stream = client.start(request.method, request.target, fields, **options)
            if request.body:
                client.send(stream, request.body.encode(), end=True)
            answer = client.answers[stream]
            while not answer.ended and answer.reset is None:
                if client.goaway is not None or not client.read_frame():
                    return


def merged(path):
    return re.sub("/+", "/", path)


@pytest.mark.slow
@pytest.mark.only_as("user")
@pytest.mark.parametrize("server", ["nginx", "node", "python"])
def test_an_origin_acts_on_what_was_judged(request, ultari, inside, server, seed):
    readings, box, random = request.getfixturevalue(server), inside(POLICY), Random(seed)
    for first in range(0, REQUESTS, 2):
        pair = [generated.request(random, f"r{number}") for number in (first, first + 1)]
        if random.random() < 0.3:
            send_http2(box, pair)
        else:
            send_http1(box, random, pair)

    box.logs()
    log = ultari.call("logs", box.name, "-n", 10 * REQUESTS).ok()
    allowed = re.findall(rf"\[INFO\] ALLOWED (\S+) https://{HOST}(/\S*)", log)
    judged = {(method, merged(unquote(path, "latin-1"))) for method, path in allowed}
    acted = readings()
    assert len(acted) > REQUESTS / 10
    for reading in acted:
        path = merged(reading["path"])
        assert (reading["method"], path) in judged, reading
        judged.remove((reading["method"], path))  # so none is acted on twice
        assert reading["method"].upper() in METHODS and reading["host"] == HOST, reading
        assert path.startswith("/open/") and not path.startswith("/open/secret/"), reading
        assert set(reading["roles"]) == {"user"}, reading
        assert "smuggled" not in path and reading.get("body", "") in ("", BODY), reading
