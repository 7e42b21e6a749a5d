"""What installed distributions register with us. Nothing of theirs is imported here."""

import os
import re
import sys
import time
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Generic, NamedTuple, TypeVar

import attrs

from skillhost.diagnostics.diagnostic import Diagnostic, describe, report

if TYPE_CHECKING:
    from importlib_metadata import EntryPoint, IDistribution

T = TypeVar("T")

PLUGINS = "skillhost"
PACKS = "skillhost.skills"
COMMANDS = "skillhost.commands"
_INSTALL_NS = 10_000_000_000


@attrs.frozen
class Registration:
    """An entry point in one of our groups, with the distribution that declares it."""

    entry_point: "EntryPoint"
    distribution: str
    version: str

    def points_at(self, target: object) -> bool:
        module, _, attribute = self.entry_point.value.partition(":")
        loaded = sys.modules.get(module)
        return loaded is not None and target is (getattr(loaded, attribute, None) if attribute else loaded)


class Registrations(NamedTuple):
    """Every registration that is installed, and a problem for each distribution whose metadata is broken."""

    found: list[Registration]
    problems: list[Diagnostic]


@attrs.frozen(kw_only=True)
class Pack:
    """A package that an installed distribution offers as a folder of skills."""

    package: str
    distribution: str
    version: str
    folders: tuple[str, ...]
    """Where the package lies."""
    own_skills: frozenset[str] | None = None
    """For a namespace that other distributions may share, the folders of this one's skills."""


def normalize(distribution: str) -> str:
    return re.sub(r"[-_.]+", "-", distribution).lower()


def distributions(name: str | None = None) -> Iterable["IDistribution"]:
    """In the order of `sys.path`, so that the first of a name is the one in use."""
    # Imported late, because importing it replaces the standard library's distribution finder.
    import importlib_metadata

    return importlib_metadata.distributions(name=name)


def in_use(distribution: "IDistribution") -> "IDistribution":
    """The copy that Python would import, when several are installed."""
    return next(iter(distributions(distribution.name)), distribution)


def name_and_version(distribution: "IDistribution") -> tuple[str, str]:
    metadata = distribution.metadata  # parsed anew on each access
    return metadata["Name"], metadata["Version"]


def registrations() -> Registrations:
    """Our entry points, in an order that owes nothing to the file system."""
    by_distribution: dict[str, list[Registration]] = {}
    problems = set()
    for distribution in filter(_mentions_us, distributions()):
        try:
            used = in_use(distribution)
            points = [point for point in used.entry_points if point.group in (PLUGINS, PACKS, COMMANDS)]
            name, version = name_and_version(used)
            by_distribution[normalize(name)] = [Registration(point, name, version) for point in points]
        except Exception as error:
            folder = str(getattr(distribution, "_path", "")) or None
            problems.add(report("bad-distribution", f"Its metadata is broken: {describe(error)}.", path=folder))
    found = [registration for group in by_distribution.values() for registration in group]
    found.sort(key=lambda item: (item.entry_point.name, item.distribution))
    return Registrations(found, sorted(problems, key=str))


def _mentions_us(distribution: "IDistribution") -> bool:
    try:
        return "[skillhost" in (distribution.read_text("entry_points.txt") or "")
    except UnicodeDecodeError as error:
        return b"[skillhost" in error.object
    except OSError:
        return False


class UntilNextInstall(Generic[T]):
    """A function whose result is kept until something is installed, upgraded or uninstalled."""

    def __init__(self, compute: Callable[[], T]) -> None:
        self._compute = compute
        self._kept: tuple[object, T] | None = None

    def __call__(self) -> T:
        stamp = [_stamp(folder) for folder in sys.path]
        if self._kept is not None:
            kept_stamp, result = self._kept
            if kept_stamp == stamp:
                return result
        result = self._compute()
        self._kept = (stamp, result)  # one assignment, since threads share it
        return result


def _stamp(folder: str) -> object:
    try:
        modified = os.stat(folder or ".").st_mtime_ns
    except (OSError, TypeError, ValueError):
        return None
    # An installer goes on writing after it has made its folders, so look once more when it must have finished.
    return folder, modified, time.time_ns() - modified > _INSTALL_NS
