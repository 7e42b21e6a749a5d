"""The hook. Every resolver imports this module, so all else waits until a spelling may be ours."""

import functools
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Literal

from skillhost import HookContext, Source, SourceOpener, config_folder, hookimpl


@hookimpl
def skillhost_sources(context: HookContext) -> Iterator[Source | SourceOpener]:
    # Below the default priority, so that a plugin made for one site or scheme is asked first.
    offline = functools.partial(_open, project_folders=context.project_folders)
    for_user = functools.partial(_open_for_user, folder=config_folder(context.app))
    yield SourceOpener(name="remote", priority=-10, open=_open, open_offline=offline, open_for_user=for_user)
    if "user" in context.scopes:
        yield _copies("user", [config_folder(context.app)])
    if "project" in context.scopes:
        yield _copies("project", context.project_folders)


def _open(spelling: str, project_folders: Sequence[Path] | None = None) -> Source | None:
    if os.path.isdir(spelling):
        return None
    from skillhost_remote import sources, spellings

    if (address := spellings.parse(spelling)) is None:
        return None
    return sources.live(address) if project_folders is None else sources.locked(address, project_folders)


def _open_for_user(spelling: str, folder: Path) -> Source | None:
    """What `add --global` locked is served from the lock, and any other source live."""
    if os.path.isdir(spelling):
        return None
    from skillhost_remote import lockfile, spellings

    address = spellings.parse(spelling)
    is_locked = address is not None and lockfile.find(lockfile.read(folder), address) is not None
    return _open(spelling, [folder] if is_locked else None)


def _copies(scope: Literal["user", "project"], config_folders: Sequence[Path]) -> Source:
    """It has no skills. It keeps the copies for other agents from shadowing their originals, and reports edits."""
    from skillhost_remote.copies import Copies

    copies = Copies(config_folders, is_global=scope == "user")
    return Source(name=f"copies:{scope}", label=scope, scope=scope, scan=copies.edits, copies=copies.locations)
