"""Whether a skill's text and its files agree."""

import posixpath
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import PurePosixPath
from urllib.parse import unquote

from skillhost import Diagnostic, Skill
from skillhost_lint.codes import finding

_TEXT_BYTES = 4 * 1024 * 1024
_WORD = re.compile(r"[\w./-]+")
# Hosts, installers and people find these by their names.
_CONVENTIONAL = re.compile(
    r"(tools|tests?|evals?|agents)/.*|(.*/)?("
    r"(licen[cs]e|notice|readme|changelog|requirements|third.party)[^/]*|__\w+__\.py|[^/]*\.lock"
    r"|(mcp|skill|package|package-lock)\.json|pyproject\.toml|skill\.oms\.sig)",
    re.IGNORECASE,
)


def texts(skill: Skill, paths: Iterable[str]) -> dict[str, str]:
    """The start of each of these files that is text, with plain line ends."""
    found = {}
    for path in sorted(paths):
        try:
            data = skill.entry.read(path, _TEXT_BYTES)[:_TEXT_BYTES]
        except (OSError, OverflowError):
            continue  # a model cannot read it either
        if path == skill.entry.manifest or b"\0" not in data:
            found[path] = data.decode("utf-8-sig", "replace").replace("\r\n", "\n")
    return found


def faulty_links(skill: Skill, shared: Sequence[str]) -> Iterator[Diagnostic]:
    files = [PurePosixPath(_composed(path)) for path in (skill.entry.manifest, *skill.files(), *shared)]
    present = {str(path) for file in files for path in (file, *file.parents)}
    if shared:  # such a file may also be named from the plugin's root, or by a variable
        named = (mention.written for mention in skill.mentions() if mention.source == skill.entry.manifest)
        present |= {posixpath.normpath(_composed(unquote(written.partition("#")[0]))) for written in named}
    by_folded = {path.casefold(): path for path in sorted(present)}
    for target, line in skill.links():
        place = None if skill.packaged else line
        if (path := _composed(target)) in present:
            continue
        if path.partition("/")[0] == "..":
            if not path.endswith("/SKILL.md"):  # a model can load that skill by its name
                yield finding("link-outside", skill, f"The link to {path!r} leaves the skill.", line=place)
        elif actual := by_folded.get(path.casefold()):
            yield finding("link-case", skill, f"The link says {path!r}, but the name is {actual!r}.", line=place)
        elif "." in path or "/" in path:  # a bare word, as in [title](url), is a template's blank
            yield finding("broken-link", skill, f"The skill has no readable file {path!r}.", line=place)


def unmentioned(skill: Skill, texts: Mapping[str, str]) -> Iterator[Diagnostic]:
    mentions: dict[str, set[str]] = defaultdict(set)
    for path, text in texts.items():
        for word in set(_WORD.findall(_folded(text))):
            for name in _names_in(word, in_code=not path.endswith(".md")):
                mentions[name].add(path)
    for path in skill.files():
        file = PurePosixPath(_folded(path))
        # A name with a space is sought by its last word.
        names = [*_WORD.findall(file.name)[-1:], *(f"{folder}/" for folder in file.parts[:-1])]
        names += [] if file.suffix == ".md" else [f"import {file.stem}"]
        if not _CONVENTIONAL.fullmatch(path) and not any(mentions[name] - {path} for name in names):
            yield finding("unmentioned-file", skill, f"Nothing mentions {path!r}.", file=path)


def _names_in(word: str, *, in_code: bool) -> list[str]:
    """The file, folder or module that a word such as `scripts/run.py`, `assets/` or `lib.helpers` could name."""
    *folders, last = word.rstrip(".").split("/")
    if not last:
        return [f"{folder}/" for folder in folders[-1:]]
    if in_code:
        return [last, f"{last}/", *(f"import {module}" for module in last.split("."))]
    return [last, f"{last}/"] if folders else [last]


def _composed(text: str) -> str:
    return unicodedata.normalize("NFC", text)


def _folded(text: str) -> str:
    return _composed(unquote(text)).casefold()
