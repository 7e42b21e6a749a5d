"""What a skill's tool is, and what calling one gives back."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, TypeVar, overload

import attrs

from skillhost._util.text import sendable
from skillhost.skills.skill import Skill

if TYPE_CHECKING:
    import typing_extensions

    Deps = typing_extensions.TypeVar("Deps", default=Any)
else:
    Deps = TypeVar("Deps")


@attrs.frozen(kw_only=True, eq=False)
class Tool:
    """A function that the model may call once its skill is loaded. The handler may be sync or async."""

    handler: Callable[..., Any] = attrs.field(repr=False)
    name: str = attrs.Factory(lambda self: getattr(self.handler, "__name__", ""), takes_self=True)
    description: str | None = None
    """Defaults to the handler's docstring."""
    approval: bool = False
    """Whether a call waits for a yes."""
    parameters: Mapping[str, Any] | type | None = attrs.field(default=None, repr=False)
    """A pydantic model, or a JSON Schema, in place of the handler's type hints."""
    timeout: float | None = None
    """In seconds, in place of the session's `tool_timeout`."""

    def __attrs_post_init__(self) -> None:
        if not callable(self.handler):
            raise TypeError(f"A tool's handler must be callable, not {type(self.handler).__name__}.")
        if not isinstance(self.name, str):
            raise TypeError(f"A tool's name must be a string, not {type(self.name).__name__}.")
        if not self.name:
            raise ValueError("A tool needs a name. Pass name= if its handler has none.")
        if self.timeout is not None and not self.timeout > 0:
            raise ValueError(f"A tool's timeout must be a number of seconds above zero, not {self.timeout!r}.")

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self.handler(*args, **kwargs)


@overload
def tool(handler: Callable[..., Any], /) -> Tool: ...
@overload
def tool(
    *, name: str | None = None, description: str | None = None, approval: bool = False, timeout: float | None = None
) -> Callable[[Callable[..., Any]], Tool]: ...
def tool(
    handler: Callable[..., Any] | None = None,
    /,
    *,
    name: str | None = None,
    description: str | None = None,
    approval: bool = False,
    timeout: float | None = None,
) -> Tool | Callable[[Callable[..., Any]], Tool]:
    """Make a function a `Tool`. It can still be called as before."""

    def define(function: Callable[..., Any]) -> Tool:
        return Tool(
            handler=function,
            name=name or function.__name__,
            description=description,
            approval=approval,
            timeout=timeout,
        )

    if handler is not None and not callable(handler):
        raise TypeError(f"@tool takes a function. To name the tool, write @tool(name={handler!r}).")
    return define if handler is None else define(handler)


@attrs.frozen(kw_only=True)
class ToolContext(Generic[Deps]):
    """Type a handler's parameter with this to receive it. The model never sees that parameter."""

    deps: Deps = attrs.field(repr=False)
    skill: Skill
    call_id: str | None = None


@attrs.frozen(kw_only=True)
class ToolSpec:
    """A tool as the model sees it, in no provider's format."""

    name: str
    description: str
    parameters: Mapping[str, Any]


@attrs.frozen(kw_only=True)
class ToolCall:
    """A call in a model's reply. `arguments` is a mapping or a JSON string, as the provider gave it."""

    name: str
    arguments: Any
    id: str | None = None


@attrs.frozen(kw_only=True)
class Media:
    """Bytes with a media type, from a skill's file or a tool."""

    data: bytes = attrs.field(repr=False)
    media_type: str
    name: str = "file"


@attrs.frozen(kw_only=True)
class Result:
    """The outcome of a call. Only `text` and `parts` go to the model."""

    text: str = attrs.field(converter=sendable)
    parts: tuple[Media, ...] = ()
    value: Any = None
    """What the handler returned."""
    is_error: bool = False
    exception: BaseException | None = None
    needs_approval: bool = False
    """The call did not run. Repeat it with `approved=True` once someone has said yes."""
    code_digest: str | None = None
    """With `needs_approval`, stands for the code that the question is about. `Session.call` takes it with the yes."""
    files: tuple[Path, ...] = ()
    """What a script or command made or changed in the workspace."""
    pinned: bool = False
    """The text is a skill's instructions, which must stay in context."""
    problems: tuple[str, ...] = ()
    """For a skill's instructions, the passages of `text` that quote why a tool failed to load."""
    rendered: Mapping[str, str] = attrs.field(factory=dict, repr=False)
    """For a load, what the host's renderers made of each skill's text. `Session.recall` takes it back."""
