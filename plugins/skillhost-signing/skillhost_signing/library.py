"""Signing and verifying with the OpenSSF model-signing library, which alone decides whether a signature is valid.

The library takes 0.3 seconds to import, so this module is imported only when there is a signature to make or check.
"""

import contextlib
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from model_signing import hashing, manifest, signing, verifying

from skillhost import Diagnostic
from skillhost_signing.codes import finding
from skillhost_signing.publishers import Publisher
from skillhost_signing.signature_file import SIGNATURE, differences, signed_hashes


class _PrivateCopy(NamedTuple):
    """A skill's files in a temporary folder, and the path of its signature, which is outside that folder."""

    folder: Path
    signature: Path


@contextlib.contextmanager
def _private_copy(contents: Mapping[str, bytes], folder_name: str = "skill") -> Iterator[_PrivateCopy]:
    """Write the files where nobody else can change them, since the library reads only from folders."""
    with tempfile.TemporaryDirectory(prefix="skillhost-") as root:
        copy = _PrivateCopy(folder=Path(root, "files", folder_name), signature=Path(root, SIGNATURE))
        for path, data in contents.items():
            file = copy.signature if path == SIGNATURE else copy.folder / path
            file.parent.mkdir(parents=True, exist_ok=True)
            # On a disk that ignores letter case, one file must not overwrite another.
            with file.open("xb") as stream:
                stream.write(data)
        yield copy


class Signer:
    """Signs skills with a private key, and perhaps its certificate. Raises `ValueError` if those are unusable."""

    def __init__(self, key: Path, password: str | None, certificate: Path | None, chain: Sequence[Path]) -> None:
        self._config = signing.Config()  # type: ignore[no-untyped-call]
        try:
            if certificate:
                self._config.use_certificate_signer(
                    private_key=key, signing_certificate=certificate, certificate_chain=chain or [certificate]
                )
            else:
                # The library asks for text, but hands it to a function that takes only bytes.
                secret = password.encode() if password else None
                self._config.use_elliptic_key_signer(private_key=key, password=secret)  # type: ignore[arg-type]
        except AttributeError:
            raise ValueError("it is not an elliptic-curve key on P-256, P-384 or P-521") from None
        except TypeError as error:
            raise ValueError(str(error)) from None

    def sign(self, folder_name: str, contents: Mapping[str, bytes]) -> bytes:
        """Return the content of the signature file for a skill's own files."""
        with _private_copy(contents, folder_name) as copy:
            self._config.sign(copy.folder, copy.signature)
            return copy.signature.read_bytes()


class Verification(NamedTuple):
    """The result of checking a signature: the files that a named publisher has signed, or why there are none."""

    signed_paths: frozenset[str] = frozenset()
    problem: Diagnostic | None = None


class _RecordingHasher(hashing.Config):
    """Records which files the library hashes. It hashes none unless the signature was made with the key."""

    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.paths: frozenset[str] | None = None
        self.set_ignored_paths(paths=(), ignore_git_paths=False)  # only what the signer left out is passed over

    def hash(self, *arguments: Any, **options: Any) -> manifest.Manifest:
        hashed = super().hash(*arguments, **options)
        self.paths = frozenset(file.identifier for file in hashed.resource_descriptors())
        return hashed


def verify(contents: Mapping[str, bytes], publishers: Sequence[Publisher]) -> Verification:
    """Check a skill's own files, which include its signature, against each publisher's key."""
    try:
        signed = signed_hashes(contents.get(SIGNATURE, b""))
    except ValueError as error:
        return _failure("bad-signature", f"{SIGNATURE} {error}.")
    unusable_key = None
    with _private_copy(contents) as copy:
        for publisher in publishers:
            try:
                config = _config_for(publisher)
            except Exception as error:
                unusable_key = _failure("bad-signing-setting", f"The key of {publisher.name} is unusable: {error}")
                continue
            hasher = _RecordingHasher()
            is_valid = _is_valid(config.set_hashing_config(hasher), copy)
            if hasher.paths is None:  # someone else signed it
                continue
            if not is_valid:
                changes = differences(signed, {path: contents[path] for path in hasher.paths if path in contents})
                return _failure(
                    "signature-mismatch", f"The skill differs from what {publisher.name} signed: {changes}."
                )
            if not any(path.lower() in ("skill.md", "skill.json") for path in hasher.paths):
                return _failure("bad-signature", f"The signature of {publisher.name} leaves out SKILL.md.")
            return Verification(hasher.paths)
    names = " or ".join(publisher.name for publisher in publishers)
    return unusable_key or _failure("unknown-signer", f"{SIGNATURE} is not a signature by {names}.")


def _config_for(publisher: Publisher) -> verifying.Config:
    config = verifying.Config()  # type: ignore[no-untyped-call]
    if publisher.has_certificate:
        return config.use_certificate_verifier(certificate_chain=[publisher.file])
    return config.use_elliptic_key_verifier(public_key=publisher.file)


def _is_valid(config: verifying.Config, copy: _PrivateCopy) -> bool:
    try:
        config.verify(copy.folder, copy.signature)
    except Exception:  # the library passes on whatever its own libraries raise
        return False
    return True


def _failure(code: str, message: str) -> Verification:
    return Verification(problem=finding(code, message))
