"""A result that is too long for the model: it gets the start and the end, and can read the middle in pages.

The middle is kept in the cache folder, so that a conversation which is resumed in another process finds it.
"""

import contextlib
import os
import re
import time
from pathlib import Path

import attrs

from skillhost._util import limits
from skillhost._util.folders import make_private_folder
from skillhost._util.log import logger
from skillhost._util.storage import cache_folder, write_atomically
from skillhost.errors import ToolError
from skillhost.session.resources import paged, split_page
from skillhost.session.settings import SessionSettings
from skillhost.tools import Result

_PATH = re.compile(r"result:[0-9a-f]{8}")
_SKILL_NAME = "results"
"""The read tool wants a skill's name, which counts for nothing here."""
_NOTICE_CHARS = 300
_KEPT_SECONDS = 24 * 60 * 60
_KEPT_PER_CONVERSATION = 8
_KEPT_BYTES = 1024 * 1024 * 1024


def is_too_long(result: Result, settings: SessionSettings) -> bool:
    return settings.result_chars is not None and len(result.text) > settings.result_chars


def cut(result: Result, settings: SessionSettings) -> Result:
    """The host still has the whole in `value`."""
    assert settings.result_chars is not None
    text = result.text
    room = max(settings.result_chars - _NOTICE_CHARS, settings.result_chars // 2)
    start = room * 3 // 4
    end = len(text) - (room - start)
    notice = f"{end - start:,} of this result's {len(text):,} characters are left out here."
    path = f"result:{os.urandom(4).hex()}"
    try:
        _keep(_file(path, settings), text[start:end], settings)
        notice += f" {settings.style.read_call(_SKILL_NAME, path)} reads them."
    except OSError as error:
        logger.warning("long result cannot be kept", exc_info=error)
    value = text if result.value is None else result.value
    return attrs.evolve(result, text=f"{text[:start]}\n[{notice}]\n{text[end:]}", value=value)


def read(written: str, settings: SessionSettings) -> Result | None:
    """A page of what `cut` left out. None if the path is not one that it gives."""
    path, page = split_page(written)
    if not _PATH.fullmatch(path):
        return None
    try:
        text = _file(path, settings).read_bytes().decode()
    except OSError:
        raise ToolError("The rest of that result is no longer kept.") from None

    def call_for(number: int) -> str:
        return settings.style.read_call(_SKILL_NAME, f"{path}#page={number}")

    return Result(text=paged(text, page, call_for, min(settings.result_chars or limits.PAGE_CHARS, limits.PAGE_CHARS)))


def _file(path: str, settings: SessionSettings) -> Path:
    return cache_folder() / "results" / f"{settings.folders.conversation}-{path.removeprefix('result:')}"


def _keep(file: Path, text: str, settings: SessionSettings) -> None:
    make_private_folder(file.parent)
    _remove_old(file.parent, settings.folders.conversation)
    write_atomically(file, text.encode(), durable=False)


def _remove_old(folder: Path, conversation: str) -> None:
    found = {}
    for file in folder.iterdir():
        with contextlib.suppress(FileNotFoundError):  # another process is at the same work
            found[file] = file.stat()
    own_files = 1  # the one that is about to be written
    size = 0
    for file, status in sorted(found.items(), key=lambda item: item[1].st_mtime, reverse=True):
        is_own = file.name.startswith(conversation)
        own_files += is_own
        size += status.st_size
        is_surplus = (is_own and own_files > _KEPT_PER_CONVERSATION) or size > _KEPT_BYTES
        if is_surplus or status.st_mtime < time.time() - _KEPT_SECONDS:
            file.unlink(missing_ok=True)
