"""The plugin's hook. Every resolver imports this module, so it imports the rest of the plugin only when needed."""

import functools
import os
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Literal

from skillhost import Diagnostic, HookContext, Source, SourceOpener, config_folder, hookimpl

if TYPE_CHECKING:
    from pathlib import Path

CONFIG = "skillhost.toml"


@hookimpl
def skillhost_sources(context: HookContext) -> Iterator[Source | SourceOpener]:
    """Open remote source strings, and tell the resolver about the copies that were made for other agents."""
    yield SourceOpener(
        name="remote",
        priority=-10,  # below the default, so that a plugin made for one site or scheme is asked first
        open=functools.partial(_open, "host", ()),
        open_offline=functools.partial(_open, "project", context.project_folders),
        open_for_user=lambda text: _open("user", [config_folder(context.app)], text),
    )
    if "user" in context.scopes:
        yield _copies_source("user", [config_folder(context.app)])
    if "project" in context.scopes:
        yield _copies_source("project", context.project_folders)


def _open(named_by: Literal["host", "user", "project"], lock_folders: "Sequence[Path]", text: str) -> Source | None:
    """Open a source string, or return None if it is not a remote one.

    A project's sources are always served from its lock file, the host's never, and the user's if `add --global` has
    locked them.
    """
    if os.path.isdir(text):
        return None
    from skillhost_remote import source_strings, sources

    address = source_strings.parse(text)
    if address is None:
        return None
    if named_by == "project" or sources.find_in_locks(address, lock_folders):
        return sources.locked(address, lock_folders)
    return sources.live(address)


def _copies_source(scope: Literal["user", "project"], config_folders: "Sequence[Path]") -> Source:
    """Make a source without skills, which stops copies from shadowing their originals and reports edited copies."""

    def configs() -> "list[Path]":
        return [folder / CONFIG for folder in config_folders if os.path.exists(folder / CONFIG)]

    def copy_locations() -> set[str]:
        if not (found := configs()):
            return set()
        from skillhost_remote.targets import lookup

        return lookup.copy_locations(found, is_global=scope == "user")

    def edited_copies() -> list[Diagnostic]:
        if not (found := configs()):
            return []
        from skillhost_remote.targets import lookup

        return lookup.edited_copies(found, is_global=scope == "user")

    return Source(name=f"copies:{scope}", label=scope, scope=scope, scan=edited_copies, copies=copy_locations)
