"""Widening a choice of skills to those that they require."""

from collections.abc import Sequence

import attrs

from skillhost.cli import note
from skillhost_remote.address import Address
from skillhost_remote.pins import Pin
from skillhost_remote.store import Store
from skillhost_remote.terminal import fetching, warn


def with_requirements(address: Address, asked_for: Sequence[str]) -> Address:
    """The address, also choosing all that the skills in `asked_for` require and that the source has."""
    if not (address.only and asked_for):
        return address
    pending = [pin for pin in _listed(address) if not set(asked_for).isdisjoint(pin.names)]
    seen = set(pending)
    while needs := _needs(address, pending):
        available = _listed(attrs.evolve(address, only=(*address.only, *(name for _, name in needs))))
        pending = []
        for needer, name in needs:
            matches = [pin for pin in available if name in pin.names]
            if not matches:
                warn(f"{needer.name} requires {name}, which this source does not have or is told to exclude.")
                continue
            pin = min(matches, key=lambda pin: pin.namespace != needer.namespace)
            if not address.wants(*pin.names):
                note(f"{needer.name} requires {pin.name}, which is added too.")
                address = attrs.evolve(address, only=(*address.only, pin.qualified_name if matches[1:] else pin.name))
            if pin not in seen:
                seen.add(pin)
                pending.append(pin)
    return address


def _listed(address: Address) -> list[Pin]:
    with fetching(address) as fetcher:
        return [pin for pin in fetcher.latest(revalidate=True).pins if not pin.problem]


def _needs(address: Address, pins: Sequence[Pin]) -> list[tuple[Pin, str]]:
    store = Store(address)
    return [(pin, name) for pin in pins for name in store.skill(pin).reread().requires.skills]
