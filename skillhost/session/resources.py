"""A skill's files as the model reads them: text in pages, images and PDFs attached, folders as lists."""

import posixpath
import re
from collections.abc import Callable
from typing import TYPE_CHECKING

from skillhost._util import limits
from skillhost._util.text import inert
from skillhost.activation.results import caption, is_viewable, viewable_type
from skillhost.errors import InvalidArgumentsError
from skillhost.session.loaded_skills import LoadedSkills
from skillhost.session.model_tools import Style
from skillhost.session.rendering import shown_folder
from skillhost.session.settings import SessionSettings
from skillhost.skills.skill import Skill
from skillhost.tools import Media, Result

if TYPE_CHECKING:
    from skillhost.library.reading import Target

_PAGE = re.compile(r"#page=(?P<number>\d{1,6})$")


def split_page(resource: str) -> tuple[str, int]:
    """Split `path#page=N` into the path and the page number, which is 1 by default."""
    suffix = _PAGE.search(resource[-20:])
    return (resource.removesuffix(suffix[0]), int(suffix["number"])) if suffix else (resource, 1)


def resolve(loaded: LoadedSkills, settings: SessionSettings, skill: Skill, written: str) -> "Target":
    """Find the file that the model means by a path, however the skill's text writes it. Raises `ResourceError`."""
    from skillhost.library.reading import Reader

    return Reader(loaded.visible, loaded.model_may_load).resolve(skill, written, shown_folder(skill, settings))


def read(target: "Target", page: int, name: str, style: Style) -> Result:
    """Read a page of a file, or of a folder's listing. `name` is the name that the model knows the skill by."""
    path = target.path
    if path.endswith("/"):
        return present("\n".join(map(inert, target.listing)).encode(errors="replace"), path, page, name, style)
    return present(target.skill.read_listed(path), path, page, name, style)


def present(data: bytes, path: str, page: int, name: str, style: Style) -> Result:
    """Turn the bytes of the file `path` of the skill `name` into a result: a page of text, or an attachment."""
    text = _as_text(data)
    if text is None:
        return _binary(path, data)
    return Result(text=_page_of(text, page, lambda number: style.read_call(name, f"{path}#page={number}")) or "[empty]")


def page_starts(text: str, start: int, end: int, page_chars: int) -> list[int]:
    """Where each page of `text[start:end]` begins. Pages break at the end of a line where possible."""
    starts = [start]
    while end - starts[-1] > page_chars:
        latest = starts[-1] + page_chars
        starts.append(text.rfind("\n", latest - page_chars // 2, latest) + 1 or latest)
    return starts


def page_ending(page: int, pages: int, call_for: Callable[[int], str]) -> str:
    """The line that tells the model how to get the next page, if any.

    Raises `InvalidArgumentsError` for a wrong page.
    """
    if not 1 <= page <= pages:
        raise InvalidArgumentsError(f"There is no page {page}; the last is {pages}.")
    return "" if page == pages else f"\n[Page {page} of {pages}. Continue with {call_for(page + 1)}.]"


def _page_of(text: str, page: int, call_for: Callable[[int], str]) -> str:
    """One page of a text, with the line that tells the model how to get the next."""
    bounds = [*page_starts(text, 0, len(text), limits.PAGE_CHARS), len(text)]
    ending = page_ending(page, len(bounds) - 1, call_for)
    return text[bounds[page - 1] : bounds[page]] + ending


def _as_text(data: bytes) -> str | None:
    try:
        return None if b"\0" in data or viewable_type(data) else data.decode("utf-8-sig")
    except UnicodeDecodeError:
        return None


def _binary(path: str, data: bytes) -> Result:
    import mimetypes

    # A new table, since the module's shared one depends on the machine's settings.
    named = Media(data=b"", media_type=mimetypes.MimeTypes().guess_type(path)[0] or "application/octet-stream")
    media_type = viewable_type(data) or ("application/octet-stream" if is_viewable(named) else named.media_type)
    media = Media(data=data, media_type=media_type, name=inert(posixpath.basename(path)))
    advice = " It is not UTF-8 text; save it as UTF-8 to have it read." if media_type.startswith("text/") else ""
    return Result(text=caption(media) + advice, parts=(media,), value=data)
