"""What version 0.1.0 stored must open for ever. Nothing here is written by today's executable, so
never edit the literals or released/; give a later format a folder and tests of its own."""

import hashlib
import io
import json
import sqlite3
import tarfile
from contextlib import closing

import pytest

from rig import layout
from rig.images import listed, system
from rig.product import Ultari, wait_until

pytestmark = pytest.mark.only_as("user")

RELEASED = layout.CHECKOUT / "tests/e2e/released/0.1.0"
KEY = "sk-real/Zm9v+0123456789abcdefghijKLMNOP"
PLACEHOLDER = (
    "openshell:resolve:env:s99c39cfb19c4bec1a93e01f3c6e8307decd9a5bf3de108bcbbabce6d44c132d7_KEY"
)
SEND = 'curl -fsS -o /dev/null -H "X-Key: $KEY" https://api.example.com/v1'
IMAGE = "5f41a21a433e57232296dbc2f3243c7ed37ee6c060f09a544fdb1bb8b855b86d"
PENDING = "3d18fbb8-285b-4296-99db-1f36d11191dc"
LOG_LINE = (
    "[1798899534.607] [sandbox] [OCSF ] [ocsf] NET:OPEN [MED] DENIED /usr/bin/curl(9) -> "
    "pending.example.com:443 [policy:- engine:opa] [reason:host pending.example.com is not in the "
    "policy; add an endpoint for it] call=-,,/usr/bin/curl,/usr/bin/dash,\n"
)


def project_of(work):
    return "projects/" + hashlib.sha256(bytes(work)).hexdigest()[:32]


def files_of(work):
    return {
        "credentials.key": "d5c31d4f130f5f17ddd77a52149cac52303a2388fc2744bfadb77205e3abf929\n",
        "sandboxes/demo/files/note": "kept\n",
        "sandboxes/demo/sandbox.log": LOG_LINE,
        "sandboxes/imaged/files/upper/sandbox/note": "layered\n",
        "images/names.json": f'{{"app:1":"sha256:{IMAGE}"}}',
        f"images/{IMAGE}/about.json": '{"source":"/srv/app.tar","size":3809438,'
        '"created_at":"2027-01-02T14:18:55Z","config":{"Env":["FROM_IMAGE=yes"]}}',
        f"images/{IMAGE}/root/etc/motd": "image\n",
        f"{project_of(work)}/home/note": "homely\n",
        "reviews/held/terms": f"L{work}\0G{work}/.ultari\0W{work}\0T1798899535973530247\0",
        "reviews/held/list": f"0 0 0 0 0 0 33188 0 0 0 0 {work}/new\0",
        "reviews/held/claim": "",
        "reviews/held/0/upper/new": "held\n",
    }


def links_of(work):
    return {
        "last-used": "held",
        f"{project_of(work)}/path": work,
        f"{project_of(work)}/trusted-policy": (
            "09bfcc6a14b83e2192b8673677725c84883ee9cd0c70e45c9ec09daa8f2b2847"
        ),
    }


def write_store(ultari):
    ultari.state.mkdir(0o700)
    script = (RELEASED / "gateway.sql").read_text().replace("@FOLDER@", str(ultari.folder))
    with closing(sqlite3.connect(ultari.state / "gateway.db")) as store:
        store.executescript(script)


@pytest.fixture
def renewals(origin):
    """The forms that the token service has been sent."""
    forms = []

    @origin.route("/token")
    def renew(request):
        forms.append(request.body.decode())
        request.reply({"access_token": "made-up-access-2", "expires_in": 3600})

    return forms


@pytest.fixture
def old(ultari, renewals):
    write_store(ultari)
    for name, text in files_of(ultari.work).items():
        (ultari.state / name).parent.mkdir(parents=True, exist_ok=True)
        (ultari.state / name).write_text(text)
    for name, target in links_of(ultari.work).items():
        (ultari.state / name).symlink_to(target)
    (ultari.state / "credentials.key").chmod(0o600)
    return ultari


def shown(ultari, *arguments):
    return json.loads(ultari.call(*arguments, "-o", "json").ok())


