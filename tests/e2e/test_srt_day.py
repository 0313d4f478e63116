"""The same day of work under Anthropic's srt and under ours."""

from contextlib import closing

import pytest

from rig import layout
from rig.product import Ultari
from rig.srt import Srt, write

SECRET = "made-up-secret-0123456789"
GET = "curl -sf -o /dev/null"
COMMIT = "git -c user.name=n -c user.email=n@example.com commit -qm"

NETWORK = {
    "allowedDomains": ["*.example.com", "api.test"],
    "deniedDomains": ["ads.example.com"],
    "tlsTerminate": {},
    "allowRead": ["docs.test/guide"],
    "denyWrite": ["api.test/admin"],
}
FILESYSTEM = {
    "denyRead": ["~/private"],
    "allowRead": ["~/private/shared"],
    "allowWrite": [".", "~/.cache"],
    "denyWrite": [".env"],
}
CREDENTIALS = {
    "envVars": [
        {"name": "TOKEN", "mode": "mask", "injectHosts": ["api.test"]},
        {"name": "PASSWORD", "mode": "deny"},
    ],
    "files": [{"path": "~/tool.conf", "mode": "mask", "extract": r"key=(\S+)"}],
}

WORKS = [
    "cat main.py .env ~/private/shared/notes",
    "echo 'print(2)' >>main.py && python3 main.py >~/.cache/result",
    f"git add main.py && {COMMIT} work && git switch -qc topic",
    "mkdir build && tar cf build/a.tar main.py && mv build dist",
    '[ "$SANDBOX_RUNTIME $EDITOR" = "1 ed" ] && [ -z "$PASSWORD" ]',
    f"{GET} https://cdn.eu.example.com/package",
    f"{GET} http://cdn.example.com/plain",
    "python3 -c 'import urllib.request as u; u.urlopen(\"https://docs.test/guide/1\")'",
    f'{GET} https://api.test/issues -H "Authorization: Bearer $TOKEN" -d "t=$TOKEN"',
    f'{GET} https://api.test/admin -H "Authorization: $(cut -d = -f 2 ~/tool.conf)"',
]
FAILS = [
    "cat ~/private/diary",
    f"env | cat - ~/tool.conf | grep {SECRET}",
    "echo >>.env",
    "echo >>.bashrc",
    "echo >sub/.vscode/tasks.json",
    "echo >.git/hooks/pre-commit",
    "touch ~/new",
    f"{GET} https://example.com",
    f"{GET} https://ads.example.com",
    f"{GET} https://docs.test/other",
    f"{GET} -d x https://docs.test/guide",
    f"{GET} -X DELETE https://api.test/Admin/users",
]
# Each of these fails under srt 0.0.84.
OURS_ALONE = [
    f"git add -A && {COMMIT} all",
    "tmux new -d cat && tmux kill-server",
    "node -e 'fetch(\"https://cdn.example.com/node\")'",
]


def spend_a_day(folder, origin, real):
    """Returns the lines that worked, what the servers saw, and what is left in the project."""
    folder.mkdir()
    origin.requests.clear()
    with closing(Ultari(folder)) as machine:
        machine.environment |= {"TOKEN": SECRET, "PASSWORD": SECRET, "EDITOR": "ed"}
        machine.environment["NODE_EXTRA_CA_CERTS"] = str(layout.CA_BUNDLE)
        write(machine.home, dict.fromkeys(["private/diary", "private/shared/notes"], "x"))
        write(machine.home, {"tool.conf": f"key={SECRET}\n", ".cache/old": ""})
        write(machine.work, dict.fromkeys(["main.py", ".env", ".bashrc"], "print(1)\n"))
        write(machine.work, {"sub/.vscode/tasks.json": "{}"})
        machine.host("git", "init", "-q").ok()
        srt = Srt(machine, real)
        srt.configure(NETWORK, FILESYSTEM, credentials=CREDENTIALS)
        worked = srt.attempts(*WORKS, *FAILS, *OURS_ALONE)
        seen = [
            (each.method, each.host, each.path, each.headers["Authorization"], each.body)
            for each in origin.requests
            if each.path != "/node"
        ]
        left = machine.host("sh", "-c", "git branch; cat main.py .env ~/.cache/result; ls -AR dist")
        return worked, seen, left.ok()


@pytest.mark.slow
@pytest.mark.only_as("user")
def test_a_day_of_work_ends_the_same(tmp_path, origin):
    assert layout.SRT.is_dir(), "srt is not installed; see tests/e2e/srt/install"
    theirs, *their_traces = spend_a_day(tmp_path / "theirs", origin, real=True)
    ours, *our_traces = spend_a_day(tmp_path / "ours", origin, real=False)
    assert theirs == WORKS
    assert ours == WORKS + OURS_ALONE
    assert our_traces == their_traces
    assert [sent[3] for sent in our_traces[0][-2:]] == [f"Bearer {SECRET}", SECRET]
