"""Serves git repositories over smart HTTP, through git's own backend."""

import http.client
import io

IDENTITY = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]


def serve_repository(ultari, origin, name, files, authorization=None):
    """Publishes {path: text} as /NAME.git under every host name, and returns its folder."""
    root = ultari.folder / "repositories"
    folder = root / f"{name}.git"
    for path, text in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_text(text)
    for command in (["init", "-b", "main"], ["add", "."], [*IDENTITY, "commit", "-m", "Start"]):
        ultari.host("git", *command, cwd=folder).ok()

    @origin.route(f"/{name}.git/")
    def backend(request):
        if authorization and request.headers["Authorization"] != authorization:
            return request.reply(status=401, headers={"WWW-Authenticate": 'Basic realm="git"'})
        variables = {
            "GIT_PROJECT_ROOT": str(root),
            "GIT_HTTP_EXPORT_ALL": "1",
            "REMOTE_USER": "anyone",
            "REQUEST_METHOD": request.method,
            "PATH_INFO": request.path,
            "QUERY_STRING": request.query,
            "CONTENT_TYPE": request.headers.get("Content-Type", ""),
            "HTTP_CONTENT_ENCODING": request.headers.get("Content-Encoding", ""),
            "HTTP_GIT_PROTOCOL": request.headers.get("Git-Protocol", ""),
        }
        environment = ultari.environment | variables
        result = ultari.host("git", "http-backend", env=environment, input=request.body)
        output = io.BytesIO(result.stdout)
        headers = dict(http.client.parse_headers(output))
        request.reply(output.read(), int(headers.pop("Status", "200")[:3]), headers)

    return folder
