"""A pin policy that keeps whole skills within a token budget, and lets the least recently used go first."""

import functools
import inspect
from collections.abc import Callable, Iterator, Sequence

from skillhost import ConfigError, HookContext, Pin, PinPolicy, estimate_tokens, hookimpl

__all__ = ["DEFAULT_TOKENS", "budget"]

DEFAULT_TOKENS = 25_000
_NEVER = ("never", "false", "no", "off")


def budget(tokens: int = DEFAULT_TOKENS, *, count_tokens: Callable[[str], int] = estimate_tokens) -> PinPolicy:
    """A policy for `Resolver.session(pin=...)`. Sessions may share it."""
    if type(tokens) is not int or tokens < 0:
        raise ConfigError(f"The budget's tokens must be a whole number, zero or more, not {tokens!r}.")
    if not callable(count_tokens) or inspect.iscoroutinefunction(count_tokens):
        raise ConfigError("count_tokens must be a plain function from a text to its number of tokens.")
    cost = functools.lru_cache(maxsize=256)(count_tokens)  # a host's counter may be a request to its provider

    def keep(pins: Sequence[Pin]) -> list[Pin]:
        kept = [pin for pin in pins if _wish(pin) == "always"]
        room = tokens - sum(cost(pin.text) for pin in kept)
        # A skill that could never fit must not push out those that can.
        candidates = [pin for pin in pins if _wish(pin) not in ("always", *_NEVER) and cost(pin.text) <= room]
        for pin in sorted(candidates, key=lambda pin: pin.last_used, reverse=True):
            room -= cost(pin.text)
            if room < 0:
                break
            kept.append(pin)
        return kept

    return PinPolicy(name="budget", keep=keep)


def _wish(pin: Pin) -> str:
    return str(pin.skill.metadata.get("pin", "")).strip().lower()


@hookimpl
def skillhost_pin_policies(context: HookContext) -> Iterator[PinPolicy]:
    yield budget(context.settings(tokens=DEFAULT_TOKENS)["tokens"])
