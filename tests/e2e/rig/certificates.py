"""A certificate authority for the test hosts."""

import datetime
import ipaddress
import ssl
import tempfile
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from rig import layout

_PEM = serialization.Encoding.PEM
_SIGNS_CERTIFICATES = x509.KeyUsage(*[False] * 5, True, *[False] * 3)  # keyCertSign alone


class Authority:
    """A new root that nothing trusts yet. `pem` is its certificate."""

    DEFAULT_NAME = "Rig test root"

    def __init__(self, name=DEFAULT_NAME):
        self._key = ec.generate_private_key(ec.SECP256R1())
        self._name = _distinguished(name)
        constraints = x509.BasicConstraints(ca=True, path_length=None)
        self.pem = self._sign(self._name, self._key, (-1, 3650), constraints, _SIGNS_CERTIFICATES)

    def issue(self, *names, days=(-1, 3650), common_name="Rig test host"):
        """Returns a file with a key and its certificate, valid between two days from now."""
        key = ec.generate_private_key(ec.SECP256R1())
        alternatives = x509.SubjectAlternativeName([_general(name) for name in names])
        return _save(key, self._sign(_distinguished(common_name), key, days, alternatives))

    def save(self):
        """Returns a file with the root's key and certificate, for a proxy that signs with it."""
        return _save(self._key, self.pem)

    def context(self, *names, **validity):
        """A server-side TLS context that presents a new certificate for names."""
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(self.issue(*names, **validity))
        return context

    def _sign(self, subject, key, days, *critical):
        now = datetime.datetime.now(datetime.timezone.utc)
        start, end = (now + datetime.timedelta(days=offset) for offset in days)
        builder = x509.CertificateBuilder(
            self._name, subject, key.public_key(), x509.random_serial_number()
        )
        builder = builder.not_valid_before(start).not_valid_after(end)
        own_id = x509.SubjectKeyIdentifier.from_public_key(key.public_key())
        issuer_id = x509.AuthorityKeyIdentifier.from_issuer_public_key(self._key.public_key())
        for extension in (own_id, issuer_id, *critical):
            builder = builder.add_extension(extension, critical=extension in critical)
        return builder.sign(self._key, hashes.SHA256()).public_bytes(_PEM).decode()


def _save(key, certificate):
    key_format, plain = serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    with tempfile.NamedTemporaryFile("w", dir=layout.SCRATCH, delete=False) as file:
        file.write(key.private_bytes(_PEM, key_format, plain).decode() + certificate)
    return Path(file.name)


def _distinguished(name):
    return x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, name)])


def _general(name):
    try:
        return x509.IPAddress(ipaddress.ip_address(name))
    except ValueError:
        return x509.DNSName(name)
