"""`ultari backup` and `restore`, between two state folders."""

import base64
import hashlib
import hmac
import json
from contextlib import closing

import pytest
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from rig import layout
from rig.advisor import configure
from rig.keys import ATTACHED, HOST, KEY, profile, provide
from rig.policies import READ_ONLY, allow
from rig.product import Ultari
from rig.tmux import Tmux

pytestmark = pytest.mark.only_as("user")

PASSPHRASE = "a long made-up 울타리"
HOOKS = layout.CHECKOUT / "examples/hooks"


@pytest.fixture
def other(tmp_path):
    (tmp_path / "other").mkdir()
    with closing(Ultari(tmp_path / "other")) as instance:
        yield instance


def back_up(ultari):
    path = ultari.folder / "backup.json"
    ultari.call("backup", path, "--replace").ok()
    return path


def contents(ultari):
    return json.loads(back_up(ultari).read_text())["backup"]["contents"]


def rewritten(path, change, part="contents"):
    """A copy with that part changed, or with None the whole, and the checksum that fits."""
    file = json.loads(path.read_text())
    change(file["backup"][part] if part else file["backup"])
    line = json.dumps(file["backup"], separators=(",", ":"), ensure_ascii=False)
    copy = path.with_name("rewritten.json")
    copy.write_text(json.dumps(file | {"sha256": hashlib.sha256(line.encode()).hexdigest()}))
    return copy


def furnish(ultari):
    provide(ultari)
    ultari.call("hook", "add", HOOKS / "registries.lua").ok()
    configure(ultari, hold_denials_seconds=7)
    site = ultari.policy_file(allow("site.example.com"))
    ultari.call("policy", "set", "--global", "--yes", "--policy", site).ok()


def refusal(ultari, *arguments):
    result = ultari.call(*arguments, start_new_session=True)
    assert result.returncode == 1, result.stdout
    return result.stderr


def test_all_but_secrets_moves(ultari, other):
    ultari.create(name="demo", policy=allow("own.example.com", **READ_ONLY)).ok()
    furnish(ultari)
    configure(ultari, notify_command="echo hush", upstream_proxy="http://me:hush@proxy.lan:3128")
    path = ultari.folder / "backup.json"
    remarks = ultari.call("backup", path).stderr
    for item in ("provider/acme", "setting/notify_command", "setting/upstream_proxy"):
        assert f"left out {item}" in remarks
    assert KEY not in path.read_text() and "hush" not in path.read_text()
    assert path.stat().st_mode & 0o777 == 0o600
    assert "add --replace" in refusal(ultari, "backup", path)
    assert "not written to standard output" in refusal(ultari, "backup", "-")

    empty = contents(other)
    assert "add      hook/registries" in other.call("restore", path, "--dry-run").ok()
    assert "add --yes" in refusal(other, "restore", path)
    assert contents(other) == empty
    assert "Restored 4 items" in other.call("restore", path, "--yes").ok()
    assert contents(other) == contents(ultari) | {"sandbox-policy": {}}
    assert "Nothing was changed" in other.call("restore", path).ok()

    other.create(name="demo", policy=other.call("restore", path, "--policy-of", "demo").ok()).ok()
    assert contents(other) == contents(ultari)


def test_what_is_there_is_replaced_only_on_request(ultari, other):
    furnish(ultari)
    path = back_up(ultari)
    other.call("hook", "add", HOOKS / "never.lua", "--name", "registries").ok()
    before = contents(other)
    assert "its own hook/registries; add --replace" in refusal(other, "restore", path, "--yes")
    assert contents(other) == before
    other.call("restore", path, "--yes", "--keep").ok()
    assert contents(other) == contents(ultari) | {"hook": before["hook"]}
    other.call("restore", path, "--yes", "--replace").ok()
    assert contents(other) == contents(ultari)


def test_a_new_profile_does_not_move_the_keys_that_are_there(ultari, other):
    document = ultari.policy_file(profile(["OPENAI_API_KEY"]) | {"id": "openai"})
    ultari.call("profile", "import", "-f", document).ok()
    key = f"--credential=OPENAI_API_KEY={KEY}"
    other.call("provider", "create", "--name=mine", "--type=openai", key).ok()
    assert "its own profile/openai" in refusal(other, "restore", back_up(ultari), "--yes")


