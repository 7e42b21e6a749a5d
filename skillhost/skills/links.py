"""The relative links in a skill's Markdown."""

import posixpath
import re
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from markdown_it.rules_inline import StateInline

    Rule = Callable[[StateInline, bool], bool]

_QUERY_OR_FRAGMENT = re.compile(r"[#?].*", re.DOTALL)
_NOT_RELATIVE = re.compile(r"[A-Za-z][\w+.-]*:|[/\\~]|$")


class Link(NamedTuple):
    """A relative Markdown link or image."""

    path: str
    """From the skill's folder: decoded, with forward slashes, without `./`, query or fragment. May begin with `..`."""
    line: int


def find_links(markdown: str, first_line: int) -> Iterator[Link]:
    from urllib.parse import unquote

    from markdown_it import MarkdownIt, rules_inline

    parser = MarkdownIt()
    parser.inline.ruler.at("link", _noting_offset(rules_inline.link))
    parser.inline.ruler.at("image", _noting_offset(rules_inline.image))
    for block in parser.parse(markdown):
        line = first_line + (block.map[0] if block.map else 0)
        counted = 0  # the offset in the block up to which `line` has counted
        for token in block.children or ():
            address = str(token.attrGet("href") or token.attrGet("src") or "")
            target = unquote(_QUERY_OR_FRAGMENT.sub("", address))
            if "offset" in token.meta and not _NOT_RELATIVE.match(target):
                line += block.content.count("\n", counted, token.meta["offset"])
                counted = token.meta["offset"]
                yield Link(posixpath.normpath(target.replace("\\", "/")), line)


def _noting_offset(rule: "Rule") -> "Rule":
    """markdown-it knows the lines of a paragraph, but not where in it a link stands."""

    def noting(state: "StateInline", silent: bool) -> bool:
        offset = state.pos
        before = len(state.tokens)
        matched = rule(state, silent)
        if made := [token for token in state.tokens[before : before + 2] if token.type in ("link_open", "image")]:
            made[0].meta["offset"] = offset
        return matched

    return noting
