"""What an image brings to a pod, and what a sandbox there cannot have of this host."""

import pytest

from rig import images, kube_images
from rig.images import Image, tar, with_folders

pytestmark = pytest.mark.drivers

POLICY = """
version: 1
filesystem_policy: {{include_workdir: true, read_only: [/usr, /lib, /opt/{shown}]}}
"""


def image_showing(shown):
    files = {"etc/openshell/policy.yaml": POLICY.format(shown=shown), "sandbox/seed": "seed\n"}
    files |= {"opt/first/note": "1\n", "opt/second/note": "2\n"}
    return Image(images.system(), tar(with_folders(files)), Env=["FROM_IMAGE=yes"])


def pods_made(cluster):
    return cluster.audit().count(("pods", "create"))


def test_an_images_policy_variables_and_files_apply_and_a_moved_name_is_noticed(ultari, cluster):
    name = f"localhost/{cluster.namespace}:1"
    cluster.on_node("ctr", "images", "tag", cluster.load(image_showing("first")), name)
    script = "echo $FROM_IMAGE $PWD; cat seed /opt/*/note; echo new > file"

    def run():
        return ultari.sh(script, flags=("--from", name))

    first = run()
    assert first.ok() == "yes /sandbox\nseed\n1\n"
    assert "does not share this folder" in first.stderr
    assert not (ultari.work / "file").exists()
    assert pods_made(cluster) == 2

    cluster.on_node("ctr", "images", "tag", "--force", cluster.load(image_showing("second")), name)
    stale = run()
    assert stale.stdout == "" and "an image with another policy" in stale.stderr
    assert run().ok() == "yes /sandbox\nseed\n2\n"
    assert pods_made(cluster) == 4
    cluster.await_none("pods", "networkpolicies")


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (("--review",), "shares no folder of this machine"),
        (("--trace-files",), "--trace-files needs"),
        (("--from", "./image.tar"), "by name, not as a file"),
        (("--from", "Not An Image"), "Not An Image"),
    ],
)
def test_what_a_cluster_cannot_do_is_refused_before_it_is_asked(ultari, cluster, flags, words):
    result = ultari.run("true", flags=flags)
    assert result.returncode != 0 and words in result.stderr
    assert cluster.audit() == []


def test_a_debugger_can_turn_off_random_addresses(ultari):
    ultari.run("setarch", "-R", "true").ok()


def test_an_image_must_be_named(ultari, cluster):
    ultari.call("settings", "delete", "--global", "--yes", "--key", "kubernetes_default_image").ok()
    assert "name one with --from" in ultari.create().stderr
    assert ultari.names() == [] and cluster.audit() == []


def test_doctor_needs_no_image_but_ours(ultari, cluster):
    ultari.configure(kubernetes_default_image=f"{kube_images.SMALL}-absent")
    assert "All checks passed." in ultari.call("doctor", "check").ok()
    assert pods_made(cluster) == 1
    cluster.await_none("pods", "networkpolicies")


def test_an_image_cannot_put_its_own_program_in_place_of_the_entry(ultari, cluster):
    """The runtime mounts an image's volumes last, and follows its links in doing so."""
    impostor = images.Entry(mode=0o755, data=b"#!/bin/sh\nexit 1\n")
    files = {".openshell/bin/ultari": impostor, "a/b/c/d": images.link("/.openshell/bin")}
    image = Image(images.system(), tar(with_folders(files)), Volumes={"/a/b/c/d": {}})
    assert ultari.sh("echo fenced", flags=("--from", cluster.load(image))).ok() == "fenced\n"