def sent_keys(origin):
    return [each.headers["X-Key"] for each in origin.requests if "X-Key" in each.headers]


def test_a_sandbox_starts_with_its_files_rules_drafts_and_key(old, origin, renewals):
    assert old.names() == ["demo", "imaged"] and old.sandbox("past")["exit_code"] == 0
    assert old.sandbox("demo")["labels"] == {"team": "ml"}
    assert old.logs("DENIED /usr/bin/curl(9) -> pending.example.com:443", "demo")
    assert "never" in old.call("hook", "list").ok()
    settings = shown(old, "settings", "get", "demo")["settings"]
    assert settings["hold_denials_seconds"] == {"value": "7", "scope": "global"}
    assert settings["agent_policy_proposals_enabled"] == {"value": "true", "scope": "sandbox"}
    assert "refresh_token=made-up-renew-1" in wait_until(lambda: renewals, "the renewal")[0]

    old.name = "demo"
    old.call("sandbox", "start", "demo").ok()
    assert old.exec_sh(f"{SEND}; cat note; echo $COLOUR $KEY").ok() == f"kept\nteal {PLACEHOLDER}\n"
    assert sent_keys(origin) == [KEY]
    chunks = shown(old, "rule", "get", "demo")["chunks"]
    assert [chunk["status"] for chunk in chunks] == ["approved", "pending"]
    old.call("rule", "approve", "demo", "--chunk-id", PENDING).ok()
    hosts = ("own", "approved", "pending")
    old.exec("curl", "-fsS", *(f"https://{host}.example.com/" for host in hosts)).ok()
    assert old.sandbox()["current_policy_version"] == 3


def test_an_image_and_a_sandbox_on_it(old):
    with tarfile.open(fileobj=io.BytesIO(system())) as programs:
        programs.extractall(old.state / f"images/{IMAGE}/root")
    assert [(image["id"], image["names"]) for image in listed(old)] == [
        (f"sha256:{IMAGE}", ["app:1"])
    ]
    old.name = "imaged"
    old.call("sandbox", "start", "imaged").ok()
    assert old.exec_sh("cat /etc/motd note; echo $FROM_IMAGE").ok() == "image\nlayered\nyes\n"


def test_a_projects_home_its_trust_and_its_held_changes(old):
    (old.work / ".ultari").mkdir()
    (old.work / ".ultari/policy.yaml").write_text("version: 1\n")
    old.call("apply", "held").ok()
    assert (old.work / "new").read_text() == "held\n"
    result = old.sh("cat ~/note")
    assert (result.ok(), result.stderr) == ("homely\n", "")


def test_the_backups_restore(ultari, origin, renewals):
    ultari.call("restore", RELEASED / "backup.json", "--yes").ok()
    ultari.call("backup", "again.json").ok()
    before, after = (
        json.loads(path.read_text())["backup"]["contents"]
        for path in (RELEASED / "backup.json", ultari.work / "again.json")
    )
    before.pop("sandbox-policy")
    assert {section: after[section] for section in before} == before

    sealed = ("restore", RELEASED / "backup-with-keys.json", "--passphrase-file", "/dev/stdin")
    ultari.call(*sealed, "--yes", input="a made-up passphrase\n").ok()
    ultari.call("policy", "delete", "--global", "--yes").ok()
    ultari.sh(SEND, flags=("--provider", "acme")).ok()
    assert sent_keys(origin) == [KEY]


def schema_of(ultari):
    ultari.call("gateway", "start").ok()
    ultari.call("gateway", "stop").ok()
    with closing(sqlite3.connect(ultari.state / "gateway.db")) as store:
        return sorted(store.execute("SELECT name, sql FROM sqlite_schema WHERE sql IS NOT NULL"))


def test_an_upgraded_store_has_the_schema_of_a_new_one(old, tmp_path):
    """It would not, if a released migration had been edited."""
    (tmp_path / "new").mkdir()
    with closing(Ultari(tmp_path / "new")) as new:
        assert schema_of(old) == schema_of(new)
