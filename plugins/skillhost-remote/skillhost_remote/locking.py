"""Deciding which version of each skill a lock gets."""

from collections.abc import Callable

from skillhost import SourceError
from skillhost_remote.fetcher import Fetcher
from skillhost_remote.lockfile import LockedSource
from skillhost_remote.pins import Pin
from skillhost_remote.sources import diagnostics


def lock(
    fetcher: Fetcher, locked: LockedSource | None, warn: Callable[[str], None], moves: Callable[[str], bool]
) -> list[Pin]:
    """Pins for the source's skills. One that is `locked` stays as it is, unless its name `moves`."""
    address = fetcher.address
    listing = fetcher.latest(revalidate=True)
    earlier = [pin for pin in (locked.pins if locked else ()) if address.wants(pin.name, pin.folder_name)]
    chosen_before = {*(locked.address.only if locked else ()), *(pin.name for pin in earlier)}
    for diagnostic in diagnostics(address, listing):
        is_dropped_upstream = diagnostic.code == "no-such-skill" and diagnostic.skill in chosen_before
        if diagnostic.severity == "error" and not is_dropped_upstream:
            about = f"{diagnostic.skill}: " if diagnostic.code == "fetch-failed" else ""
            raise SourceError(about + diagnostic.message)
        warn(f"{diagnostic.path}: {diagnostic.message}")

    pins: dict[str, Pin] = {}
    for pin in sorted(listing.pins, key=_precedence):
        where = address.locate(pin.path)
        if pin.problem:
            last_good = [old for old in earlier if old.path == pin.path]
            if address.only and not last_good:
                raise SourceError(f"{pin.name} does not load: {pin.problem}")
            fate = "keeps its locked version" if last_good else "is left out"
            warn(f"{where} does not load, and {fate}: {pin.problem}")
            pins |= {old.name: old for old in last_good}
        elif pins.setdefault(pin.name, pin).digest != pin.digest:
            warn(f"{where} is left out, as {pins[pin.name].path} is also called {pin.name}.")
    pins |= {pin.name: pin for pin in earlier if not moves(pin.name)}
    return sorted(pins.values())


def _precedence(pin: Pin) -> tuple[bool, int, str]:
    """As in a local folder: the one named like its folder, then the shallowest, then by path."""
    return pin.folder_name != pin.name, pin.path.count("/"), pin.path
