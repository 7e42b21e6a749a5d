"""A runtime for Agent Skills that any agent loop can embed. Start with `Resolver`."""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from skillhost.code.scripts import ScriptRunner as ScriptRunner
    from skillhost.config_editing import edit_config as edit_config
    from skillhost.contributions import Event as Event
    from skillhost.contributions import Observer as Observer
    from skillhost.contributions import Pin as Pin
    from skillhost.contributions import PinPolicy as PinPolicy
    from skillhost.contributions import Source as Source
    from skillhost.contributions import SourceOpener as SourceOpener
    from skillhost.contributions import ToolLoader as ToolLoader
    from skillhost.contributions import Validator as Validator
    from skillhost.conversation.catalog import Catalog as Catalog
    from skillhost.conversation.session import Session as Session
    from skillhost.diagnostics import Diagnostic as Diagnostic
    from skillhost.discovery import FolderScanner as FolderScanner
    from skillhost.entries import FolderEntry as FolderEntry
    from skillhost.entries import MemoryEntry as MemoryEntry
    from skillhost.entries import SkillEntry as SkillEntry
    from skillhost.errors import ConfigError as ConfigError
    from skillhost.errors import MissingSourceError as MissingSourceError
    from skillhost.errors import ResourceError as ResourceError
    from skillhost.errors import SkillError as SkillError
    from skillhost.errors import SkillhostError as SkillhostError
    from skillhost.errors import SourceError as SourceError
    from skillhost.errors import StateError as StateError
    from skillhost.errors import ToolError as ToolError
    from skillhost.errors import UnknownSkillError as UnknownSkillError
    from skillhost.hookspecs import HookContext as HookContext
    from skillhost.hookspecs import hookimpl as hookimpl
    from skillhost.host import Plugin as Plugin
    from skillhost.installed import Pack as Pack
    from skillhost.library.changes import Changes as Changes
    from skillhost.resolver import Resolver as Resolver
    from skillhost.skill import Skill as Skill
    from skillhost.storage import cache_folder as cache_folder
    from skillhost.storage import project_folders as project_folders
    from skillhost.storage import write_atomically as write_atomically
    from skillhost.text import estimate_tokens as estimate_tokens
    from skillhost.tools import Media as Media
    from skillhost.tools import Result as Result
    from skillhost.tools import Tool as Tool
    from skillhost.tools import ToolCall as ToolCall
    from skillhost.tools import ToolContext as ToolContext
    from skillhost.tools import ToolSpec as ToolSpec
    from skillhost.tools import tool as tool

# Imported on first use, so that a skill's tool file or `skillhost --help` does not pay for the whole runtime.
_EXPORTS = {
    "code.scripts": "ScriptRunner",
    "config_editing": "edit_config",
    "contributions": "Event Observer Pin PinPolicy Source SourceOpener ToolLoader Validator",
    "conversation.catalog": "Catalog",
    "conversation.session": "Session",
    "diagnostics": "Diagnostic",
    "discovery": "FolderScanner",
    "entries": "FolderEntry MemoryEntry SkillEntry",
    "errors": (
        "ConfigError MissingSourceError ResourceError SkillError SkillhostError SourceError StateError ToolError "
        "UnknownSkillError"
    ),
    "hookspecs": "HookContext hookimpl",
    "host": "Plugin",
    "library.changes": "Changes",
    "installed": "Pack",
    "resolver": "Resolver",
    "skill": "Skill",
    "storage": "cache_folder project_folders write_atomically",
    "text": "estimate_tokens",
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
