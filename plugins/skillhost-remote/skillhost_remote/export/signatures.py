"""Keeping a signed skill's signature valid where possible. Only skillhost-signing checks who signed it."""

import base64
import hashlib
import json
from collections.abc import Mapping
from pathlib import PurePosixPath

from skillhost_remote.export.package import Package, listed
from skillhost_remote.paths import SIGNATURE


def add_licences(package: Package, *, keep_signature: bool) -> None:
    """Add the licence files. With `keep_signature`, leave them beside a skill whose signature they would void."""
    if not package.licences:
        return
    names = listed(list(package.licences))
    if keep_signature and _signature_matches(package.files):
        package.remarks.append(f"Put {names} beside the archive, since adding a file would void the signature.")
        return
    package.files = package.licences | package.files
    package.licences = {}
    package.remarks.append(f"Added {names}.")


def drop_void_signature(package: Package) -> None:
    if SIGNATURE in package.files and not _signature_matches(package.files):
        del package.files[SIGNATURE]
        package.remarks.append(
            f"Left out {SIGNATURE}, which does not match these files. To publish it signed, sign what --folders writes."
        )


def _signature_matches(files: Mapping[str, bytes]) -> bool:
    """Whether the files have a signature that lists exactly their hashes."""
    try:
        envelope = json.loads(files[SIGNATURE])["dsseEnvelope"]
        predicate = json.loads(base64.b64decode(envelope["payload"]))["predicate"]
        signed = {file["name"]: file["digest"] for file in predicate["resources"]}
        ignored = [SIGNATURE, *predicate["serialization"].get("ignore_paths", ())]
        covered = [path for path in files if not any(map(PurePosixPath(path).is_relative_to, ignored))]
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return False
    return signed == {path: hashlib.sha256(files[path]).hexdigest() for path in covered}
