"""The names that skills' tools go by in one conversation."""

import itertools
import re
import zlib
from collections.abc import Collection, Iterator, Mapping, Sequence


class ToolNames(dict[str, tuple[str, str]]):
    """From public name to skill and tool. A name is never given to another tool, even after an unload."""

    def __init__(self, reserved: Collection[str]) -> None:
        self._reserved = reserved

    def assign(self, skill: str, tool: str) -> str:
        """The tool's public name: its own if that is free."""
        free = (name for name in _candidates(skill, tool) if name not in self._reserved)
        return next(name for name in free if self.setdefault(name, (skill, tool)) == (skill, tool))

    def restore(self, saved: Mapping[str, Sequence[str]]) -> None:
        for public, owner in saved.items():
            if len(owner) == 2 and public == _legal(public) and public not in self._reserved:
                self[public] = (owner[0], owner[1])


def _candidates(skill: str, tool: str) -> Iterator[str]:
    yield _legal(tool)
    yield _legal(f"{skill}__{tool}")
    for number in itertools.count(zlib.crc32(f"{skill}\0{tool}".encode(errors="replace"))):
        yield f"{_legal(tool)[:54]}_{number:08x}"


def _legal(name: str) -> str:
    """A name that all four providers accept."""
    name = re.sub(r"[^A-Za-z0-9_-]", "_", name)
    return (name if re.match(r"[A-Za-z_]", name) else f"_{name}")[:64]
