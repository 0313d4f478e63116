"""Answers that the Engine API allows and that a real engine seldom gives, from a mock."""

import base64
import json
import re
import socketserver
import threading
from http.server import BaseHTTPRequestHandler

import pytest

DOCKER = ("--driver", "docker")
MISSING = (404, {"message": "No such object"})


class Handler(BaseHTTPRequestHandler):
    def answer(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        line = f"{self.command} {self.path}"
        self.server.requests.append((line, self.headers, body))
        matching = (reply for route, reply in self.server.routes.items() if re.search(route, line))
        status, content = next(matching, MISSING)
        text = json.dumps(content) + "\r\n"
        head = f"HTTP/1.1 {status} \r\nContent-Length: {len(text)}\r\n\r\n"
        self.wfile.write((head + text).encode())

    do_GET = do_POST = do_DELETE = answer


@pytest.fixture
def engine(ultari):
    """The first of `routes` that matches gives the status and body."""
    with socketserver.UnixStreamServer(str(ultari.folder / "engine"), Handler) as server:
        server.routes, server.requests = {"/_ping": (200, "OK")}, []
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        ultari.environment["DOCKER_HOST"] = f"unix://{server.server_address}"
        yield server
        server.shutdown()


def first_request(engine, text):
    return next((fields, body) for line, fields, body in engine.requests if text in line)


def test_an_engine_that_has_dropped_our_version_is_asked_in_its_oldest(ultari, engine):
    said = "client version 1.41 is too old. Minimum supported API version is 1.44, please"
    engine.routes = {"/v1.44/_ping": (200, "OK"), "": (400, {"message": said})}
    rows = json.loads(ultari.call("driver", "list", "-o", "json").ok())["drivers"]
    assert [row["available"] for row in rows if row["name"] == "docker"] == [True]


def test_a_lost_container_is_not_taken_for_a_file_that_the_image_lacks(ultari, engine):
    engine.routes["/images/.*/json"] = (200, {"Id": "sha256:" + "1" * 64})
    engine.routes["/containers/create"] = (201, {})
    result = ultari.run("true", flags=(*DOCKER, "--from", "app"))
    assert result.returncode == 1 and "cannot read the image's /etc/openshell" in result.stderr
    assert not [*ultari.state.glob("engines/docker/file-*")]


def test_an_import_that_fails_after_its_status_gives_the_cause(ultari, engine):
    engine.routes["/images/create"] = (200, {"errorDetail": {"message": "no space left"}})
    result = ultari.run("true", flags=DOCKER)
    assert result.returncode == 1 and "no space left" in result.stderr


@pytest.mark.parametrize(
    "image, server", [("a.test:5000/app", "a.test:5000"), ("app", "index.docker.io")]
)
def test_a_login_names_its_server(ultari, engine, image, server):
    (ultari.home / ".docker").mkdir()
    logins = {"auths": {server: {"username": "name", "password": "word"}}}
    (ultari.home / ".docker/config.json").write_text(json.dumps(logins))
    assert "cannot pull" in ultari.run("true", flags=(*DOCKER, "--from", image)).stderr
    fields, _ = first_request(engine, "/images/create")
    login = json.loads(base64.urlsafe_b64decode(fields["X-Registry-Auth"]))
    assert (login["password"], login.get("serveraddress")) == ("word", server)


def test_limits_are_read_in_a_namespace_of_the_containers_own(ultari, engine):
    assert ultari.create("true", flags=(*DOCKER, "--memory", "64Mi")).returncode == 1
    _, body = first_request(engine, "/containers/create")
    assert json.loads(body)["HostConfig"].get("CgroupnsMode") == "private"
