"""Signing keys and certificates, made for one test."""

import datetime

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

PEM = serialization.Encoding.PEM


class Keys:
    """The files `private`, `public` and `certificate`. Without an `issuer`, the certificate is a root."""

    def __init__(self, folder, name, *, issuer=None, password=None, key=None):
        folder.mkdir(parents=True, exist_ok=True)
        self.key = key or ec.generate_private_key(ec.SECP256R1())
        self.subject = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, name)])
        self.private = folder / f"{name}.key"
        self.public = folder / f"{name}.pub"
        self.certificate = folder / f"{name}.pem"
        protection = serialization.BestAvailableEncryption(password) if password else serialization.NoEncryption()
        self.private.write_bytes(self.key.private_bytes(PEM, serialization.PrivateFormat.PKCS8, protection))
        public_format = serialization.PublicFormat.SubjectPublicKeyInfo
        self.public.write_bytes(self.key.public_key().public_bytes(PEM, public_format))
        self.certificate.write_bytes(self._certified_by(issuer or self).public_bytes(PEM))

    def _certified_by(self, issuer):
        start = datetime.datetime(2026, 1, 1)
        unused = ("content_commitment", "key_encipherment", "data_encipherment", "key_agreement", "crl_sign")
        usage = dict.fromkeys((*unused, "encipher_only", "decipher_only"), False)
        return (
            x509.CertificateBuilder(issuer.subject, self.subject, self.key.public_key(), x509.random_serial_number())
            .not_valid_before(start)
            .not_valid_after(start.replace(year=2036))
            .add_extension(x509.BasicConstraints(ca=True, path_length=None), critical=True)
            .add_extension(x509.KeyUsage(digital_signature=True, key_cert_sign=True, **usage), critical=True)
            .sign(issuer.key, hashes.SHA256())
        )
