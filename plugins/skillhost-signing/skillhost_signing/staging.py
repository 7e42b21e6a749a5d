"""The signing library reads folders, and we must judge bytes that nobody can change meanwhile."""

import contextlib
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from skillhost_signing.verdict import SIGNATURE


class Staged(NamedTuple):
    """A skill's files in a private folder, and the place of its signature, outside that folder."""

    folder: Path
    signature: Path


@contextlib.contextmanager
def staged(contents: Mapping[str, bytes], name: str = "skill") -> Iterator[Staged]:
    with tempfile.TemporaryDirectory(prefix="skillhost-") as root:
        stage = Staged(folder=Path(root, "files", name), signature=Path(root, SIGNATURE))
        for path, data in contents.items():
            file = stage.signature if path == SIGNATURE else stage.folder / path
            file.parent.mkdir(parents=True, exist_ok=True)
            # Where letter case tells no names apart, one file must not pass under another's name.
            with file.open("xb") as stream:
                stream.write(data)
        yield stage
