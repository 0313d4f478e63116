"""image import, list and remove."""

import os
import shutil
import signal
import stat
import subprocess
import tarfile

import pytest

from rig import images
from rig.images import FOLDER, Entry, Image, contents, hard_link, link, listed, pack, tar
from rig.product import wait_until

FILES = {"etc/motd": "hello", "usr/share/empty": ""}


def load(ultari, data, *flags, name="sample.tar"):
    (ultari.work / name).write_bytes(data)
    return ultari.call("image", "import", name, *flags)


def load_layers(ultari, *layers):
    return load(ultari, tar(Image(*map(tar, layers)).saved("app:1")))


def refused(ultari, result, reason):
    assert result.returncode == 1 and reason in result.stderr, result.stderr
    assert images.leftovers(ultari) == []


def names(ultari):
    return sorted(name for image in listed(ultari) for name in image["names"])


@pytest.mark.parametrize("packing", [None, "gzip", "zstd"])
def test_each_form_gives_the_same_image(ultari, packing):
    image = Image(tar(FILES), packing=packing)
    forms = {"rootfs": FILES, "saved": image.saved("a.test/saved:1"), "oci": images.layout(image)}
    for form, files in forms.items():
        load(ultari, pack(tar(files), packing), name=f"{form}.tar").ok()
        assert contents(ultari) == FILES
        (found,) = listed(ultari)
        assert found["names"] == ["a.test/saved:1" if form == "saved" else f"{form}:latest"]
        assert found["id"] == (images.digest(tar(FILES)) if form == "rootfs" else image.id)
        ultari.call("image", "remove", found["names"][0]).ok()
        assert images.leftovers(ultari) == []


def test_a_layout_folder_yields_this_machines_platform(ultari):
    other = Image(tar({"etc/motd": "wrong"}), architecture="s390x")
    for name, data in images.layout(other, Image(tar(FILES)), name="v2").items():
        (ultari.work / "oci" / name).parent.mkdir(parents=True, exist_ok=True)
        (ultari.work / "oci" / name).write_bytes(data)
    assert "Imported oci:v2" in ultari.call("image", "import", "oci/").ok()
    assert contents(ultari) == FILES


def test_what_else_an_index_lists_is_passed_over(ultari):
    unknown, signature = (Image(tar({"etc/motd": text})) for text in ("unknown", "signature"))
    unknown.entry["mediaType"] = "application/vnd.example.future+json"
    signature.entry["artifactType"] = "application/vnd.example.signature"
    load(ultari, tar(images.layout(unknown, signature, Image(tar(FILES))))).ok()
    assert contents(ultari) == FILES


def test_folders_and_links_keep_their_times_as_files_do(ultari):
    lower = {"a": FOLDER, "a/b": FOLDER, "a/b/c": "", "a/link": link("b"), "z": FOLDER, "z/old": ""}
    load_layers(ultari, lower, {"a": FOLDER, "a/new": "", "z/.wh.old": ""}).ok()
    (root,) = ultari.state.glob("images/*/root")
    times = {str(path.relative_to(root)): path.lstat().st_mtime for path in root.rglob("*")}
    assert times == dict.fromkeys(["a", "a/b", "a/b/c", "a/link", "a/new", "z"], 1_000_000_000)


def test_zstd_may_start_with_any_frame_that_is_to_be_skipped(ultari):
    load(ultari, b"\x5e\x2a\x4d\x18\1\0\0\0x" + pack(tar(FILES), "zstd")).ok()
    assert contents(ultari) == FILES


def test_files_that_are_not_kept_as_layers_are_refused(ultari):
    image = Image(tar(FILES))
    image.config = image.config.replace(b'"layers"', b'"chunks"')
    image.id = images.digest(image.config)
    refused(ultari, load(ultari, tar(image.saved())), "kept as 'chunks'")


def test_another_platform_is_refused_by_name(ultari):
    other = Image(tar(FILES), architecture="s390x")
    refused(ultari, load(ultari, tar(images.layout(other))), "it has: linux/s390x")
    refused(ultari, load(ultari, tar(other.saved())), "it is for linux/s390x")


def test_standard_input_in_several_gzip_members(ultari):
    whole = tar(FILES)
    data = pack(whole[:700], "gzip") + pack(whole[700:], "gzip") + bytes(99)
    ultari.call("image", "import", "-", "--name", "piped", input=data).ok()
    assert names(ultari) == ["piped:latest"] and contents(ultari) == FILES


