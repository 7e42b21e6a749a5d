"""The entry points that installed distributions register with skillhost. Listing them imports none of their code."""

import functools
import importlib
import os
import sys
import time
from collections.abc import Callable, Iterator
from typing import Generic, NamedTuple, TypeVar

from skillhost.diagnostics.diagnostic import Diagnostic, describe, report
from skillhost.hooks import distributions
from skillhost.hooks.distributions import Distribution

T = TypeVar("T")

PLUGINS = "skillhost"
PACKS = "skillhost.skills"
COMMANDS = "skillhost.commands"
_INSTALL_NS = 10_000_000_000


class EntryPoint(NamedTuple):
    """One line of an `entry_points.txt`: `name = module:attribute`, under the heading `[group]`."""

    group: str
    name: str
    module: str
    attribute: str

    def load(self) -> object:
        """Import the module, and return it or its attribute."""
        module = importlib.import_module(self.module)
        return functools.reduce(getattr, self.attribute.split("."), module) if self.attribute else module

    def points_at(self, target: object) -> bool:
        """Whether loading it would give `target`. Nothing is imported."""
        loaded = sys.modules.get(self.module)
        return loaded is not None and target is (getattr(loaded, self.attribute, None) if self.attribute else loaded)


class Registration(NamedTuple):
    """An entry point in one of skillhost's groups, with the distribution that declares it."""

    entry_point: EntryPoint
    distribution: str
    version: str
    owner: Distribution


class Registrations(NamedTuple):
    """Every registration that is installed, and a problem for each distribution whose metadata is broken."""

    found: list[Registration]
    problems: list[Diagnostic]


def registrations() -> Registrations:
    """The installed registrations, sorted by name, so that their order is the same on every machine."""
    found = []
    problems = []
    for distribution in filter(_mentions_skillhost, distributions.installed()):
        try:
            name, version = distributions.name_and_version(distribution)
            found += [Registration(point, name, version, distribution) for point in _entry_points(distribution)]
        except Exception as error:
            folder = str(getattr(distribution, "_path", "")) or None
            problems.append(report("bad-distribution", f"Its metadata is broken: {describe(error)}.", path=folder))
    found.sort(key=lambda item: (item.entry_point.name, item.distribution))
    return Registrations(found, sorted(problems, key=str))


def _mentions_skillhost(distribution: Distribution) -> bool:
    try:
        return "[skillhost" in (distribution.read_text("entry_points.txt") or "")
    except UnicodeDecodeError as error:
        return b"[skillhost" in error.object
    except OSError:
        return False


def _entry_points(distribution: Distribution) -> Iterator[EntryPoint]:
    """Those in skillhost's groups. Raises `ValueError` for a malformed one."""
    group = ""
    for line in map(str.strip, (distribution.read_text("entry_points.txt") or "").splitlines()):
        if line.startswith("[") and line.endswith("]"):
            group = line[1:-1]
        elif group in (PLUGINS, PACKS, COMMANDS) and line and not line.startswith(("#", ";")):
            name, _, value = line.partition("=")
            target, _, _extras = value.partition("[")
            module, _, attribute = target.partition(":")
            if not module.strip():
                raise ValueError(f"the entry point {line!r} is not of the form name = module:attribute")
            yield EntryPoint(group, name.strip(), module.strip(), attribute.strip())


class UntilNextInstall(Generic[T]):
    """A function whose result is cached until something is installed, upgraded or uninstalled."""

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
