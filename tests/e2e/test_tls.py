"""TLS on both sides of the proxy: what the workload is shown, and whom the proxy believes."""

import ssl
import time

import pytest

from rig import layout
from rig.certificates import Authority
from rig.inside import ENTRIES, Connection
from rig.policies import PYTHON, READ_ONLY, allow

HOST = "api.example.com"
POLICY = allow(HOST, binary=PYTHON, **READ_ONLY)
RAW = {"tcp": {"protocol": "tcp"}, "skip": {"tls": "skip"}}


def issuer(connection):
    return str(connection.socket.getpeercert()["issuer"])


def test_each_sandbox_has_its_own_authority(inside, origin):
    first, second = inside(POLICY), inside(POLICY)
    assert Authority.DEFAULT_NAME not in issuer(first.https(HOST))
    with pytest.raises(ssl.SSLCertVerificationError):
        second.https(HOST, context=first.trust)


def test_no_private_key_is_in_the_fence(ultari):
    script = """
        folder=$(dirname "$SSL_CERT_FILE")
        grep -q CERTIFICATE "$SSL_CERT_FILE" && echo searched
        grep -rlsI "PRIVATE KEY" "$folder" /run /tmp /var/log "$HOME" .
        env | grep "PRIVATE KEY"
        """
    assert ultari.sh(script, policy=POLICY).stdout == "searched\n"


def test_a_hosts_certificate_is_cached_and_tolerates_clock_skew(inside, origin):
    box = inside(POLICY)
    first, second = (box.https(HOST, entry=entry).socket.getpeercert() for entry in ENTRIES)
    assert first == second
    assert first["subjectAltName"] == (("DNS", HOST),)
    start, end = (ssl.cert_time_to_seconds(first[field]) for field in ("notBefore", "notAfter"))
    assert start + 60 < time.time() < end - 3600


@pytest.mark.parametrize("host", [layout.PUBLIC, f"{'a' * 63}.{'b' * 63}.example.com"])
def test_addresses_and_long_names_get_certificates(inside, origin, host):
    assert inside(allow(host, binary=PYTHON, **READ_ONLY)).https(host).request().status == 200


@pytest.mark.parametrize("version", [ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3], ids=str)
def test_a_client_or_server_may_insist_on_one_version(inside, origin, authority, version):
    box = inside(POLICY)
    client, server = box.new_context(), authority.context(HOST)
    origin.contexts[HOST] = server
    for context in (client, server):
        context.minimum_version = context.maximum_version = version
    assert box.https(HOST, context=client).request().status == 200
    assert origin.server_names == [HOST]


@pytest.mark.parametrize("entry", ENTRIES)
def test_the_server_name_must_agree_with_the_tunnel(inside, origin, entry):
    box = inside(POLICY)
    careless = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    careless.check_hostname, careless.verify_mode = False, ssl.CERT_NONE
    connection = Connection(box.secure(box.stream(HOST, 443, entry), "example.com", careless), HOST)
    assert connection.request().refusal == (403, "request_authority_mismatch")
    assert (origin.requests, origin.server_names) == ([], [])
    assert box.logs("DENIED")


BAD_SERVERS = {
    "unknown issuer": lambda authority: Authority("Stranger").context(HOST),
    "wrong name": lambda authority: authority.context("example.com"),
    "expired": lambda authority: authority.context(HOST, days=(-2, -1)),
}


@pytest.mark.parametrize("fault", BAD_SERVERS)
def test_an_untrusted_upstream_gets_no_request(inside, origin, authority, fault):
    origin.contexts[HOST] = BAD_SERVERS[fault](authority)
    box = inside(POLICY)
    reply = box.https(HOST).request()
    assert reply.refusal == (502, "upstream_unreachable")
    assert b"certificate" in reply.body
    assert origin.requests == []
    assert box.logs("certificate")


def test_ssl_cert_file_adds_a_private_authority(ultari, inside, origin):
    private = Authority("Company root")
    origin.contexts[HOST] = private.context(HOST)
    (ultari.folder / "company.pem").write_text(private.pem)
    ultari.environment["SSL_CERT_FILE"] = str(ultari.folder / "company.pem")
    assert inside(POLICY).https(HOST).request().status == 200


@pytest.mark.parametrize("entry", ENTRIES)
@pytest.mark.parametrize("kind", RAW)
def test_a_raw_tunnel_shows_the_servers_own_certificate(inside, origin, kind, entry):
    box = inside(allow(HOST, binary=PYTHON, **RAW[kind]))
    connection = box.https(HOST, entry=entry)
    assert Authority.DEFAULT_NAME in issuer(connection)
    assert connection.request("DELETE").status == 200
    assert not box.logs("HTTP:")


def test_a_tls_client_is_never_downgraded_to_plain_http(inside, tcp_server):
    upstream = tcp_server(port=80)
    box = inside(allow(HOST, 80, PYTHON, **READ_ONLY))
    connection = Connection(box.secure(box.stream(HOST, 80), HOST), f"{HOST}:80")
    assert connection.request().status == 502
    assert upstream.received.startswith(b"\x16\x03") and b"GET /" not in upstream.received
