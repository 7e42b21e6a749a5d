"""The publishers that the config names."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from skillhost import ConfigError


class Publisher(NamedTuple):
    """Someone whose signature is trusted, known by a certificate or by a public key."""

    name: str
    file: Path
    has_certificate: bool


def read_publishers(setting: object) -> list[Publisher]:
    """Read the setting `publishers`. Raises `ConfigError` if it is wrong."""
    if not isinstance(setting, Mapping):
        raise ConfigError('plugins.signing.publishers must be a table, such as { acme = "~/keys/acme.pem" }.')
    return [_publisher(name, file) for name, file in setting.items()]


def _publisher(name: str, given: object) -> Publisher:
    setting = f"plugins.signing.publishers.{name}"
    if not isinstance(given, str | os.PathLike):
        raise ConfigError(f"{setting} must be the path of a certificate or a public key.")
    file = Path(os.path.expanduser(given))
    # A relative path would be looked up in the working folder, and so let a project supply the key.
    if not file.is_absolute():
        raise ConfigError(f"{setting} must be an absolute path or begin with ~, not {str(given)!r}.")
    try:
        pem = file.read_bytes()
    except OSError as error:
        raise ConfigError(f"{setting}: cannot read {file}: {error.strerror}.") from None
    if b"PRIVATE KEY-----" in pem:
        raise ConfigError(f"{setting}: {file} holds a private key. Name the public key instead.")
    has_certificate = b"-----BEGIN CERTIFICATE-----" in pem
    if not has_certificate and b"-----BEGIN PUBLIC KEY-----" not in pem:
        raise ConfigError(f"{setting}: {file} is neither a certificate nor a public key in PEM format.")
    return Publisher(name, file, has_certificate)
