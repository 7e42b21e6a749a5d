"""Skills in folders: any path given as a source, and the user's and the project's default sources."""

import os
from collections.abc import Iterator

from skillhost._util.storage import config_location
from skillhost.hooks.contributions import Source, SourceOpener
from skillhost.hooks.specs import HookContext, hookimpl
from skillhost.skills.discovery import FolderScanner
from skillhost.skills.entries import MANIFESTS

_AGENT_FOLDERS = (".claude", ".agents")


@hookimpl
def skillhost_sources(context: HookContext) -> Iterator[Source | SourceOpener]:
    yield SourceOpener(name="folder", priority=-100, open=_open, open_offline=_open)
    home = os.path.expanduser("~")
    user = [os.path.join(home, agent, "skills") for agent in _AGENT_FOLDERS]
    user.append(os.path.join(config_location(context.app), "skills"))
    project = [os.path.join(base, agent, "skills") for base in context.project_folders for agent in _AGENT_FOLDERS]
    for scope, folders in (("user", user), ("project", project)):
        for priority, folder in enumerate(folders, start=1):
            scan = FolderScanner(folder, default_source=True, users_own=scope == "user")
            yield Source(name=f"{scope}:{folder}", label=scope, scope=scope, priority=priority, scan=scan)  # type: ignore[arg-type]


def _open(source_string: str) -> Source | None:
    path = os.path.abspath(os.path.expanduser(source_string))
    is_manifest = os.path.basename(path).lower() in MANIFESTS and os.path.isfile(path)
    if is_manifest or os.path.isdir(path):
        return Source(
            name=path, label=source_string, scan=FolderScanner(os.path.dirname(path) if is_manifest else path)
        )
    return None
