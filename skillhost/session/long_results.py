"""Shortening a result that is too long. The model gets the start and the end, and can read the middle in pages.

The middle is kept in the cache folder, so that a conversation which is resumed in another process still finds it. Its
file is a zip with one member for each page, so that neither writing nor reading copies the whole text.
"""

import collections
import contextlib
import itertools
import os
import re
import time
import zlib
from pathlib import Path
from typing import NamedTuple

import attrs

from skillhost._util import limits
from skillhost._util.folders import make_private_folder
from skillhost._util.log import logger
from skillhost._util.storage import cache_folder
from skillhost.errors import ToolError
from skillhost.session.resources import page_ending, page_starts, split_page
from skillhost.session.settings import SessionSettings
from skillhost.tools import Result

_PATH = re.compile(r"result:[0-9a-f]{8}")
_SKILL_NAME = "results"
"""The read tool requires a skill's name, so the model is given this one. It is ignored."""
_NOTICE_CHARS = 300
_KEPT_SECONDS = 24 * 60 * 60
_KEPT_PER_CONVERSATION = 8
_KEPT_BYTES = 1024 * 1024 * 1024
_LEAST_COUNTED_BYTES = 256 * 1024
"""A smaller file counts as this size. That limits the number of files, and so the time that a clean-up takes."""


class _KeptFile(NamedTuple):
    """The file with the middle of one result. These sort from oldest to newest."""

    written: float
    name: str
    counted_bytes: int


def is_too_long(result: Result, settings: SessionSettings) -> bool:
    return settings.result_chars is not None and len(result.text) > settings.result_chars


def cut(result: Result, settings: SessionSettings) -> Result:
    """Return the result without the middle of its text. The host still has all of it in `value`."""
    assert settings.result_chars is not None
    text = result.text
    room = max(settings.result_chars - _NOTICE_CHARS, settings.result_chars // 2)
    start = room * 3 // 4
    end = len(text) - (room - start)
    notice = f"{end - start:,} of this result's {len(text):,} characters are left out here."
    path = f"result:{os.urandom(4).hex()}"
    page_chars = min(settings.result_chars, limits.PAGE_CHARS)
    try:
        _keep(_file(path, settings), text, [*page_starts(text, start, end, page_chars), end])
        notice += f" {settings.style.read_call(_SKILL_NAME, path)} reads them."
    except OSError as error:
        logger.warning("long result cannot be kept", exc_info=error)
    value = text if result.value is None else result.value
    return attrs.evolve(result, text=f"{text[:start]}\n[{notice}]\n{text[end:]}", value=value)


def read(written: str, settings: SessionSettings) -> Result | None:
    """Return a page of what `cut` left out, or None if the path is not one that `cut` gives to the model."""
    path, page = split_page(written)
    if not _PATH.fullmatch(path):
        return None
    import zipfile

    def call_for(number: int) -> str:
        return settings.style.read_call(_SKILL_NAME, f"{path}#page={number}")

    try:
        with zipfile.ZipFile(_file(path, settings)) as pages:
            ending = page_ending(page, len(pages.namelist()), call_for)
            return Result(text=pages.read(str(page)).decode() + ending)
    except (OSError, zipfile.BadZipFile):
        raise ToolError("The rest of that result is no longer kept.") from None


def _file(path: str, settings: SessionSettings) -> Path:
    tenant = zlib.crc32(ascii(settings.tenant.names).encode())
    return cache_folder() / "results" / f"{tenant:08x}-{settings.folders.conversation}-{path.removeprefix('result:')}"


def _keep(file: Path, text: str, page_bounds: list[int]) -> None:
    import zipfile

    make_private_folder(file.parent)
    for name in _surplus(file):
        file.with_name(name).unlink(missing_ok=True)
    with zipfile.ZipFile(file, "x") as pages:
        for number, (start, end) in enumerate(itertools.pairwise(page_bounds), 1):
            pages.writestr(str(number), text[start:end])


def _surplus(new_file: Path) -> list[str]:
    """The files to delete before a new one is written.

    They are the expired files, the oldest of this conversation if it has too many, and, while the folder is too large,
    the oldest of the tenant that takes the most room.
    """
    conversation, _, _ = new_file.name.rpartition("-")
    files = _kept_files(new_file.parent)
    own = [file for file in files if file.name.startswith(conversation)]
    expiry = time.time() - _KEPT_SECONDS
    surplus = {*own[: 1 - _KEPT_PER_CONVERSATION], *(file for file in files if file.written < expiry)}

    by_tenant: dict[str, collections.deque[_KeptFile]] = collections.defaultdict(collections.deque)
    sizes: collections.Counter[str] = collections.Counter()
    for file in files:
        if file not in surplus:
            tenant, _, _ = file.name.partition("-")
            by_tenant[tenant].append(file)
            sizes[tenant] += file.counted_bytes
    while sizes.total() > _KEPT_BYTES:
        heaviest = max(sizes, key=lambda tenant: sizes[tenant])
        oldest = by_tenant[heaviest].popleft()
        sizes[heaviest] -= oldest.counted_bytes
        surplus.add(oldest)
    return [file.name for file in surplus]


def _kept_files(folder: Path) -> list[_KeptFile]:
    """The files in the folder, oldest first."""
    files = []
    with os.scandir(folder) as entries:
        for entry in entries:
            with contextlib.suppress(FileNotFoundError):  # another process has just deleted it
                status = entry.stat()
                files.append(_KeptFile(status.st_mtime, entry.name, max(status.st_size, _LEAST_COUNTED_BYTES)))
    return sorted(files)
