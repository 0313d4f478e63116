"""Real servers for a test of the unprivileged user. They end with its `ultari` fixture."""

import socket
import subprocess

from rig import layout
from rig.policies import program
from rig.product import wait_until


def await_port(port, address="127.0.0.1"):
    def answers():
        with socket.socket() as probe:
            return probe.connect_ex((address, port)) == 0

    wait_until(answers, f"port {port}")


def start_sshd(ultari, tcp_server):
    """Serves port 22 of the public test host. Returns ssh's options; the key is ./key."""
    host_key, key = ultari.folder / "host-key", ultari.work / "key"
    for path in host_key, key:
        ultari.host("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", path).ok()
    config = ultari.folder / "sshd.conf"
    config.write_text(
        f"HostKey {host_key}\nAuthorizedKeysFile {key}.pub\nStrictModes no\n"
        "KexAlgorithms curve25519-sha256\nSubsystem sftp internal-sftp\n"
    )
    command = [program("sshd"), "-i", "-e", "-f", config]

    def serve(connection):
        subprocess.run(command, stdin=connection, stdout=connection, env=layout.ENVIRONMENT)

    tcp_server(layout.PUBLIC, 22, handler=serve)
    return ["-o", "User=tester", "-o", "StrictHostKeyChecking=no", "-o", "BatchMode=yes"]


class Squid:
    """A company proxy with a password. `rules` come before the one that lets its user through."""

    PASSWORD = "s3cret/p@ss:word"
    URL = "http://alice:s3cret%2Fp%40ss%3Aword@127.0.0.1:8118"

    def __init__(self, ultari, rules="", hosts=""):
        folder = ultari.folder / "squid"
        folder.mkdir()
        self._log = folder / "access.log"
        digest = ultari.host("openssl", "passwd", "-apr1", self.PASSWORD).ok()
        (folder / "users").write_text(f"alice:{digest}")
        (folder / "hosts").write_text(hosts)
        (folder / "squid.conf").write_text(
            f"""
            http_port 127.0.0.1:8118
            visible_hostname proxy.example.com
            pid_filename none
            pinger_enable off
            cache_mem 0
            max_filedescriptors 1024
            cache_log {folder}/cache.log
            hosts_file {folder}/hosts
            logformat short %rm %ru %un %>Hs
            access_log stdio:{self._log} short
            auth_param basic program /usr/lib/squid/basic_ncsa_auth {folder}/users
            acl staff proxy_auth REQUIRED
            {rules}
            http_access allow staff
            """
        )
        ultari.spawn(program("squid"), "-N", "-f", folder / "squid.conf")
        await_port(8118)

    def await_line(self, line):
        """Such as "CONNECT 192.88.99.10:443 alice 200", written once the tunnel has closed."""
        wait_until(lambda: line in self._log.read_text().splitlines(), f"squid to log {line}")
