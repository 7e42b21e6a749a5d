"""The keyword options of `Resolver.session`, and making a session from them.

A new option goes in `SessionOptions`, in `SessionSettings`, in the signature of `Resolver.session`, and in the
docstring of `Session`.
"""

import fnmatch
import os
from collections.abc import Callable, Collection, Iterable, Mapping
from os import PathLike
from typing import TYPE_CHECKING, Any, Literal, TypedDict

from skillhost._util import limits
from skillhost.errors import ConfigError, StateError
from skillhost.formats import FORMATS, Format, codec_of
from skillhost.formats.media_limits import IMAGES, PDF
from skillhost.hooks.contributions import PinPolicy, Renderer
from skillhost.hooks.registry import PluginRegistry
from skillhost.library.visible import VisibleSkills
from skillhost.scripts.choice import Scripts, choose_runner
from skillhost.scripts.folders import Folders, Tenant
from skillhost.session.host_tools import HostTools
from skillhost.session.model_tools import STYLE_NAMES, Style, StyleName
from skillhost.session.session import Session
from skillhost.session.settings import Approve, Delegate, Locate, SessionSettings, TimeLimit
from skillhost.tools import Tool

if TYPE_CHECKING:
    from skillhost.session.state import State

__all__ = ["Approve", "Delegate", "Locate", "Scripts", "SessionOptions", "SharedOptions", "make_session"]

_DEFAULTS = {"format": "openai-chat", "style": "default", "catalog_chars": 20_000}


class SharedOptions(TypedDict, total=False):
    """The options that `Resolver.session` and every adapter take. `Session` explains each."""

    style: StyleName | None
    expose: Literal["native", "dispatch"] | None
    pin: str | PinPolicy
    catalog_chars: int | None
    suggest: int
    preload: Iterable[str]
    reserved: Iterable[str]
    approve: Approve | None
    scripts: Scripts
    workspace: str | PathLike[str] | None
    locate: Locate | None
    host_tools: Iterable[Tool | str]
    delegate: Delegate | None
    media: Iterable[str] | None
    tool_timeout: float | Literal["default"] | None
    result_chars: int | None


class SessionOptions(SharedOptions, total=False):
    """All the options of `Resolver.session`: the shared ones, and those that an adapter sets itself."""

    format: Format | None
    deps: Any
    state: Mapping[str, Any] | str | bytes | None


def make_session(
    current_skills: Callable[[], VisibleSkills], registry: PluginRegistry, tenant: Tenant, options: SessionOptions
) -> Session:
    """Check the options and make a session.

    Raises `ConfigError` for a wrong option, or `StateError` for a bad state.
    """
    state = None
    if (given_state := options.get("state")) is not None:
        from skillhost.session.state import parse_state

        state = parse_state(given_state)
        if state["tenant"] not in ("", tenant.id):  # its system prompt would show this tenant another's skills
            raise StateError("The session state belongs to another tenant. Resume it in a view with the same tenant=.")
    settings = _settings(options, state, registry, tenant)
    return Session(current_skills, registry, settings, _names(options.get("preload", ())), state)


def _settings(
    options: SessionOptions, state: "State | None", registry: PluginRegistry, tenant: Tenant
) -> SessionSettings:
    defaults: Mapping[str, Any] = state or _DEFAULTS

    def given_or_default(option: str) -> Any:
        value = options.get(option)
        return defaults[option] if value is None else value

    format = _one_of("format", given_or_default("format"), FORMATS)
    style = given_or_default("style")
    if state and style != state["style"]:
        raise StateError(f"The conversation began in the style {state['style']!r}, and its style cannot change.")
    catalog_chars = given_or_default("catalog_chars")
    if not isinstance(catalog_chars, int) or catalog_chars < 0:
        raise ConfigError("catalog_chars must be a whole number, zero or more.")
    suggest = options.get("suggest", 8)
    if not isinstance(suggest, int) or suggest < 0:
        raise ConfigError("suggest must be a whole number, zero or more.")
    result_chars = options.get("result_chars", limits.RESULT_CHARS)
    if result_chars is not None and not (isinstance(result_chars, int) and result_chars > 0):
        raise ConfigError("result_chars must be a whole number above zero, or None for no limit.")
    reserved = frozenset(_names(options.get("reserved", ())))
    scripts = choose_runner(options.get("scripts"), registry)
    session_id = state["id"] if state else os.urandom(8).hex()
    workspace = options.get("workspace") or scripts.workspace
    host_tools = HostTools(options.get("host_tools", ()))
    return SessionSettings(
        id=session_id,
        format=format,
        codec=codec_of(format),
        style=Style(_one_of("style", style, STYLE_NAMES), reserved | host_tools.names),
        expose=_one_of("expose", options.get("expose") or _default_expose(format, state), ("native", "dispatch")),
        catalog_chars=catalog_chars,
        suggest=suggest,
        pin_policy=_pin_policy(options.get("pin", "all"), registry),
        reserved=reserved,
        deps=options.get("deps"),
        approve=_function("approve", options.get("approve")),
        runner=scripts.runner,
        tenant=tenant,
        folders=Folders(tenant, session_id, state["folders"] if state else None, workspace),
        locate=_function("locate", options.get("locate")),
        host_tools=host_tools,
        delegate=_function("delegate", options.get("delegate")),
        renderers=registry.contributions(Renderer),
        media=_media_types(options.get("media")),
        time_limit=_time_limit(options.get("tool_timeout", "default")),
        result_chars=result_chars,
    )


def _time_limit(seconds: object) -> TimeLimit:
    if seconds == "default":
        return TimeLimit(limits.TOOL_SECONDS, is_default=True)
    if seconds is not None and not (isinstance(seconds, int | float) and seconds > 0):
        raise ConfigError("tool_timeout must be a number of seconds above zero, or None for no limit.")
    return TimeLimit(seconds)


def _media_types(patterns: Iterable[str] | None) -> frozenset[str] | None:
    """The types that the option `media` names. None leaves the choice to the format."""
    if patterns is None:
        return None
    if not isinstance(patterns, Iterable):
        raise ConfigError(f"media must list media types, such as ['image/*', {PDF!r}], not be {patterns!r}.")
    known = IMAGES | {PDF}
    named: set[str] = set()
    for pattern in _names(patterns):
        matching = fnmatch.filter(known, str(pattern).strip().lower())
        if not matching:
            raise ConfigError(f"media={pattern!r} is not available. The choices are: {', '.join(sorted(known))}.")
        named.update(matching)
    return frozenset(named)


def _function(option: str, value: Callable[..., Any] | None) -> Callable[..., Any] | None:
    if not callable(value) and value:
        raise ConfigError(f"{option} must be a function, not {type(value).__name__}.")
    return value or None


def _default_expose(format: str, state: "State | None") -> str:
    if state and state["format"] == format:
        return state["expose"]
    return "dispatch" if codec_of(format).fixed_tools else "native"


def _pin_policy(pin: str | PinPolicy, registry: PluginRegistry) -> PinPolicy:
    if isinstance(pin, PinPolicy):
        return pin
    policies = {policy.name: policy for policy in registry.contributions(PinPolicy)}
    return policies[_one_of("pin", pin, policies)]


def _one_of(option: str, value: str, choices: Collection[str]) -> str:
    if value not in choices:
        raise ConfigError(f"{option}={value!r} is not available. The choices are: {', '.join(choices) or 'none'}.")
    return value


def _names(names: Iterable[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)
