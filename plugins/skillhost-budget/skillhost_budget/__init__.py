"""A pin policy that keeps whole skills within a token budget, and evicts the least recently used first."""

import functools
import inspect
from collections.abc import Callable, Iterator, Sequence

from skillhost import ConfigError, HookContext, Pin, PinPolicy, estimate_tokens, hookimpl

__all__ = ["DEFAULT_TOKENS", "budget"]

DEFAULT_TOKENS = 25_000
_NEVER = ("never", "false", "no", "off")


def budget(tokens: int = DEFAULT_TOKENS, *, count_tokens: Callable[[str], int] = estimate_tokens) -> PinPolicy:
    """Make a policy for `Resolver.session(pin=...)`. Sessions may share it.

    A skill whose `metadata.pin` is "always" is kept even beyond the budget, and one with "never" is always evicted.

    Args:
        tokens: The most tokens of skill text to keep through a compaction.
        count_tokens: A function from a text to its number of tokens.
    """
    if type(tokens) is not int or tokens < 0:
        raise ConfigError(f"The budget's tokens must be a whole number, zero or more, not {tokens!r}.")
    if not callable(count_tokens) or inspect.iscoroutinefunction(count_tokens):
        raise ConfigError("count_tokens must be a plain function from a text to its number of tokens.")
    cost = functools.lru_cache(maxsize=256)(count_tokens)  # a host's counter may be a request to its provider

    def keep(pins: Sequence[Pin]) -> list[Pin]:
        kept = [pin for pin in pins if _pin_setting(pin) == "always"]
        room = tokens - sum(cost(pin.text) for pin in kept)
        # A skill that could never fit must not push out those that can.
        candidates = [pin for pin in pins if _pin_setting(pin) not in ("always", *_NEVER) and cost(pin.text) <= room]
        for pin in sorted(candidates, key=lambda pin: pin.last_used, reverse=True):
            room -= cost(pin.text)
            if room < 0:
                break
            kept.append(pin)
        return kept

    return PinPolicy(name="budget", keep=keep)


def _pin_setting(pin: Pin) -> str:
    return str(pin.skill.metadata.get("pin", "")).strip().lower()


@hookimpl
def skillhost_pin_policies(context: HookContext) -> Iterator[PinPolicy]:
    """The policy "budget", with the setting `tokens` as its budget."""
    yield budget(context.settings(tokens=DEFAULT_TOKENS)["tokens"])
