"""Signing and verifying with the OpenSSF model-signing library, which alone decides whether a signature is valid.

The library takes 0.3 seconds to import, so this module is imported only when there is a signature to make or check.
"""

import contextlib
import hashlib
import os
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from model_signing import hashing, manifest, signing, verifying
from model_signing._hashing.hashing import Digest  # the public FileManifestItem takes one, but it is not exported

from skillhost import Diagnostic
from skillhost_signing.codes import finding
from skillhost_signing.publishers import Publisher
from skillhost_signing.signature_file import SIGNATURE, differences, signed_hashes

# What the library's own command leaves out of a signature by default.
_GIT_PATHS = (".git", ".gitattributes", ".github", ".gitignore")


class _MemoryHasher(hashing.Config):
    """Has the library hash a skill's files from memory, where nobody can change them meanwhile.

    This is more than twice as fast as giving the library a private copy on disk.
    """

    def __init__(self, contents: Mapping[str, bytes], ignored: Iterable[str] = ()) -> None:
        self._contents = contents
        self._ignored = list(ignored)
        self.hashed_paths: frozenset[str] | None = None
        """None until the library asks for the hashes. It never does if the signature was made with another key."""

    def add_ignored_paths(self, *, model_path: hashing.PathLike, paths: Iterable[hashing.PathLike]) -> None:
        """The library calls this with the paths that the signer left out."""
        self._ignored += map(os.fsdecode, paths)

    def hash(self, model_path: hashing.PathLike, **options: object) -> manifest.Manifest:
        files = {
            path: Digest("sha256", hashlib.sha256(data).digest())
            for path, data in self._contents.items()
            if path != SIGNATURE and not any(map(PurePosixPath(path).is_relative_to, self._ignored))
        }
        self.hashed_paths = frozenset(files)
        items = [manifest.FileManifestItem(path=PurePosixPath(path), digest=digest) for path, digest in files.items()]
        method = {"method": "files", "hash_type": "sha256", "allow_symlinks": False, "ignore_paths": self._ignored}
        return manifest.Manifest(os.fsdecode(model_path), items, manifest.SerializationType.from_args(method))


@contextlib.contextmanager
def _temporary_file(data: bytes = b"") -> Iterator[Path]:
    """The library reads and writes a signature only as a file, which on Windows must not be open meanwhile."""
    descriptor, name = tempfile.mkstemp(prefix="skillhost-")
    try:
        with open(descriptor, "wb") as stream:
            stream.write(data)
        yield Path(name)
    finally:
        os.unlink(name)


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
        with _temporary_file() as signature:
            self._config.set_hashing_config(_MemoryHasher(contents, _GIT_PATHS)).sign(folder_name, signature)
            return signature.read_bytes()


class Verification(NamedTuple):
    """The result of checking a signature: the files that a named publisher has signed, or why there are none."""

    signed_paths: frozenset[str] = frozenset()
    problem: Diagnostic | None = None


def verify(contents: Mapping[str, bytes], publishers: Sequence[Publisher]) -> Verification:
    """Check a skill's own files, which include its signature, against each publisher's key."""
    try:
        signed = signed_hashes(contents.get(SIGNATURE, b""))
    except ValueError as error:
        return _failure("bad-signature", f"{SIGNATURE} {error}.")
    unusable_key = None
    with _temporary_file(contents[SIGNATURE]) as signature:
        for publisher in publishers:
            try:
                config = _config_for(publisher)
            except Exception as error:
                unusable_key = _failure("bad-signing-setting", f"The key of {publisher.name} is unusable: {error}")
                continue
            hasher = _MemoryHasher(contents)
            is_valid = _is_valid(config.set_hashing_config(hasher), signature)
            if hasher.hashed_paths is None:  # someone else signed it
                continue
            if not is_valid:
                changes = differences(signed, {path: contents[path] for path in hasher.hashed_paths})
                return _failure(
                    "signature-mismatch", f"The skill differs from what {publisher.name} signed: {changes}."
                )
            if not any(path.lower() in ("skill.md", "skill.json") for path in hasher.hashed_paths):
                return _failure("bad-signature", f"The signature of {publisher.name} leaves out SKILL.md.")
            return Verification(hasher.hashed_paths)
    names = " or ".join(publisher.name for publisher in publishers)
    return unusable_key or _failure("unknown-signer", f"{SIGNATURE} is not a signature by {names}.")


def _config_for(publisher: Publisher) -> verifying.Config:
    config = verifying.Config()  # type: ignore[no-untyped-call]
    if publisher.has_certificate:
        return config.use_certificate_verifier(certificate_chain=[publisher.file])
    return config.use_elliptic_key_verifier(public_key=publisher.file)


def _is_valid(config: verifying.Config, signature: Path) -> bool:
    try:
        config.verify("skill", signature)
    except Exception:  # the library passes on whatever its own libraries raise
        return False
    return True


def _failure(code: str, message: str) -> Verification:
    return Verification(problem=finding(code, message))