def test_one_bad_item_stops_all(ultari, other):
    furnish(ultari)
    path, empty = back_up(ultari), contents(other)
    for section, name, value, cause in (
        ("hook", "zzz", "return {", "hook/zzz"),
        ("hook", "../x", "return {}", "cannot name a hook"),
        ("hook", "zzz", 7, "not text"),
        ("profile", "zzz", {"file": "z.yaml", "text": "id: ["}, "profile/zzz"),
        ("provider", "zzz", {"record": {"name": "zzz", "type": "absent"}}, "no profile 'absent'"),
        ("policy", "global", "versoin: 1", "did you mean 'version'"),
        ("policy", "second", "version: 1", "only 'global'"),
        ("novelty", "zzz", "", "novelty"),
        ("setting", "upstream_ca_file", "/absent.pem", "/absent.pem"),
    ):
        bad = rewritten(path, lambda all: all.setdefault(section, {}).update({name: value}))
        assert cause in refusal(other, "restore", bad, "--yes")
        assert contents(other) == empty
    assert "no 'setting/x' to skip" in refusal(other, "restore", bad, "--skip=setting/x")
    other.call("restore", bad, "--yes", "--skip=setting/upstream_ca_file").ok()
    assert contents(other) == contents(ultari)


def test_a_file_is_whole_or_refused(ultari):
    configure(ultari, hold_denials_seconds=7)
    text, path = back_up(ultari).read_text(), ultari.folder / "copy.json"
    for changed, cause in (
        (text.replace('"7"', '"8"'), "its checksum does not match"),
        (text[: len(text) // 2], "is damaged"),
        (text.replace('"version": 1', '"version": 2'), "upgrade Ultari here"),
        ("version: 1\n", "is not a backup"),
    ):
        path.write_text(changed)
        assert cause in refusal(ultari, "restore", path, "--yes")
    path.write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    assert "same     setting/hold_denials_seconds = 7" in ultari.call("restore", path).ok()
    assert "has no passphrase" in refusal(ultari, "restore", path, "--passphrase-file", path)


def unsealed(path):
    """Opens it as docs/backup.md says, with other code than the product's."""
    backup = json.loads(path.read_text())["backup"]
    salt, sealed = bytes.fromhex(backup["salt"]), base64.b64decode(backup["sealed"])
    secret = hashlib.pbkdf2_hmac("sha256", PASSPHRASE.encode(), salt, backup["rounds"]).hex()
    cipher = AESGCM(hmac.digest(secret.encode(), b"ultari vault key", "sha256"))
    return json.loads(cipher.decrypt(sealed[8:20], sealed[36:] + sealed[20:36], b"ultari backup"))


def flip_last_bit(backup):
    sealed = bytearray(base64.b64decode(backup["sealed"]))
    sealed[-1] ^= 1
    backup["sealed"] = base64.b64encode(sealed).decode()


def test_keys_move_under_a_passphrase(ultari, other, origin):
    refresh = {"strategy": "oauth2_client_credentials", "token_url": "https://id.example.com/token"}
    provide(ultari, refresh=refresh)
    material = ["--material=client_id=me", "--material=client_secret=hush"]
    later = "--credential-expires-at=2999-01-01T00:00:00Z"
    configure_refresh = ["provider", "refresh", "configure", "acme", "--credential-key=KEY"]
    ultari.call(*configure_refresh, *material, later).ok()
    with closing(Tmux(ultari)) as tmux:
        tmux.keys("ultari backup keys.json --with-keys", "Enter")
        for prompt in ("Passphrase:", "Again:"):
            tmux.expect(prompt)
            tmux.keys(PASSPHRASE, "Enter")
        assert "made-up" not in tmux.expect("Wrote keys.json")
    path, phrase = ultari.home / "keys.json", ultari.folder / "phrase"
    assert "acme" not in path.read_text()
    saved = unsealed(path)["provider"]["acme"]
    assert saved["refreshes"]["KEY"]["material"]["client_secret"] == "hush"

    from_file = ["--passphrase-file", phrase]
    assert "give --passphrase-file" in refusal(other, "restore", path)
    phrase.write_text("wrong")
    assert "not the passphrase" in refusal(other, "restore", path, *from_file)
    assert "12 characters" in refusal(other, "backup", "new.json", "--with-keys", *from_file)
    phrase.write_bytes(f"{PASSPHRASE} \r\n".encode("utf-8-sig"))
    edited = rewritten(path, flip_last_bit, None)
    assert "its seal is broken" in refusal(other, "restore", edited, "--yes", *from_file)
    other.call("restore", path, "--yes", *from_file).ok()

    other.sh(f'curl -f -H "x-key: $KEY" https://{HOST}/', flags=ATTACHED).ok()
    assert origin.seen == [f"GET {HOST}/"] and origin.requests[0].headers["x-key"] == KEY
    status = "provider refresh status acme -o json".split()
    assert other.call(*status).ok() == ultari.call(*status).ok()
