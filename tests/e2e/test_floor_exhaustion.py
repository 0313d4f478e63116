"""A workload that uses up its processes or its disk. Each test makes the limit that it fills."""

import resource
import shutil
from contextlib import closing

import pytest

from rig import drivers, layout
from rig.policies import PYTHON, READ_ONLY, allow
from rig.product import TIMEOUT, Ultari

USERS_LIMIT = 3000

# Threads are the cheap way to get near the limit. The bomb then doubles seven times at most.
BOMB = f"""
    import _thread, os, resource, signal, socket, sys
    most = resource.getrlimit(resource.RLIMIT_NPROC)[1]
    assert most <= {USERS_LIMIT // 2}, most
    _thread.stack_size(64 << 10)
    for _ in range(most - 30):
        _thread.start_new_thread(signal.pause, ())
    first, (refused, refusing) = os.getpid(), os.pipe()
    for _ in range(7):
        try:
            os.fork()
        except BlockingIOError:
            os.write(refusing, b".")
    if os.getpid() != first:
        signal.pause()
    os.read(refused, 1)
    socket.create_connection(("api.github.com", 443))
    print(socket.socket().connect_ex(("unlisted.test", 443)), flush=True)
    signal.pause()
"""


@pytest.mark.drivers
def test_a_fork_bomb_leaves_room_for_the_user_and_the_warden(ultari, origin):
    def limit():
        hard = resource.getrlimit(resource.RLIMIT_NPROC)[1]
        resource.setrlimit(resource.RLIMIT_NPROC, (USERS_LIMIT, hard))

    policy = allow("api.github.com", 443, PYTHON)
    code = f"if True:{BOMB}"
    run = ultari.start(PYTHON, "-c", code, policy=policy, preexec_fn=limit)
    assert run.stdout.readline() == "13\n", run.stderr.read()
    assert ultari.exec("echo", "alive").ok() == "alive\n"
    run.terminate()
    # Every process of the bomb holds these streams, so their end is the end of all.
    run.communicate(timeout=TIMEOUT)


@pytest.fixture
def cramped(driver, cluster):
    """The work directory shares its small disk with the state, as it does on a laptop.
    In a cluster it is on a volume of that size."""
    folder = layout.SMALL_DISK / "folder"
    folder.mkdir()
    with closing(Ultari(folder)) as instance:
        drivers.use(instance, driver, cluster)
        if cluster:
            instance.configure(kubernetes_storage_class="bounded", kubernetes_storage_size="4Mi")
        yield instance
    shutil.rmtree(folder)


@pytest.mark.drivers
def test_a_full_disk_opens_nothing(cramped, origin):
    script = """
        head -c 8M /dev/zero >filler 2>/dev/null || echo full
        for i in $(seq 30); do set -- "$@" https://api.github.com/$i; done
        curl -so /dev/null -w '%{http_code}\\n' https://api.github.com/zen
        curl -s -d x "$@" | grep -o policy_denied | wc -l
        exit 7
    """
    start = cramped.create if cramped.cluster else cramped.run  # a run has no volume
    result = start("sh", "-c", script, policy=allow("api.github.com", **READ_ONLY), flags=())
    assert (result.returncode, result.stdout.split()) == (7, ["full", "200", "30"]), result.stderr
    assert origin.seen == ["GET api.github.com/zen"]
    if not cramped.cluster:  # kubernetes/test_exhaustion.py empties a volume
        (cramped.work / "filler").unlink()
        cramped.run("true").ok()
