"""A process's output as the model gets it: within a limit, and with no secret in it."""

import re
from collections.abc import Mapping


class Masker:
    """Replaces the values of secrets with their names, in bytes that come piece by piece."""

    def __init__(self, secrets: Mapping[str, str]) -> None:
        self._masks = {_encoded(value): _encoded(f"[secret {name}]") for name, value in secrets.items() if value}
        longest_first = sorted(self._masks, key=len, reverse=True)
        self._pattern = re.compile(b"|".join(map(re.escape, longest_first))) if self._masks else None
        self._longest = max(map(len, self._masks), default=0)
        self._unsent = b""

    def mask(self, chunk: bytes, *, is_last: bool) -> bytes:
        """Return the next piece with its secrets masked.

        The last few bytes are kept back, as they may begin a secret.
        """
        if not self._pattern:
            return chunk
        data = self._unsent + chunk
        undecided = len(data) if is_last else max(0, len(data) - self._longest + 1)
        pieces = []
        position = 0
        for found in self._pattern.finditer(data):
            if found.start() >= undecided:
                break
            pieces += [data[position : found.start()], self._masks[found[0]]]
            position = found.end()
        end = max(position, undecided)
        self._unsent = data[end:]
        return b"".join([*pieces, data[position:end]])


class Capture:
    """The start and the end of one output stream, within a limit in bytes."""

    def __init__(self, limit: int, secrets: Mapping[str, str]) -> None:
        self._half = limit // 2
        self._dropped = 0
        self._data = bytearray()
        self._masker = Masker(secrets)  # before the cut, which could leave half of a secret

    def add(self, chunk: bytes, *, is_last: bool = False) -> None:
        self._data += self._masker.mask(chunk, is_last=is_last)
        excess = max(0, len(self._data) - 2 * self._half)
        del self._data[self._half : self._half + excess]
        self._dropped += excess

    def finish(self) -> str:
        """Return what was kept, with a line in place of the part that was left out."""
        self.add(b"", is_last=True)
        gap = f"\n[{self._dropped:,} bytes of output left out]\n".encode() if self._dropped else b""
        return (self._data[: self._half] + gap + self._data[self._half :]).decode(errors="replace")


def _encoded(text: str) -> bytes:
    return text.encode(errors="surrogateescape")
