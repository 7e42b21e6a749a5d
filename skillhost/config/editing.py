"""Changing a TOML config file in place, with its comments, order and line ends kept."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

import tomlkit

from skillhost._util.storage import editing, write_atomically
from skillhost.config import loading


@contextlib.contextmanager
def edit_config(path: Path) -> Iterator[tomlkit.TOMLDocument]:
    """A context manager that yields a TOML config file as a tomlkit document, and saves it if it was changed.

    Comments and line ends are kept, a missing file is created, and other processes that edit it wait their turn.
    """
    with editing(path):
        text = f"version = {loading.VERSION}\n"
        if path.exists():
            loading.read(path)  # a broken file gets its clear error, and is left alone
            text = loading.read_text(path)
        document = tomlkit.parse(text)
        yield document
        if (edited := tomlkit.dumps(document)) != text:
            edited = edited.replace("\r\n", "\n").replace("\n", "\r\n") if "\r\n" in text else edited
            write_atomically(path, edited.encode())
