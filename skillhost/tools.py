"""Tools, the calls that a model makes to them, and their results."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, Generic, TypeVar, overload

import attrs

from skillhost._util.records import frozen
from skillhost._util.text import sendable
from skillhost.skills.skill import Skill

if TYPE_CHECKING:
    from pathlib import Path

    import typing_extensions

    Deps = typing_extensions.TypeVar("Deps", default=Any)
else:
    Deps = TypeVar("Deps")


@attrs.frozen(kw_only=True, eq=False)
class Tool:
    """A function that the model may call once its skill is loaded. Most tools are made with the `tool` decorator.

    Calling a `Tool` calls its handler directly, without any check of the arguments or any approval.
    """

    handler: Callable[..., Any] = attrs.field(repr=False)
    """The function to run, which may be sync or async. Its type hints become the schema of its parameters."""
    name: str = attrs.Factory(lambda self: getattr(self.handler, "__name__", ""), takes_self=True)
    """The name that the model calls it by. The default is the handler's name."""
    description: str | None = None
    """What the model is told that the tool does. The default is the handler's docstring."""
    approval: bool = False
    """Whether each call must be approved before it runs."""
    parameters: Mapping[str, Any] | type | None = attrs.field(default=None, repr=False)
    """A pydantic model or a JSON Schema to use in place of the handler's type hints. Calls are checked against it."""
    timeout: float | None = None
    """The time limit for one call, in seconds. It overrides the session's `tool_timeout`."""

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
    """Turn a function into a `Tool`. Use it as `@tool` or `@tool(...)`. The function can still be called as before.

    Args:
        handler: The function, which may be sync or async. Its type hints become the schema of its parameters.
        name: The name that the model calls it by. The default is the function's name.
        description: What the model is told that the tool does. The default is the function's docstring.
        approval: Whether each call must be approved before it runs.
        timeout: The time limit for one call, in seconds. It overrides the session's `tool_timeout`.
    """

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


@frozen(kw_only=True)
class ToolContext(Generic[Deps]):
    """What a tool can know about the call that it is answering.

    To receive it, give the handler a parameter with this type. The model never sees that parameter.
    """

    deps: Deps = attrs.field(repr=False)
    """The value that the host passed as the session's `deps`."""
    skill: Skill
    """The skill that the tool was called for. Use `skill.path` to find the skill's files."""
    call_id: str | None = None
    """The provider's id of the call, if the session was given one."""


@frozen(kw_only=True)
class ToolSpec:
    """A tool's definition as the model sees it, independent of any provider's format."""

    name: str
    """The name that the model calls it by."""
    description: str
    """What the tool does."""
    parameters: Mapping[str, Any]
    """The JSON Schema of its arguments."""


@frozen(kw_only=True)
class ToolCall:
    """One tool call in a model's reply."""

    name: str
    """The name of the tool."""
    arguments: Any
    """The arguments as the provider gave them: a mapping, or its JSON text."""
    id: str | None = None
    """The provider's id of the call, if it has one."""


@frozen(kw_only=True)
class Media:
    """An image, a PDF or other binary content, from a skill's file or a tool. A tool may return one."""

    data: bytes = attrs.field(repr=False)
    """The content."""
    media_type: str
    """Its media type, such as "image/png"."""
    name: str = "file"
    """The name that the model is told, such as the file's name."""


@frozen(kw_only=True)
class Result:
    """The outcome of a call. Only `text` and `parts` go to the model; the other fields are for the host."""

    text: str = attrs.field(converter=sendable)
    """What the model reads."""
    parts: tuple[Media, ...] = ()
    """The attachments, such as images and PDFs."""
    value: Any = None
    """What the tool returned, before it was turned into text or shortened."""
    is_error: bool = False
    """Whether the call failed or did not run."""
    exception: BaseException | None = None
    """The exception that made the call fail, if there was one."""
    needs_approval: bool = False
    """Whether the call did not run because it needs approval. Once it has that, repeat it with `approved=True`."""
    code_digest: str | None = None
    """With `needs_approval`, a hash of the code that would run. Pass it to `Session.call` together with the approval.
    """
    files: "tuple[Path, ...]" = ()
    """The files that a script or command made or changed in the workspace."""
    pinned: bool = False
    """Whether the text is a skill's instructions, which must stay in the model's context."""
    problems: tuple[str, ...] = ()
    """For a load, the passages of `text` that say why some of the skill's tools failed to load."""
    rendered: Mapping[str, str] = attrs.field(factory=dict, repr=False)
    """For a load, what the host's renderers made of each skill's text, by skill name. Pass it to `Session.recall`."""