@pytest.mark.parametrize("format", [tarfile.PAX_FORMAT, tarfile.GNU_FORMAT])
def test_names_are_kept_byte_for_byte(ultari, format):
    files = {"울타리/e\u0301 é": "1", "not-utf8-\udcff": "2", "long/" + "x" * 255: "3", ".wh.x": "4"}
    load(ultari, tar(files | {"to": link("울타리")}, format)).ok()
    assert contents(ultari) == files | {"to": "-> 울타리"}


def test_what_gnu_tar_writes(ultari):
    script = "mkdir r; cd r; echo x > a; ln a b; truncate -s 9M holes; echo y >> holes"
    ultari.host("sh", "-ec", script + "; truncate -s 20M holes; tar -cSzf ../r.tgz . ./a").ok()
    ultari.call("image", "import", "r.tgz").ok()
    root = images.root(ultari)
    assert (root / "a").samefile(root / "b")
    assert (root / "holes").read_bytes() == (ultari.work / "r/holes").read_bytes()
    assert (root / "holes").stat().st_blocks < 100


def test_whiteouts_touch_only_lower_layers(ultari):
    lower = ["gone", "tree/a/b", "opaque/old", "opaque/sub/old", "again/old", "kept", "was/folder"]
    upper = {".wh.gone": "", ".wh.tree": "", ".wh.absent": "", "opaque/sub/new": "new"}
    upper |= {"opaque/.wh..wh..opq": "", "again/new": "new", ".wh.again": ""}
    upper |= {"own": "new", ".wh.own": "", "was": "new", "was/.wh.folder": "", "file": FOLDER}
    load_layers(ultari, dict.fromkeys([*lower, "file"], "old"), upper).ok()
    new = dict.fromkeys(["opaque/sub/new", "again/new", "own", "was"], "new")
    assert contents(ultari) == new | {"kept": "old", "file": None}


def test_a_later_layer_leaves_a_hard_links_twin_alone(ultari):
    load_layers(ultari, {"a": "old", "b": hard_link("a")}, {"a": "new"}).ok()
    assert contents(ultari) == {"a": "new", "b": "old"}


def test_closed_folders_and_special_files(ultari):
    lower = {"shut": Entry(tarfile.DIRTYPE, 0), "shut/a": Entry(mode=0), "shut/b": ""}
    lower |= {"fixed": Entry(tarfile.DIRTYPE, 0o2555), "su": Entry(mode=0o6755)}
    lower |= {"null": Entry(tarfile.CHRTYPE), "disk": Entry(tarfile.BLKTYPE)}
    lower |= {"pipe": Entry(tarfile.FIFOTYPE), "twin": hard_link("null")}
    load_layers(ultari, lower, {"shut/.wh.b": "", "fixed/c": ""}).ok()
    assert sorted(contents(ultari)) == ["fixed/c", "shut/a", "su"]
    for name in ("su", "fixed"):
        info = (images.root(ultari) / name).stat()
        assert stat.S_IMODE(info.st_mode) == 0o755
    assert (images.root(ultari) / "su").stat().st_mtime == 1_000_000_000
    ultari.call("image", "remove", "app:1").ok()
    assert images.leftovers(ultari) == []


def test_links_lead_nowhere_but_into_the_image(ultari):
    outside = ultari.home / "outside"
    outside.mkdir()
    (outside / "file").write_text("mine")
    lower = {"abs": link(outside), "up": link("../" * 30 + str(outside))}
    lower |= {"over": link(outside / "file")}
    upper = {"abs/.wh.file": "", "up/.wh..wh..opq": "", "abs/a": "1", "up/b": "2", "over": "3"}
    load_layers(ultari, lower, upper | {outside / "c": "4"}).ok()
    assert os.listdir(outside) == ["file"] and (outside / "file").read_text() == "mine"
    assert sorted(os.listdir(f"{images.root(ultari)}{outside}")) == ["a", "b", "c"]


def test_entries_that_reach_out_are_refused(ultari):
    mine = ultari.home / "file"
    mine.write_text("mine")
    for layer, reason in [
        ({"a/../../b": "x"}, "'..' part"),
        ({"a": hard_link("../" * 30 + str(mine))}, "'..' part"),
        ({"a": hard_link(mine)}, "cannot link"),
        ({"home": link(ultari.home), "a": hard_link("home/file")}, "cannot link"),
        ({"a/.wh...": ""}, "names no file"),
        ({"loop": link("loop"), "loop/a": ""}, "cannot unpack 'loop/a'"),
    ]:
        refused(ultari, load_layers(ultari, layer), reason)
    assert mine.stat().st_nlink == 1


