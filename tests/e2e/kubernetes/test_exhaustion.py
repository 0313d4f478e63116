"""Limits that only a cluster has. Each test makes the limit that it fills."""

import pytest

from rig.policies import PYTHON, allow

pytestmark = [pytest.mark.drivers, pytest.mark.costly]

FILL = """
    echo kept >kept
    ! head -c 8M /dev/zero >filler || exit 1
    for i in $(seq 2000); do true >empty-$i || exit 0; done; exit 1
"""

POD_PROCESSES = 100
BOMB = f"""
import _thread, signal, socket
try:
    for _ in range({2 * POD_PROCESSES}):
        _thread.start_new_thread(signal.pause, ())
except RuntimeError:
    socket.create_connection(("api.github.com", 443))
    print(socket.socket().connect_ex(("unlisted.test", 443)), flush=True)
    signal.pause()
"""


def test_a_full_volume_loses_nothing_and_can_be_emptied_after_a_restart(ultari):
    ultari.configure(kubernetes_storage_class="bounded", kubernetes_storage_size="4Mi")
    ultari.create().ok()
    ultari.exec_sh(FILL).ok()
    (ultari.work / "kept").write_bytes(bytes(1 << 20))
    refused = ultari.call("sandbox", "upload", ultari.name, "kept")
    assert refused.returncode == 1 and "No space" in refused.stderr, refused.stderr
    for verb in ("stop", "start") * 2:
        ultari.call("sandbox", verb, ultari.name).ok()
    assert ultari.exec_sh("rm filler empty-*; cat kept").ok() == "kept\n"
    ultari.call("sandbox", "upload", ultari.name, "kept").ok()


def test_a_pod_with_no_process_left_opens_nothing_and_can_be_stopped(ultari, cluster, origin):
    ultari.create(policy=allow("api.github.com", 443, PYTHON)).ok()
    cluster.limit_processes(cluster.pod_of(ultari.name), POD_PROCESSES)
    bomb = ultari.popen(*ultari.exec_arguments(PYTHON, "-c", BOMB))
    assert bomb.stdout.readline() == "13\n", bomb.stderr.read()
    refused = ultari.exec("true")
    assert refused.returncode and "temporarily unavailable" in refused.stderr, refused.stderr
    ultari.call("sandbox", "stop", ultari.name).ok()
    assert ultari.sandbox()["phase"] == "Stopped"
    cluster.await_none("pods", "networkpolicies")
    cluster.await_no_process()
