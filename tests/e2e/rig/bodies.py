"""Sends bodies from a sandbox: poster(inside(policy))({"query": "{a}"})."""

import json

HOST = "api.example.com"
JSON = {"Content-Type": "application/json"}


def poster(box, path="/"):
    """A function that sends bytes, text or a JSON value on a new connection."""

    def post(body=b"", headers=None, target=path, method="POST"):
        body = body if isinstance(body, bytes | str) else json.dumps(body)
        body = body.encode() if isinstance(body, str) else body
        connection = box.https(HOST)
        with connection.socket:
            return connection.request(method, target, JSON | (headers or {}), body)

    return post


def chunked(*pieces):
    return b"".join(b"%x\r\n%s\r\n" % (len(piece), piece) for piece in (*pieces, b""))


def allows(*matchers):
    return [{"allow": matcher} for matcher in matchers]
