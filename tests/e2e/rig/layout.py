"""Where things are inside the rig. All of /home is a tmpfs that ends with the run."""

from pathlib import Path

CHECKOUT = Path("/home/checkout")  # read-only
CORPUS = Path("/home/shared/corpus")  # read-only; may be absent
CLIENTS = Path("/home/clients")  # read-only; what clients/install made; absent with --quick
ENGINES = Path("/home/engines")  # read-only; what engines/install made; absent with --quick
KUBERNETES = Path("/home/kubernetes")  # read-only; what kubernetes/install made; for its tests
CLUSTER = Path("/home/cluster")  # the running cluster's logs and socket; for the same tests
SRT = Path("/home/srt")  # read-only; what srt/install made; absent with --quick
CODEX = Path("/home/codex")  # read-only; what bench/codex/install made; for one benchmark
KERNEL = Path("/home/kernel")  # read-only; the guest's, unpacked; absent with --quick
SCRATCH = Path("/home/scratch")
SMALL_DISK = Path("/home/small")  # 4 MiB for a test to fill, and to empty again
PRIVATE_FILES = Path("/home/rig")
ULTARI = PRIVATE_FILES / "bin/ultari"
TALLY = Path("/run/ultari-tally")  # for an instrumented build; see tests/tally/tally.h
SOCKET_FACTORY = PRIVATE_FILES / "sockets"
SSH_DROP_IN = Path("/etc/ssh/ssh_config.d/rig.conf")  # root's; calls git.example.com "forge"
CA_BUNDLE = Path("/etc/ssl/certs/ca-certificates.crt")

# The test hosts' addresses. 192.88.99.0/24 is assigned to nobody (RFC 7526),
# yet policy classes it as public.
PUBLIC = "192.88.99.10"
PRIVATE = "10.77.0.10"

# The addresses of the machine on which the tests and ultari run.
OWN_PUBLIC = "192.88.99.1"
OWN_PRIVATE = "10.77.0.1"
OWN_LINK_LOCAL = "fe80::53"  # on the link "near"

ENVIRONMENT = {
    "PATH": "/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin",
    "HOME": str(SCRATCH),
    "LANG": "C.UTF-8",
    "TERM": "xterm",
    "SHELL": "/bin/sh",
}
