"""The hook. Every resolver imports this module, so all else waits until a spelling may be ours."""

import functools
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from skillhost import HookContext, Source, SourceOpener, hookimpl


@hookimpl
def skillhost_sources(context: HookContext) -> Iterator[SourceOpener]:
    # Below the default priority, so that a plugin made for one site or scheme is asked first.
    offline = functools.partial(_open, project_folders=context.project_folders)
    yield SourceOpener(name="remote", priority=-10, open=_open, open_offline=offline)


def _open(spelling: str, project_folders: Sequence[Path] | None = None) -> Source | None:
    if os.path.isdir(spelling):
        return None
    from skillhost_remote import sources, spellings

    if (address := spellings.parse(spelling)) is None:
        return None
    return sources.live(address) if project_folders is None else sources.locked(address, project_folders)