def test_digests_are_verified(ultari):
    image, forged = Image(tar(FILES)), tar({"etc/motd": "forged"})
    blob = "blobs/" + image.layer_digests[0].replace(":", "/")
    for files in [
        image.saved() | {"0/layer.tar": forged},
        image.saved() | {image.id[7:] + ".json": Image(tar(FILES), User="7").config},
        images.layout(image) | {blob: pack(forged, "gzip")},
        images.layout(image) | {blob: pack(tar(FILES), "zstd")},
        images.layout(image) | {"blobs/" + image.entry["digest"].replace(":", "/"): b"{}"},
    ]:
        refused(ultari, load(ultari, tar(files)), "does not match the digest")


def test_damaged_files_name_the_cause(ultari):
    whole = tar({"a": os.urandom(4096), "b": "x"})
    zipped = pack(whole, "gzip")
    saved = Image(whole).saved()
    for data, reason in [
        (b"", "not a tar archive"),
        (b"FROM ubuntu\n" * 99, "not a tar archive"),
        (whole[:2000], "cut short"),
        (whole[: 512 + 4096], "cut short"),
        (zipped[:-9], "cut short"),
        (pack(whole, "zstd")[:-9], "cut short"),
        (zipped[:-8] + bytes(4) + zipped[-4:], "gzip data is damaged"),
        (tar({name: saved[name] for name in list(saved)[1:]}), "lacks the file 0/layer.tar"),
        (tar(saved | {"manifest.json": "[{"}), "manifest.json"),
    ]:
        refused(ultari, load(ultari, data), reason)
    refused(ultari, ultari.call("image", "import", "."), "builds no images")


def test_bombs_are_refused_before_they_go_off(ultari):
    huge = tarfile.TarInfo("huge")
    huge.size = 129 << 30
    refused(ultari, load(ultari, huge.tobuf() + bytes(1024)), "more than 128 GiB")
    refused(ultari, load(ultari, pack(tar(FILES) + bytes(17 << 20), "zstd")), "much follows")
    refused(ultari, load(ultari, tar(Image(*[b""] * 1025).saved())), "more than 1024 layers")
    refused(ultari, load(ultari, tar(Image(b"", User="x" * (4 << 20)).saved())), "than 4 MiB")


def test_a_file_larger_than_the_free_space_is_refused(ultari):
    huge = tarfile.TarInfo("huge")
    huge.size = shutil.disk_usage(ultari.folder).total + (1 << 20)
    reason = "the disk has no room" if huge.size <= 128 << 30 else "more than 128 GiB"
    refused(ultari, load(ultari, huge.tobuf() + bytes(1024)), reason)


@pytest.mark.costly
@pytest.mark.only_as("user")
def test_too_many_entries_are_refused(ultari):
    layer = pack(tar({"etc": FOLDER})[:512] * 1000, "gzip") * 2001
    refused(ultari, load(ultari, tar(Image(layer, packing=None).saved())), "2000000 entries")


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_import_leaves_nothing(ultari, how):
    importer = ultari.popen(
        "image", "import", "-", stdin=subprocess.PIPE, text=False, start_new_session=True
    )
    importer.stdin.write(tar({"first": "x", "second": bytes(1 << 20)})[: 1 << 19])
    importer.stdin.flush()
    wait_until(lambda: any(ultari.state.glob("images/work/*/*/root/first")))
    load(ultari, b"another import meanwhile")
    assert any(ultari.state.glob("images/work/*/*/root/first"))
    os.killpg(importer.pid, how)
    wait_until(lambda: not images.leftovers(ultari))


def test_what_a_crash_left_is_swept(ultari):
    (ultari.state / "images/work/old/root").mkdir(parents=True)
    ultari.state.chmod(0o700)
    load(ultari, tar(FILES)).ok()
    assert images.leftovers(ultari) == [images.root(ultari).parent]


def test_imports_at_once(ultari):
    for kind in range(2):
        Image(images.system(), User=str(kind)).save(ultari.work / f"{kind}.tar")
    importers = [
        ultari.popen("image", "import", f"{n % 2}.tar", "--name", f"n{n}") for n in range(6)
    ]
    assert [importer.wait() for importer in importers] == [0] * 6
    assert [len(image["names"]) for image in listed(ultari)] == [3, 3]
    assert len(images.leftovers(ultari)) == 2


def test_names_move_and_go(ultari):
    assert ultari.call("image", "list").ok() == "No images found.\n"
    old = Image(tar(FILES))
    load(ultari, tar(old.saved("docker.io/library/app:latest", "app:1"))).ok()
    assert "the name app:1" in ultari.call("image", "remove", "app:1").ok()
    load(ultari, tar({"new": ""}), "--name", "app").ok()
    assert names(ultari) == ["app:latest"]
    assert old.id[7:19] in ultari.call("image", "list").ok()
    result = ultari.call("image", "remove", "absent", old.id[7:19], "app")
    refused(ultari, result, "there is no image 'absent'")
