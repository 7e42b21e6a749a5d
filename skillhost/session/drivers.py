"""How a call waits for slow work: by blocking, or on the event loop."""

from typing import NamedTuple

from skillhost._util.sync_async import AWAITING, Driver


class Drivers(NamedTuple):
    """The drivers for one call. They block for `Session.call`, and use the event loop for `Session.acall`."""

    general: Driver
    tools: Driver
    """The driver for a skill's own tools. It keeps one event loop between calls, so that async clients stay usable."""


ON_EVENT_LOOP = Drivers(general=AWAITING, tools=AWAITING)
