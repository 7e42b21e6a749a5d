"""The hooks. Each is called once, when a resolver is built, and yields records."""

from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any

import pluggy

from skillhost._util.records import frozen
from skillhost.hooks.contributions import (
    Contribution,
    Observer,
    PinPolicy,
    Ranker,
    Renderer,
    Source,
    SourceOpener,
    ToolLoader,
    Validator,
    Verifier,
)
from skillhost.hooks.runners import Runner

if TYPE_CHECKING:
    from pathlib import Path

    from skillhost.hooks.package_folders import Pack

hookspec = pluggy.HookspecMarker("skillhost")
hookimpl = pluggy.HookimplMarker("skillhost")
"""The decorator that marks a function or method of a plugin as the implementation of a hook."""


@frozen(kw_only=True)
class HookContext:
    """What a plugin may know about the resolver being built. A hook may leave its `context` parameter out."""

    app: str
    """The host's name for its user folder, `~/.config/<app>`."""
    scopes: frozenset[str]
    """The scopes whose default sources the host asked for."""
    strict: bool
    """Whether the resolver raises on a departure from the specification."""
    project_folders: "tuple[Path, ...]"
    """From the repository's root down to the working folder; empty without the project scope."""
    settings: Callable[..., dict[str, Any]]
    """`settings(key=default, ...)` returns the defaults, overlaid with the plugin's table of the config."""
    packs: "Callable[[], Sequence[Pack]]"
    """Gives the skills packs that are installed at the time of the call, and not blocked."""


@hookspec
def skillhost_sources(context: HookContext) -> Iterable[Source | SourceOpener]:
    """Default sources, and openers for a source string such as `s3://`."""
    raise NotImplementedError


@hookspec
def skillhost_validators(context: HookContext) -> Iterable[Validator]:
    """Rules that turn a skill into diagnostics."""
    raise NotImplementedError


@hookspec
def skillhost_verifiers(context: HookContext) -> Iterable[Verifier]:
    """Ways to trust a skill's exact content, such as by its signature."""
    raise NotImplementedError


@hookspec
def skillhost_tool_loaders(context: HookContext) -> Iterable[ToolLoader]:
    """Ways to get tools from a skill that is being loaded."""
    raise NotImplementedError


@hookspec
def skillhost_script_runners(context: HookContext) -> Iterable[Runner]:
    """Named ways to run scripts. Installing one offers it; the host picks it."""
    raise NotImplementedError


@hookspec
def skillhost_renderers(context: HookContext) -> Iterable[Renderer]:
    """Steps that turn a skill's text into what the model gets, such as expanding a template."""
    raise NotImplementedError


@hookspec
def skillhost_rankers(context: HookContext) -> Iterable[Ranker]:
    """Named ways to order the skills for a request. Installing one offers it; the host picks it."""
    raise NotImplementedError


@hookspec
def skillhost_pin_policies(context: HookContext) -> Iterable[PinPolicy]:
    """Named policies for what survives compaction. Installing one offers it; the host picks it."""
    raise NotImplementedError


@hookspec
def skillhost_observers(context: HookContext) -> Iterable[Observer]:
    """Listeners for each `Event`, such as a load, a call or a refresh."""
    raise NotImplementedError


YIELDS: dict[str, tuple[type[Contribution], ...]] = {
    "skillhost_sources": (Source, SourceOpener),
    "skillhost_validators": (Validator,),
    "skillhost_verifiers": (Verifier,),
    "skillhost_tool_loaders": (ToolLoader,),
    "skillhost_renderers": (Renderer,),
    "skillhost_rankers": (Ranker,),
    "skillhost_script_runners": (Runner,),
    "skillhost_pin_policies": (PinPolicy,),
    "skillhost_observers": (Observer,),
}
