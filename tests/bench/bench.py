"""What measures work with: the origin, and fresh ultari instances."""

import functools
import tempfile
import time
from contextlib import ExitStack, closing
from pathlib import Path

import processes
import servers
from rig import layout
from rig.certificates import Authority
from rig.product import Ultari
from rig.resolver import Resolver


class Bench:
    def __init__(self):
        self._running = ExitStack()
        self.authority = Authority()
        Resolver().ttl = 300
        # The machine's own roots stay in, since their number costs time.
        with (layout.PRIVATE_FILES / layout.CA_BUNDLE.name).open("a") as bundle:
            bundle.write(self.authority.pem)

    def close(self):
        """Stops what one measure started. The origin stays for the next."""
        self._running.close()

    @functools.cached_property
    def origin(self):
        return servers.Nginx(_new_folder(), self.authority)

    def ultari(self):
        return self._running.enter_context(closing(Ultari(_new_folder())))

    def idle_sandboxes(self, count):
        """Starts them, and returns the gateway's processes and theirs, less the workloads."""
        ultari, workload = self.ultari(), ["sleep", "9999"]
        before = processes.running()
        ultari.call("gateway", "start").ok()
        gateway = processes.running() - before
        for _ in range(count):
            ultari.create(*workload).ok()
        time.sleep(1)  # lets the first log lines be written
        return gateway, processes.running() - before - gateway - processes.with_command(workload)


def _new_folder():
    return Path(tempfile.mkdtemp(dir=layout.SCRATCH))
