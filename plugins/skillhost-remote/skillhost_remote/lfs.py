"""Git LFS pointers: the stubs that a repository, or a forge's archive of it, holds in place of large files."""

import os
import re
from pathlib import Path

MESSAGE = (
    "It is stored with Git LFS, which is not fetched, so it was left out. "
    "To have it, clone the repository with git-lfs and add that folder."
)

_LONGEST = 1024
_POINTER = re.compile(
    rb"version https://(git-lfs|hawser)\.github\.com/spec/v1\r?\n(.+\n)*?oid sha256:\w{64}\r?\nsize \d"
)


def is_pointer(file: str | Path) -> bool:
    return os.path.getsize(file) < _LONGEST and is_pointer_data(Path(file).read_bytes())


def is_pointer_data(data: bytes) -> bool:
    return len(data) < _LONGEST and bool(_POINTER.match(data))
