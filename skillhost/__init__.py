"""A runtime for Agent Skills that any agent loop can embed. Start with `Resolver`."""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from skillhost._util.storage import cache_folder as cache_folder
    from skillhost._util.storage import config_folder as config_folder
    from skillhost._util.storage import project_folders as project_folders
    from skillhost._util.storage import write_atomically as write_atomically
    from skillhost._util.text import estimate_tokens as estimate_tokens
    from skillhost.authoring.checking import check as check
    from skillhost.config.editing import edit_config as edit_config
    from skillhost.config.merged import merged_config as merged_config
    from skillhost.diagnostics.diagnostic import Diagnostic as Diagnostic
    from skillhost.errors import CodeChangedError as CodeChangedError
    from skillhost.errors import ConfigError as ConfigError
    from skillhost.errors import InvalidArgumentsError as InvalidArgumentsError
    from skillhost.errors import MissingSourceError as MissingSourceError
    from skillhost.errors import ResourceError as ResourceError
    from skillhost.errors import SkillError as SkillError
    from skillhost.errors import SkillhostError as SkillhostError
    from skillhost.errors import SourceError as SourceError
    from skillhost.errors import StateError as StateError
    from skillhost.errors import ToolError as ToolError
    from skillhost.errors import ToolTimeoutError as ToolTimeoutError
    from skillhost.errors import UnknownSkillError as UnknownSkillError
    from skillhost.errors import UnknownToolError as UnknownToolError
    from skillhost.errors import UntrustedCodeError as UntrustedCodeError
    from skillhost.hooks.contributions import Observer as Observer
    from skillhost.hooks.contributions import PinPolicy as PinPolicy
    from skillhost.hooks.contributions import Ranker as Ranker
    from skillhost.hooks.contributions import RenderContext as RenderContext
    from skillhost.hooks.contributions import Renderer as Renderer
    from skillhost.hooks.contributions import Source as Source
    from skillhost.hooks.contributions import SourceOpener as SourceOpener
    from skillhost.hooks.contributions import ToolLoader as ToolLoader
    from skillhost.hooks.contributions import Validator as Validator
    from skillhost.hooks.contributions import Verifier as Verifier
    from skillhost.hooks.event import Event as Event
    from skillhost.hooks.package_folders import Pack as Pack
    from skillhost.hooks.pin import Pin as Pin
    from skillhost.hooks.plugin import Plugin as Plugin
    from skillhost.hooks.runners import Runner as Runner
    from skillhost.hooks.script_run import ScriptRun as ScriptRun
    from skillhost.hooks.specs import HookContext as HookContext
    from skillhost.hooks.specs import hookimpl as hookimpl
    from skillhost.library.changes import Changes as Changes
    from skillhost.resolver import Resolver as Resolver
    from skillhost.scripts.launch import Launch as Launch
    from skillhost.scripts.launch import Outcome as Outcome
    from skillhost.scripts.loader_data import data_folder as data_folder
    from skillhost.scripts.runner import ScriptRunner as ScriptRunner
    from skillhost.session.catalog import Catalog as Catalog
    from skillhost.session.session import Session as Session
    from skillhost.skills.archives import ArchiveMember as ArchiveMember
    from skillhost.skills.archives import is_archive as is_archive
    from skillhost.skills.archives import read_archive as read_archive
    from skillhost.skills.discovery import FolderScanner as FolderScanner
    from skillhost.skills.entries import Collection as Collection
    from skillhost.skills.entries import FolderEntry as FolderEntry
    from skillhost.skills.entries import MemoryEntry as MemoryEntry
    from skillhost.skills.entries import SkillEntry as SkillEntry
    from skillhost.skills.match import Match as Match
    from skillhost.skills.requirements import Requirements as Requirements
    from skillhost.skills.skill import Skill as Skill
    from skillhost.tools import Media as Media
    from skillhost.tools import Result as Result
    from skillhost.tools import Tool as Tool
    from skillhost.tools import ToolCall as ToolCall
    from skillhost.tools import ToolContext as ToolContext
    from skillhost.tools import ToolSpec as ToolSpec
    from skillhost.tools import tool as tool

# Imported on first use, so that a skill's tool file or `skillhost --help` does not pay for the whole runtime.
_EXPORTS = {
    "scripts.loader_data": "data_folder",
    "scripts.launch": "Launch Outcome",
    "scripts.runner": "ScriptRunner",
    "authoring.checking": "check",
    "config.editing": "edit_config",
    "config.merged": "merged_config",
    "hooks.contributions": (
        "Observer PinPolicy Ranker RenderContext Renderer Source SourceOpener ToolLoader Validator Verifier"
    ),
    "session.catalog": "Catalog",
    "session.session": "Session",
    "diagnostics.diagnostic": "Diagnostic",
    "skills.archives": "ArchiveMember is_archive read_archive",
    "skills.discovery": "FolderScanner",
    "skills.entries": "Collection FolderEntry MemoryEntry SkillEntry",
    "errors": (
        "ConfigError MissingSourceError ResourceError SkillError SkillhostError SourceError StateError ToolError "
        "UnknownSkillError InvalidArgumentsError UnknownToolError UntrustedCodeError CodeChangedError ToolTimeoutError"
    ),
    "hooks.specs": "HookContext hookimpl",
    "hooks.runners": "Runner",
    "hooks.script_run": "ScriptRun",
    "hooks.event": "Event",
    "hooks.pin": "Pin",
    "hooks.plugin": "Plugin",
    "library.changes": "Changes",
    "hooks.package_folders": "Pack",
    "resolver": "Resolver",
    "skills.match": "Match",
    "skills.requirements": "Requirements",
    "skills.skill": "Skill",
    "_util.storage": "cache_folder config_folder project_folders write_atomically",
    "_util.text": "estimate_tokens",
    "tools": "Media Result Tool ToolCall ToolContext ToolSpec tool",
}
_HOMES = {name: module for module, names in _EXPORTS.items() for name in names.split()}

if not TYPE_CHECKING:
    __all__ = sorted(_HOMES)

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'skillhost' has no attribute {name!r}")
        value = globals()[name] = getattr(importlib.import_module(f"skillhost.{_HOMES[name]}"), name)
        return value

    def __dir__() -> list[str]:
        return __all__
