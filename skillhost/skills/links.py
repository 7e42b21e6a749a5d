"""The relative links in a skill's Markdown."""

import posixpath
import re
from collections.abc import Iterator
from typing import NamedTuple
from urllib.parse import unquote

_POSSIBLE_RELATIVE_LINK = re.compile(r"\][(:](?! ?(?:https?:|#))")
"""Every link has its address after `](`, or after the `]:` of a reference definition."""
_QUERY_OR_FRAGMENT = re.compile(r"[#?].*", re.DOTALL)
_NOT_RELATIVE = re.compile(r"[A-Za-z][\w+.-]*:|[/\\~]|$")


class Link(NamedTuple):
    """A relative Markdown link or image."""

    path: str
    """The path from the skill's folder, which may begin with `..`.

    It is percent-decoded and has forward slashes, and it has no `./`, query or fragment.
    """
    line: int
    """The line on which the link begins, counted from 1 at the top of the file."""


def find_links(markdown: str, first_line: int) -> Iterator[Link]:
    """The relative links and images outside code and HTML, in order. `markdown` begins on line `first_line`."""
    possible = [found.start() for found in _POSSIBLE_RELATIVE_LINK.finditer(markdown)]
    if not possible:  # spares three skills in four the parser
        return
    # A definition may be used anywhere. Otherwise no link begins after the last address, and we can stop there.
    has_definitions = any(markdown.startswith("]:", start) for start in possible)
    last_start = len((markdown if has_definitions else markdown[: possible[-1]]).encode(errors="replace"))
    encoded = markdown.encode(errors="replace")  # the parser's offsets count bytes
    line = first_line
    counted_to = 0
    for address, offset in _addresses(encoded.decode(), last_start):
        target = unquote(_QUERY_OR_FRAGMENT.sub("", address))
        if not _NOT_RELATIVE.match(target):
            line += encoded.count(b"\n", counted_to, offset)
            counted_to = offset
            yield Link(posixpath.normpath(target.replace("\\", "/")), line)


def _addresses(markdown: str, last_start: int) -> Iterator[tuple[str, int]]:
    """The address of each link and image, with the byte offset at which it begins, up to the offset `last_start`."""
    import pyromark

    end_of_image = 0  # an image's description is plain text, even where it looks like a link
    for event, span in pyromark.events_with_range(markdown):
        if isinstance(event, str) or "Start" not in event or span["start"] < end_of_image:
            continue
        if span["start"] > last_start:
            return
        match event:
            case {"Start": {"Image": {"dest_url": str(address)}}}:
                end_of_image = span["end"]
                yield address, span["start"]
            case {"Start": {"Link": {"dest_url": str(address), "link_type": kind}}} if kind != "Email":
                yield address, span["start"]
