"""Checking a signature with the OpenSSF model-signing library, which alone decides whether it holds."""

from collections.abc import Mapping, Sequence
from typing import Any

from model_signing import hashing, manifest, verifying

from skillhost_signing.bundle import differences, signed_hashes
from skillhost_signing.codes import finding
from skillhost_signing.publishers import Publisher
from skillhost_signing.staging import Staged, staged
from skillhost_signing.verdict import SIGNATURE, Verdict


class _Hashing(hashing.Config):
    """Notes the files that the library hashes, which it does only once it has found the signature genuine."""

    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.paths: frozenset[str] | None = None
        self.set_ignored_paths(paths=(), ignore_git_paths=False)  # only what the signer left out is passed over

    def hash(self, *arguments: Any, **options: Any) -> manifest.Manifest:
        hashed = super().hash(*arguments, **options)
        self.paths = frozenset(file.identifier for file in hashed.resource_descriptors())
        return hashed


def verify(contents: Mapping[str, bytes], publishers: Sequence[Publisher]) -> Verdict:
    """`contents` are a skill's own files, its signature among them."""
    try:
        signed = signed_hashes(contents.get(SIGNATURE, b""))
    except ValueError as error:
        return _refusal("bad-signature", f"{SIGNATURE} {error}.")
    unusable = None
    with staged(contents) as stage:
        for publisher in publishers:
            try:
                config = _config_for(publisher)
            except Exception as error:
                unusable = _refusal("bad-signing-setting", f"The key of {publisher.name} is unusable: {error}")
                continue
            hashed = _Hashing()
            holds = _holds(config.set_hashing_config(hashed), stage)
            if hashed.paths is None:
                continue
            if not holds:
                changes = differences(signed, {path: contents[path] for path in hashed.paths if path in contents})
                return _refusal("signature-mismatch", f"It is not as {publisher.name} signed it: {changes}.")
            if not any(path.lower() in ("skill.md", "skill.json") for path in hashed.paths):
                return _refusal("bad-signature", f"The signature of {publisher.name} leaves out SKILL.md.")
            return Verdict(hashed.paths)
    names = " or ".join(publisher.name for publisher in publishers)
    return unusable or _refusal("unknown-signer", f"{SIGNATURE} is not a signature by {names}.")


def _config_for(publisher: Publisher) -> verifying.Config:
    config = verifying.Config()  # type: ignore[no-untyped-call]
    if publisher.has_certificate:
        return config.use_certificate_verifier(certificate_chain=[publisher.file])
    return config.use_elliptic_key_verifier(public_key=publisher.file)


def _holds(config: verifying.Config, stage: Staged) -> bool:
    try:
        config.verify(stage.folder, stage.signature)
    except Exception:  # the library passes on whatever its own libraries raise
        return False
    return True


def _refusal(code: str, message: str) -> Verdict:
    return Verdict(problem=finding(code, message))
