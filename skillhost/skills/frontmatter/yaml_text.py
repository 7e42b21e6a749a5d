"""YAML through libyaml, with every scalar left as the text that was typed."""

import contextlib
import re
from typing import Any, NamedTuple

from yaml import (
    AliasEvent,
    MappingEndEvent,
    MappingStartEvent,
    ScalarEvent,
    SequenceEndEvent,
    SequenceStartEvent,
    StreamEndEvent,
    YAMLError,
)

from skillhost._util import limits
from skillhost.errors import SkillhostError
from skillhost.skills.frontmatter.simple_lines import read_simple_lines

try:
    # libyaml's event parser, without PyYAML's constructor and resolver. The type stubs lack this export.
    from yaml.cyaml import CParser  # type: ignore[attr-defined]

    _Parser: Any = CParser
except ImportError:
    _Parser = None


class Problem(NamedTuple):
    """A fault in a manifest, which becomes a diagnostic once the file's path is added."""

    code: str
    line: int | None
    message: str


_MOST_PROBLEMS = 50
_TOO_DEEP = f"nests deeper than {limits.YAML_DEPTH} levels"
_STANDARD_TAGS = tuple(
    f"tag:yaml.org,2002:{kind}" for kind in ("str", "int", "float", "bool", "null", "timestamp", "binary")
)


class Refusal(Exception):
    """A file cannot be read, or cannot be a skill. `problem` says why."""

    def __init__(self, code: str, line: int | None, message: str) -> None:
        super().__init__(code, line, message)
        self.problem = Problem(code, line, message)


class RichSyntax(NamedTuple):
    """A use of YAML that goes beyond plain block style."""

    line: int
    """Counts from zero."""
    name: str


def require_libyaml() -> None:
    if _Parser is None:
        raise SkillhostError(
            "skillhost needs PyYAML with libyaml, and this PyYAML was built without it. "
            "Install a wheel: pip install --force-reinstall --only-binary :all: pyyaml"
        )


class Loader:
    """A reader of YAML texts that builds their values from libyaml's events, within our limits.

    PyYAML's own composer recurses in C and expands aliases without bound.
    The texts that one loader reads share their anchors, and one allowance for expanding them.
    """

    __slots__ = ("anchors", "expanded", "first_line", "next_event", "offset", "problems", "text")

    def __init__(self) -> None:
        self.anchors: dict[str, Any] = {}
        self.expanded = 0

    def load(self, text: str, first_line: int, problems: list[Problem]) -> Any:
        """The text's one document, or None if it is not valid YAML."""
        self.first_line = first_line
        leading, offset = read_simple_lines(text)
        if offset == len(text):
            return leading
        self.text = text
        self.offset = offset
        self.problems = problems
        parser = _Parser(text[offset:])
        next_event = parser.get_event
        self.next_event = next_event
        known = len(problems)
        try:
            next_event()
            if type(next_event()) is StreamEndEvent:
                return {}
            if not leading:
                document = self.build(next_event(), 0)
            elif type(next_event()) is MappingStartEvent:
                document = self.mapping(leading, 1)
            else:
                raise YAMLError("only keys can follow keys")
            if parser.raw_parse() == 2:  # only the ends of the document and the stream remain
                return document
        except YAMLError as error:
            # libyaml reads ahead, and may meet its own limit before ours.
            if "maximum nesting depth" in (getattr(error, "problem", None) or ""):
                raise Refusal("too-large", first_line, f"The frontmatter {_TOO_DEEP}.") from None
        del problems[known:]
        return None

    def build(self, event: Any, depth: int) -> Any:
        kind = type(event)
        if depth > limits.YAML_DEPTH:
            raise self.past_limit(event, _TOO_DEEP)
        if kind is ScalarEvent:
            if event.tag is not None and event.tag not in _STANDARD_TAGS:
                raise YAMLError("text that begins with ! is not a tag")
            value = event.value
        elif kind is MappingStartEvent:
            value = self.mapping({}, depth + 1)
        elif kind is SequenceStartEvent:
            value = []
            while type(item := self.next_event()) is not SequenceEndEvent:
                value.append(self.build(item, depth + 1))
        elif kind is AliasEvent and event.anchor in self.anchors:
            return self.expand(self.anchors[event.anchor], event, depth)
        else:
            raise YAMLError("text that begins with * is not an alias")
        if event.anchor is not None:
            self.anchors[event.anchor] = value
        return value

    def mapping(self, mapping: dict[str, Any], depth: int) -> dict[str, Any]:
        """Add the keys and values up to the end of the current mapping to `mapping`, and return it."""
        next_event = self.next_event
        while type(event := next_event()) is not MappingEndEvent:
            # Most of a cold start is spent here, so plain scalars skip the call to `build`.
            if type(event) is ScalarEvent and not (event.tag or event.anchor):
                key = event.value
            elif type(key := self.build(event, depth)) is not str:
                raise YAMLError("a key must be text")
            if key in mapping and len(self.problems) < _MOST_PROBLEMS:
                self.problems.append(duplicate(key, self.line_of(event)))
            event = next_event()
            is_plain = type(event) is ScalarEvent and not (event.tag or event.anchor)
            mapping[key] = event.value if is_plain else self.build(event, depth)
        return mapping

    def expand(self, value: Any, alias: Any, depth: int) -> Any:
        self.expanded += len(value) + 8
        if self.expanded > limits.YAML_EXPANDED_CHARS:
            raise self.past_limit(alias, f"has aliases that expand past {limits.YAML_EXPANDED_CHARS:,} characters")
        if depth > limits.YAML_DEPTH:
            raise self.past_limit(alias, _TOO_DEEP)
        if isinstance(value, dict):
            return {self.expand(k, alias, depth): self.expand(v, alias, depth + 1) for k, v in value.items()}
        return [self.expand(item, alias, depth + 1) for item in value] if isinstance(value, list) else value

    def past_limit(self, event: Any, what: str) -> Refusal:
        return Refusal("too-large", self.line_of(event), f"The frontmatter {what}.")

    def line_of(self, event: Any) -> int:
        """The number of the event's line in the file."""
        return self.first_line + self.text.count("\n", 0, self.offset) + _line_of(event, self.text[self.offset :])


def first_rich_syntax(text: str) -> RichSyntax | None:
    with contextlib.suppress(YAMLError):
        for event in iter(_Parser(text).get_event, None):
            for attribute, name in (("flow_style", "flow style"), ("anchor", "an anchor"), ("tag", "a tag")):
                if getattr(event, attribute, None):
                    return RichSyntax(_line_of(event, text), name)
    return None


def _line_of(event: Any, text: str) -> int:
    """The event's line, from zero. libyaml also counts three Unicode separators as line ends, and editors do not."""
    return re.findall("[\n\x85\u2028\u2029]", text)[: event.start_mark.line].count("\n")


def duplicate(key: str, line: int, counts: str = "last") -> Problem:
    return Problem("duplicate-key", line, f"The key {key[:80]!r} appears twice; the {counts} value counts.")
