"""Reading which files a signature claims to cover. This only serves the diagnostics, and no trust rests on it."""

import base64
import hashlib
import json
from collections.abc import Mapping

SIGNATURE = "skill.oms.sig"
_DIFFERENCES_SHOWN = 5


def signed_hashes(signature: bytes) -> dict[str, str]:
    """Return each signed file's SHA-256, by its path.

    Raises `ValueError`, whose message completes a sentence about the signature.
    """
    try:
        bundle = json.loads(signature)
        key = bundle["verificationMaterial"].get("publicKey")
        lacks_key_hint = key is not None and not key.get("hint")
        statement = json.loads(base64.b64decode(bundle["dsseEnvelope"]["payload"]))
        hashes = {file["name"]: file["digest"] for file in statement["predicate"]["resources"]}
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise ValueError("is damaged, or is not an OpenSSF model signature of version 1") from None
    if lacks_key_hint:  # the library would print a warning to the host's standard output
        raise ValueError("is in an outdated form, which does not identify its key")
    return hashes


def differences(signed: Mapping[str, str], files: Mapping[str, bytes]) -> str:
    """Say how the files differ from the signed ones, as in "'SKILL.md' was changed, 'run.py' was added"."""
    changes = {path: _change(signed.get(path), files.get(path)) for path in sorted({*signed, *files})}
    phrases = [f"{path!r} {change}" for path, change in changes.items() if change]
    more = len(phrases) - _DIFFERENCES_SHOWN
    return ", ".join(phrases[:_DIFFERENCES_SHOWN]) + (f" and {more:,} more" if more > 0 else "")


def _change(signed_hash: str | None, data: bytes | None) -> str | None:
    if data is None:
        return "is missing"
    if signed_hash is None:
        return "was added"
    if hashlib.sha256(data).hexdigest() == signed_hash:
        return None
    with_lf = data.replace(b"\r\n", b"\n")
    if signed_hash in (hashlib.sha256(text).hexdigest() for text in (with_lf, with_lf.replace(b"\n", b"\r\n"))):
        return "has other line ends (git converts them unless .gitattributes says `* -text`)"
    return "was changed"
