"""Agent plugins and marketplaces: the manifests with which Claude, Codex, Cursor and Agent Plugins 1.0 group skills.

These are not skillhost's own plugins, which are Python distributions. A manifest only names skills and their
servers, so one that cannot be read counts as absent.
"""

import json
import os
import re
from collections.abc import Container, Iterator
from typing import Any, NamedTuple

from skillhost._util import limits
from skillhost._util.folders import is_within

VENDOR_FOLDERS = (".claude-plugin", ".codex-plugin", ".cursor-plugin")
MARKERS = frozenset({*VENDOR_FOLDERS, "plugin.json", ".agents"})
"""A folder with none of these children is neither an agent plugin nor a marketplace."""

_MARKETPLACES = (
    ".claude-plugin/marketplace.json",
    ".cursor-plugin/marketplace.json",
    ".agents/plugins/marketplace.json",
)
_PORTABLE_SCHEMA = "https://agent-plugins.org/schemas/"
_PORTABLE_NAME = r"(?!.*(--|\.\.))[a-z0-9]([a-z0-9.-]{0,62}[a-z0-9])?"
_BAD_NAME = "Its name must be 1 to 64 lowercase letters and digits, with single hyphens or dots between them."
_MCP_FILES = (".mcp.json", "mcp.json")


class PluginManifest(NamedTuple):
    """What the manifests in a plugin's root say."""

    name: str | None
    skill_folders: list[str]
    """Real folders that it names for its skills, beside `skills/`."""
    only_skills_folder: bool = False
    """Agent Plugins 1.0 takes the direct children of `skills/`, and nothing else."""
    fault: str | None = None
    """Why the manifest is invalid, if it is."""


class MarketplaceItem(NamedTuple):
    """One plugin of a marketplace."""

    name: str
    root: str | None
    """Its real folder, or None if it lives elsewhere."""
    skill_folders: list[str]
    file: str
    """The marketplace that lists it."""


def read_plugin(folder: str, children: Container[str]) -> PluginManifest | None:
    """What the folder's manifests say, or None if it is not the root of an agent plugin."""
    vendors = [read_json(folder, vendor, "plugin.json") for vendor in VENDOR_FOLDERS if vendor in children]
    portable = _portable_manifest(folder) if "plugin.json" in children else {}
    if vendors:
        manifests = [*vendors, portable]
        name = next(filter(None, map(_name_of, manifests)), None)
        if name is None and not any(vendors) and any(read_marketplaces(folder)):
            return None  # the vendor's folder holds only a marketplace
        folders = [path for manifest in vendors for path in _folders(folder, folder, manifest.get("skills"))]
        return PluginManifest(name, folders)
    if not portable:
        return None
    name = _name_of(portable)
    if name and re.fullmatch(_PORTABLE_NAME, name):
        return PluginManifest(name, [], only_skills_folder=True)
    return PluginManifest(None, [], fault=_BAD_NAME)


def is_plugin_root(folder: str) -> bool:
    has_vendor_manifest = any(_is_file(f"{folder}/{vendor}/plugin.json") for vendor in VENDOR_FOLDERS)
    return has_vendor_manifest or (_is_file(f"{folder}/plugin.json") and bool(_portable_manifest(folder)))


def _is_file(path: str) -> bool:
    """As `os.path.isfile`, but several times faster for a missing file, since `os.access` raises no exception."""
    return os.access(path, os.F_OK) and os.path.isfile(path)


def _portable_manifest(folder: str) -> dict[str, Any]:
    """The Agent Plugins manifest. Many programs have a plugin.json, so it is recognised by its `$schema`."""
    manifest = read_json(folder, "plugin.json")
    return manifest if str(manifest.get("$schema")).startswith(_PORTABLE_SCHEMA) else {}


def read_marketplaces(folder: str) -> Iterator[MarketplaceItem]:
    for relative in _MARKETPLACES:
        file = os.path.join(folder, *relative.split("/"))
        marketplace = read_json(file)
        metadata = marketplace.get("metadata")
        base = _inside(folder, folder, metadata.get("pluginRoot") if isinstance(metadata, dict) else None)
        plugins = marketplace.get("plugins")
        for plugin in plugins if isinstance(plugins, list) else ():
            if name := _name_of(plugin):
                source = plugin.get("source")
                if isinstance(source, dict) and source.get("source") == "local":
                    source = source.get("path")
                root = _inside(folder, base or folder, source) or _inside(folder, folder, source)
                yield MarketplaceItem(name, root, _folders(folder, root, plugin.get("skills")) if root else [], file)


def mcp_config_files(root: str) -> list[str]:
    """The files that declare a plugin's MCP servers, by their paths from its root."""
    found = list(_MCP_FILES)
    for vendor in VENDOR_FOLDERS:
        servers = read_json(root, vendor, "plugin.json").get("mcpServers")
        for item in servers if isinstance(servers, list) else [servers]:
            if item:  # also where it only names a file: a digest must cover that choice, and a copy needs it
                found.append(f"{vendor}/plugin.json")
            if isinstance(item, str):
                found.append(item)
    real_paths = (os.path.realpath(os.path.join(root, path)) for path in found if "\0" not in path)
    inside = [real for real in real_paths if os.path.isfile(real) and is_within(real, root)]
    return list(dict.fromkeys(os.path.relpath(real, root).replace(os.sep, "/") for real in inside))


def read_json(*parts: str) -> dict[str, Any]:
    """The object in a JSON file, or an empty one if there is none to be had."""
    path = os.path.join(*parts)
    try:
        if not os.path.isfile(path) or os.path.getsize(path) > limits.CONFIG_BYTES:
            return {}
        with open(path, "rb") as file:
            data = json.load(file)
    except (OSError, ValueError, RecursionError):
        return {}
    return data if isinstance(data, dict) else {}


def _name_of(plugin: object) -> str | None:
    name = plugin.get("name") if isinstance(plugin, dict) else None
    return name if isinstance(name, str) and name.isprintable() and 0 < len(name) <= limits.NAME_CHARS else None


def _folders(root: str, base: str, listed: object) -> list[str]:
    """The real folders within `root` that `listed` names. It is one relative path or a list of them."""
    candidates = (_inside(root, base, relative) for relative in (listed if isinstance(listed, list) else [listed]))
    return [path for path in candidates if path]


def _inside(root: str, base: str, relative: object) -> str | None:
    """The real folder that `relative` names from `base`, if it lies within `root`."""
    if not isinstance(relative, str) or "\0" in relative:
        return None
    real = os.path.realpath(os.path.join(base, relative))
    return real if os.path.isdir(real) and is_within(real, root) else None
