"""Starts nginx as the origin, and other proxies as peers. All end with the rig."""

import os
import socket
import subprocess
import urllib.request
import zlib

from rig import keys, layout, network
from rig.certificates import Authority
from rig.product import wait_until

HOST = "api.example.com"
FILE_SIZES = {"small": 1000, "large": 100_000_000}
SQUID_ADDRESS = ("127.0.0.1", 3128)
HAPROXY_ADDRESS = ("127.0.0.1", 8443)
MITMPROXY_ADDRESS = ("127.0.0.1", 8080)

_NGINX = """
daemon off;
worker_processes 1;
pid nginx.pid;
error_log stderr;
worker_rlimit_nofile 16384;
events {{ worker_connections 16000; }}
http {{
    access_log off;
    client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .;
    scgi_temp_path .; uwsgi_temp_path .;
    keepalive_requests 1000000;
    keepalive_timeout 1h;
    server {{
        listen {address}:443 ssl http2;
        ssl_protocols TLSv1.2 TLSv1.3;
        ssl_certificate {certificate};
        ssl_certificate_key {certificate};
        root .;
        location ~ ^/(small|large)$ {{
            if ($http_authorization != "Bearer {key}") {{ return 401; }}
        }}
    }}
}}
"""

# The same job as ultari's: one host, reading only, every request logged, nothing cached.
_SQUID = """
acl listed dstdomain {host}
acl reading method CONNECT GET HEAD OPTIONS
http_access allow listed reading
http_access deny all
cache deny all
cache_mem 0
access_log stdio:{folder}/access.log
cache_log {folder}/cache.log
pid_filename none
pinger_enable off
max_filedescriptors 4096
client_idle_pconn_timeout 1 hour
server_idle_pconn_timeout 1 hour
visible_hostname peer
http_port {address}"""

_SQUID_BUMP = """ ssl-bump tls-cert={root} generate-host-certificates=on
sslcrtd_program /usr/lib/squid/security_file_certgen
sslcrtd_children 1 startup=1
tls_outgoing_options cafile={bundle}
ssl_bump bump all
"""

# The same job again, with one protocol on both sides.
_HAPROXY = """
global
    nbthread 1
    maxconn 1000
    log stdout format raw local0
listen peer
    mode http
    timeout connect 60s
    timeout client 60s
    timeout server 60s
    log global
    option httplog
    bind {address} ssl crt {certificate} alpn {alpn}
    http-request deny unless {{ hdr(host) -i {host} }} {{ method GET HEAD OPTIONS }}
    http-reuse always
    server origin {origin}:443 ssl alpn {alpn} sni str({host}) verify required ca-file {bundle}
"""


class Nginx:
    """Serves https://HOST/. `files` says, by name, where each is and how to check it.

    It gives them only for the real key, so a stand-in that was not swapped is a wrong response.
    """

    def __init__(self, folder, authority):
        self.folder = folder
        self.files = {name: _make_file(folder / name, size) for name, size in FILE_SIZES.items()}
        certificate = authority.issue(HOST)
        settings = _NGINX.format(address=layout.PUBLIC, certificate=certificate, key=keys.KEY)
        (folder / "nginx.conf").write_text(settings)
        # nginx adopts the listening sockets that $NGINX lists, here one of the test host's.
        with network.bind(layout.PUBLIC, 443) as listener:
            listener.setblocking(False)
            subprocess.Popen(
                ["nginx", "-e", "error.log", "-p", folder, "-c", "nginx.conf"],
                env=layout.ENVIRONMENT | {"NGINX": f"{listener.fileno()};"},
                pass_fds=[listener.fileno()],
            )
        # Once it answers, its worker exists and cannot be mistaken for a proxy's process.
        request = urllib.request.Request(f"https://{HOST}/small")
        request.add_header("Authorization", f"Bearer {keys.KEY}")
        urllib.request.urlopen(request).close()


def start_squid(machine, inspect):
    """Starts squid through machine.spawn and returns the environment that its clients need."""
    address = "{}:{}".format(*SQUID_ADDRESS)
    settings = _SQUID.format(host=HOST, folder=machine.folder, address=address)
    environment = {"HTTPS_PROXY": f"http://{address}"}
    if inspect:
        root = Authority("squid")
        settings += _SQUID_BUMP.format(root=root.save(), bundle=layout.CA_BUNDLE)
        environment |= _trusting(machine, root)
    (machine.folder / "squid.conf").write_text(settings + "\n")
    machine.spawn("squid", "-N", "-f", machine.folder / "squid.conf", stderr=None)
    wait_until(lambda: _listens(SQUID_ADDRESS), "squid")
    return environment


def start_haproxy(machine, alpn):
    """The same for haproxy, a reverse proxy."""
    address, root = "{}:{}".format(*HAPROXY_ADDRESS), Authority("haproxy")
    files = {"certificate": root.issue(HOST), "bundle": layout.CA_BUNDLE}
    settings = _HAPROXY.format(host=HOST, address=address, origin=layout.PUBLIC, alpn=alpn, **files)
    (machine.folder / "haproxy.cfg").write_text(settings)
    _start_logging(machine, HAPROXY_ADDRESS, "haproxy", "-f", machine.folder / "haproxy.cfg")
    return {"REVERSE_PROXY": f"https://{address}"} | _trusting(machine, root)


def start_mitmproxy(machine):
    """The same for mitmproxy, which streams bodies and has no rule to check."""
    settings = {
        "confdir": machine.folder,
        "listen_host": MITMPROXY_ADDRESS[0],
        "listen_port": MITMPROXY_ADDRESS[1],
        "ssl_verify_upstream_trusted_ca": layout.CA_BUNDLE,
        "stream_large_bodies": "64k",
    }
    options = [f"--set={name}={value}" for name, value in settings.items()]
    _start_logging(machine, MITMPROXY_ADDRESS, "mitmdump", *options)
    return {
        "HTTPS_PROXY": "http://{}:{}".format(*MITMPROXY_ADDRESS),
        "SSL_CERT_FILE": str(machine.folder / "mitmproxy-ca-cert.pem"),
    }


def _start_logging(machine, address, *command):
    with (machine.folder / "access.log").open("w") as log:
        machine.spawn(*command, stdout=log, stderr=None)
    wait_until(lambda: _listens(address), command[0])


def _trusting(machine, root):
    (machine.folder / "root.pem").write_text(root.pem)
    return {"SSL_CERT_FILE": str(machine.folder / "root.pem")}


def _listens(address):
    with socket.socket() as probe:
        return probe.connect_ex(address) == 0


def _make_file(path, size):
    content = os.urandom(size)
    path.write_bytes(content)
    return {"host": HOST, "path": f"/{path.name}", "size": size, "crc32": zlib.crc32(content)}
