"""Links that lead to no file, and files that no text mentions."""

import posixpath
import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping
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
    """The text of each of these files, up to a size limit and with LF line ends. Binary files are left out."""
    found = {}
    for path in sorted(paths):
        if path == skill.entry.manifest and skill.manifest_text is not None:
            found[path] = skill.manifest_text
            continue
        try:
            data = skill.entry.read(path, _TEXT_BYTES)[:_TEXT_BYTES]
        except (OSError, OverflowError):
            continue  # a model cannot read it either
        if path == skill.entry.manifest or b"\0" not in data:
            found[path] = data.decode("utf-8-sig", "replace").replace("\r\n", "\n")
    return found


def faulty_links(skill: Skill, *, has_shared_files: bool) -> Iterator[Diagnostic]:
    """A finding for each link in the body that leads to none of the skill's own or shared files."""
    links = skill.links()
    if not links:
        return
    own = _with_their_folders([skill.entry.manifest, *skill.files()])
    own_by_folded = {path.casefold(): path for path in sorted(own)}
    unresolved = {path for link in links if _needs_a_file(path := _composed(link.path)) and path not in own}
    # Following the skill's mentions is slow, and only shared files and variables such as ${SKILL_DIR} need it.
    if any(has_shared_files or path.startswith(("$", "{")) for path in unresolved):
        unresolved = _less_mentioned(skill, unresolved)
    for link in links:
        path = _composed(link.path)
        line = None if skill.packaged else link.line
        if path not in own and (actual := own_by_folded.get(path.casefold())):
            yield finding("link-case", skill, f"The link says {path!r}, but the name is {actual!r}.", line=line)
        elif path in unresolved and path.partition("/")[0] == "..":
            yield finding("link-outside", skill, f"The link to {path!r} leaves the skill.", line=line)
        elif path in unresolved:
            yield finding("broken-link", skill, f"The skill has no readable file {path!r}.", line=line)


def _needs_a_file(path: str) -> bool:
    """A model loads another skill by its name, and a bare word, as in [title](url), is a placeholder."""
    is_other_skill = path.startswith("../") and path.endswith("/SKILL.md")
    return not is_other_skill and ("." in path or "/" in path)


def _less_mentioned(skill: Skill, paths: set[str]) -> set[str]:
    """The paths without those that lead to a file or folder that the skill names and may read."""
    for mention in skill.mentions():
        paths = paths - _with_their_folders([mention.target])
        if mention.source == skill.entry.manifest:  # it may be written from the plugin's root, or with a variable
            paths = paths - {posixpath.normpath(_composed(unquote(mention.written.partition("#")[0])))}
        if not paths:
            break
    return paths


def _with_their_folders(paths: Iterable[str]) -> set[str]:
    files = [PurePosixPath(_composed(path)) for path in paths]
    return {str(path) for file in files for path in (file, *file.parents)}


def unmentioned(skill: Skill, texts: Mapping[str, str]) -> Iterator[Diagnostic]:
    """A finding for each file that no other file names."""
    unseen = {path: _names_for(path) for path in skill.files() if not _CONVENTIONAL.fullmatch(path)}
    # SKILL.md goes first, since it usually names them all, and then no other text has to be split into words.
    for source in sorted(texts, key=lambda path: path != skill.entry.manifest):
        if not unseen:
            return
        words = set(_WORD.findall(_folded(texts[source])))
        mentioned = {name for word in words for name in _names_in(word, in_code=not source.endswith(".md"))}
        unseen = {path: names for path, names in unseen.items() if path == source or mentioned.isdisjoint(names)}
    for path in unseen:
        yield finding("unmentioned-file", skill, f"Nothing mentions {path!r}.", file=path)


def _names_for(path: str) -> list[str]:
    """The names that count as a mention of a file: its own, a folder's above it, and its module's."""
    file = PurePosixPath(_folded(path))
    last_word = _WORD.findall(file.name)[-1:]  # the whole name, unless that has a space
    folders = [f"{folder}/" for folder in file.parts[:-1]]
    module = [] if file.suffix == ".md" else [f"import {file.stem}"]
    return [*last_word, *folders, *module]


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
