"""--from on the vm driver, which shares the tree that test_image_from.py examines."""

import json

import pytest

from rig import drivers
from rig.images import Image, system, tar
from rig.policies import files


@pytest.mark.slow
@pytest.mark.only_as("user")
def test_an_image_and_its_layer(ultari):
    drivers.use(ultari, "vm")
    policy = json.dumps(files(read_write=["/opt"]))
    content = {"etc/openshell/policy.yaml": policy, "opt/file": "image\n", "opt/tree/old": ""}
    Image(system(), tar(content), User="42", Env=["A=b"]).save(ultari.work / "app.tar")
    ultari.create("sleep", "99", flags=("--detach", "--from", "app.tar")).ok()
    script = "echo $A $(id -u) >> /opt/file; rm -r /opt/tree; echo own > notes; echo > /usr/new"
    assert ultari.exec_sh(script).stderr.count("\n") == 1
    ultari.call("sandbox", "stop", ultari.name).ok()
    ultari.call("sandbox", "start", ultari.name).ok()
    seen = ultari.exec_sh("cat /opt/file notes; ls /opt; [ ! -e /usr/new ]").ok()
    assert seen.split() == ["image", "b", "42", "own", "file"]
    assert ultari.sandbox()["driver"] == "vm"
