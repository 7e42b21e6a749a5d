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
    if not _POSSIBLE_RELATIVE_LINK.search(markdown):  # spares three skills in four the parser
        return
    encoded = markdown.encode(errors="replace")  # the parser's offsets count bytes
    line = first_line
    counted_to = 0
    for address, offset in _addresses(encoded.decode()):
        target = unquote(_QUERY_OR_FRAGMENT.sub("", address))
        if not _NOT_RELATIVE.match(target):
            line += encoded.count(b"\n", counted_to, offset)
            counted_to = offset
            yield Link(posixpath.normpath(target.replace("\\", "/")), line)


def _addresses(markdown: str) -> Iterator[tuple[str, int]]:
    """The address of each link and image, with the byte offset at which it begins."""
    import pyromark

    end_of_image = 0  # an image's description is plain text, even where it looks like a link
    for event, span in pyromark.events_with_range(markdown):
        if isinstance(event, str) or "Start" not in event or span["start"] < end_of_image:
            continue
        match event:
            case {"Start": {"Image": {"dest_url": str(address)}}}:
                end_of_image = span["end"]
                yield address, span["start"]
            case {"Start": {"Link": {"dest_url": str(address), "link_type": kind}}} if kind != "Email":
                yield address, span["start"]
