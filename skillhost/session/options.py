"""A session's settings, checked once."""

from collections.abc import Awaitable, Callable, Collection, Iterable, Mapping, Sequence
from os import PathLike
from typing import Any

import attrs

from skillhost.errors import ConfigError, StateError
from skillhost.formats import CODECS
from skillhost.formats.codec import Codec
from skillhost.hooks.contributions import PinPolicy
from skillhost.hooks.registry import PluginRegistry
from skillhost.scripts.runner import ScriptRunner
from skillhost.session.model_tools import NAMES, Style
from skillhost.session.state import State
from skillhost.skills.skill import Skill
from skillhost.tools import Tool

Approve = Callable[[Skill, Tool, Mapping[str, Any]], bool | Awaitable[bool | None] | None]
RunScript = Callable[[Skill, str, Sequence[str]], Any]
Locate = Callable[[Skill], str | PathLike[str] | None]


@attrs.frozen(kw_only=True)
class Options:
    format: str
    style_name: str
    expose: str
    catalog_chars: int
    codec: Codec
    style: Style
    policy: PinPolicy
    reserved: frozenset[str]
    deps: Any = attrs.field(repr=False)
    approve: Approve | None
    scripts: RunScript | None
    locate: Locate | None

    @property
    def dispatch(self) -> bool:
        return self.expose == "dispatch"


def choose(
    host: PluginRegistry,
    saved: State | None,
    shape: Mapping[str, Any],
    pin: str | PinPolicy,
    reserved: Iterable[str],
    deps: Any,
    approve: Approve | None,
    scripts: bool | RunScript,
    locate: Locate | None,
) -> Options:
    """`shape` holds the options that a state remembers, with None for each that was not given."""
    defaults: Mapping[str, Any] = saved or {"format": "openai-chat", "style": "default", "catalog_chars": 20_000}
    chosen: dict[str, Any] = {key: defaults.get(key) if value is None else value for key, value in shape.items()}
    codec = CODECS[_one_of("format", chosen["format"], CODECS)]
    if saved and chosen["format"] != saved["format"]:
        chosen["expose"] = shape["expose"]
    if saved and chosen["style"] != saved["style"]:
        raise StateError(f"The conversation began in the style {saved['style']!r}, whose tools its instructions name.")
    if not isinstance(chosen["catalog_chars"], int) or chosen["catalog_chars"] < 0:
        raise ConfigError("catalog_chars must be a whole number, zero or more.")
    if not isinstance(pin, PinPolicy):
        policies = {policy.name: policy for policy in host.contributions(PinPolicy)}
        pin = policies[_one_of("pin", pin, policies)]
    expose = chosen["expose"] or ("dispatch" if codec.fixed_tools else "native")
    return Options(
        format=chosen["format"],
        style_name=_one_of("style", chosen["style"], NAMES),
        expose=_one_of("expose", expose, ("native", "dispatch")),
        catalog_chars=chosen["catalog_chars"],
        codec=codec,
        style=Style(chosen["style"], reserved),
        policy=pin,
        reserved=frozenset(reserved),
        deps=deps,
        approve=approve,
        scripts=ScriptRunner() if scripts is True else scripts or None,
        locate=locate,
    )


def _one_of(option: str, value: str, choices: Collection[str]) -> str:
    if value not in choices:
        raise ConfigError(f"{option}={value!r} is not on offer. The choices are: {', '.join(choices) or 'none'}.")
    return value
