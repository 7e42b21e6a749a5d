"""What the host configured: where an agent's skills come from, and the options of its sessions."""

from collections.abc import Callable, Iterator
from typing import Any, Unpack

from skillhost.resolver import Resolver
from skillhost.session.options import SharedOptions
from skillhost.session.session import Session

SkillSource = Resolver | Callable[[Any], Resolver] | Session
"""One resolver for all, a function from `deps` to the one for this user, or the child session that `delegate` gets."""


class AdapterOptions(SharedOptions, total=False):
    """The options of `Resolver.session` that an adapter takes, and one of its own."""

    commands: bool | None
    """What a user's message of `/name ...` may invoke: any skill if True, and none if False.

    By default only a skill that the model could load anyway, since a model writes the "user" messages of a subagent.
    """


class Skills:
    """The skills of one agent, and the options of its sessions. It holds nothing of a conversation."""

    def __init__(self, resolver: SkillSource, **options: Unpack[AdapterOptions]) -> None:
        if unknown := options.keys() - AdapterOptions.__optional_keys__:
            choices = ", ".join(AdapterOptions.__annotations__)
            raise TypeError(f"There is no option {min(unknown)!r}. Choose from {choices}.")
        self.resolver = resolver
        # An iterator would serve only the first conversation.
        self.options: dict[str, Any] = {
            name: list(value) if isinstance(value, Iterator) else value for name, value in options.items()
        }
        self.commands: bool | None = self.options.pop("commands", None)
        reserved = self.options.pop("reserved", ())
        self.reserved = {reserved} if isinstance(reserved, str) else set(reserved)
        self._check()

    def _check(self) -> None:
        """A wrong option fails here, and not in a user's first request."""
        if isinstance(self.resolver, Resolver):
            self.resolver.session(**{name: value for name, value in self.options.items() if name != "preload"})
        elif isinstance(self.resolver, Session):
            if self.options:
                raise TypeError(f"A child session has its parent's options, so it takes no {min(self.options)!r}.")
        elif not callable(self.resolver):
            given = type(self.resolver).__name__
            raise TypeError(f"Expected a Resolver, a function that returns one, or a Session, not {given}.")
