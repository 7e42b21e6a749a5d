"""Skills inside installed distributions, found in place: packs, and the libraries that `pkg:` names."""

from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING

import attrs

from skillhost._util.text import quoted
from skillhost.diagnostics.diagnostic import Diagnostic, report
from skillhost.errors import MissingSourceError
from skillhost.hooks.contributions import Source, SourceOpener
from skillhost.hooks.entry_points import UntilNextInstall
from skillhost.hooks.specs import HookContext, hookimpl
from skillhost.skills.discovery import FolderScanner
from skillhost.skills.entries import SkillEntry

if TYPE_CHECKING:
    from skillhost.hooks.package_folders import Pack

Packs = Callable[[], Sequence["Pack"]]


@hookimpl
def skillhost_sources(context: HookContext) -> Iterator[Source | SourceOpener]:
    def open(source_string: str) -> Source | None:
        if not source_string.startswith("pkg:"):
            return None
        return _open(source_string.removeprefix("pkg:"), context.packs)

    yield SourceOpener(name="pkg", open=open, open_offline=open)
    # One source for them all, so that a refresh finds the packs that were installed since the start.
    yield Source(name="packs", scan=_Scanner(context.packs))


class _Scanner:
    """The `scan` of a source whose skills lie in installed packs, which may come and go between scans."""

    def __init__(self, packs: Packs) -> None:
        self._packs = packs
        self._scanners: dict[Pack, list[FolderScanner]] = {}

    def __call__(self) -> list[SkillEntry | Diagnostic]:
        scanners = {pack: self._scanners.get(pack) or _scanners_of(pack) for pack in self._packs()}
        self._scanners = scanners
        return [item for pack in scanners for item in _scan(pack, scanners[pack])]


def _scanners_of(pack: "Pack") -> list[FolderScanner]:
    return [FolderScanner(folder, label=f"{pack.distribution} {pack.version}".strip()) for folder in pack.folders]


def _scan(pack: "Pack", scanners: list[FolderScanner]) -> list[SkillEntry | Diagnostic]:
    try:
        items: list[SkillEntry | Diagnostic] = [item for scan in scanners for item in scan()]
    except OSError as error:
        message = f"Cannot list the skills of {pack.distribution}: {error.strerror}."
        return [report("source-failed", message, path=error.filename, provider=pack.distribution)]
    if pack.own_skills:
        items = [item for item in items if isinstance(item, Diagnostic) or item.folder in pack.own_skills]
    return items or [_empty(pack)]


def _empty(pack: "Pack") -> Diagnostic:
    message = f"{pack.distribution} {pack.version} has no skills in its package {quoted(pack.package)}."
    problem = report("bad-distribution", message, path=pack.folders[0], provider=pack.distribution)
    return attrs.evolve(problem, remedy="Its build may have dropped them: run skillhost check on the wheel.")


def _open(name: str, packs: Packs) -> Source:
    from skillhost.builtin.library_lookup import every_library, named

    find = UntilNextInstall(lambda: every_library() if name == "*" else named(name, packs))
    if name != "*" and not find():
        raise MissingSourceError(f"pkg:{name}: no installed distribution or package of that name has skills.")
    return Source(name=f"pkg:{name}", scan=_Scanner(find))
