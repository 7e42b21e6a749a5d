"""The default pin policy: nothing loaded is ever dropped."""

from collections.abc import Iterator

from skillhost.hooks.contributions import PinPolicy
from skillhost.hooks.specs import hookimpl


@hookimpl
def skillhost_pin_policies() -> Iterator[PinPolicy]:
    yield PinPolicy(name="all", keep=list)
