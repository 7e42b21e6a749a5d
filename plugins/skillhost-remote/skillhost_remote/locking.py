"""Deciding which version of each skill a lock gets."""

import collections
from collections.abc import Callable, Sequence

from skillhost import Resolver, Source, SourceError
from skillhost_remote.fetcher import Fetcher
from skillhost_remote.lockfile import LockedSource
from skillhost_remote.pins import Pin, successors
from skillhost_remote.sources import diagnostics
from skillhost_remote.store import Store


def lock(
    fetcher: Fetcher,
    locked: LockedSource | None,
    warn: Callable[[str], None],
    moves: Callable[[Pin], bool],
    refusal: Callable[[Store, Pin], str],
) -> list[Pin]:
    """Pins for the source's skills, all in the cache. One that is `locked` stays as it is, unless it `moves`.

    `refusal` says why a new version may not be locked, or else nothing.
    """
    address = fetcher.address
    listing = fetcher.latest(revalidate=True)
    earlier = [pin for pin in (locked.pins if locked else ()) if address.wants(*pin.names)]
    chosen_before = {*(locked.address.only if locked else ()), *(pin.name for pin in earlier)}
    for diagnostic in diagnostics(address, listing):
        is_dropped_upstream = diagnostic.code == "no-such-skill" and diagnostic.skill in chosen_before
        if diagnostic.severity == "error" and not is_dropped_upstream:
            about = f"{diagnostic.skill}: " if diagnostic.code == "fetch-failed" else ""
            raise SourceError(about + diagnostic.message)
        warn(f"{diagnostic.path}: {diagnostic.message}")

    broken = {pin.path: pin for pin in listing.pins if pin.problem}
    predecessors = {broken[old.path]: old for old in earlier if old.path in broken}
    # A stale copy elsewhere in the source must not take the place of a skill that is broken for now.
    held = {(old.namespace, old.name) for old in predecessors.values()}
    whole = [pin for pin in listing.pins if not pin.problem and (pin.namespace, pin.name) not in held]
    latest = _without_shadowed(fetcher, whole, warn)
    others = [old for old in earlier if old.path not in broken]
    predecessors |= {new: old for old, new in successors(others, latest).items()}
    pins = {old for old in earlier if not moves(old)}
    for pin in [*latest, *broken.values()]:
        old = predecessors.get(pin)
        if old in pins:
            continue
        if pin.problem:
            problem = f"does not load: {pin.problem}"
        else:
            problem = "" if old and old.digest == pin.digest else refusal(fetcher.store, pin)
        if not problem:
            pins.add(pin)
        elif old:
            warn(f"{address.locate(pin.path)} keeps its locked version, as the new one {problem}")
            pins.add(old)
        elif any(name in address.only and name not in chosen_before for name in pin.names if "*" not in name):
            raise SourceError(f"{pin.name} {problem}")
        else:
            warn(f"{address.locate(pin.path)} {problem} It is left out.")
    fetcher.restore(sorted(pins - set(listing.pins)))
    return sorted(pins)


def _without_shadowed(fetcher: Fetcher, pins: Sequence[Pin], warn: Callable[[str], None]) -> list[Pin]:
    """Of the skills that share a name within a plugin, or outside any, the one that a resolver would offer."""
    counts = collections.Counter((pin.namespace, pin.name) for pin in pins)
    rivals = [fetcher.store.entry(pin) for pin in pins if counts[pin.namespace, pin.name] > 1]
    offered = set()
    if rivals:
        with Resolver(Source(name=fetcher.address.label, scan=lambda: rivals, remote=True), scopes=()) as resolver:
            offered = {skill.entry.id for skill in resolver.skills()}
    holders: dict[tuple[str, str], Pin] = {}
    for pin in sorted(pins, key=lambda pin: ((pin.path or pin.name) not in offered, pin.path)):
        holder = holders.setdefault((pin.namespace, pin.name), pin)
        if holder.digest != pin.digest:
            warn(f"{fetcher.address.locate(pin.path)} is left out, as {holder.path} is also called {pin.name}.")
    return list(holders.values())
