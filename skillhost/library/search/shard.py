"""One SQLite FTS5 database of skills, in memory or in the cache folder, updated only for what changed."""

import contextlib
import json
import math
import os
import sqlite3
import weakref
import zlib
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from skillhost._util.log import logger
from skillhost.errors import SkillhostError
from skillhost.library.search import terms
from skillhost.skills.skill import Skill

# The full-text tables hold no text, but need a row's text to delete it: `texts` keeps that, compressed.
_SCHEMA = (
    "create table if not exists keys(id integer primary key, key integer)",
    "create table if not exists texts(id integer primary key, packed blob)",
    "create virtual table if not exists head using fts5(text, content='', tokenize='porter unicode61')",
    "create virtual table if not exists whole using fts5(text, content='', tokenize='porter unicode61')",
)
_WAIT_SECONDS = 60
_DISK_ERRORS = ("SQLITE_BUSY", "SQLITE_FULL", "SQLITE_READONLY", "SQLITE_CANTOPEN", "SQLITE_IOERR")


class _Held(NamedTuple):
    """What a shard's database was last seen to hold."""

    wanted: Mapping[int, Skill]
    generation: int
    """A random number that each update stores, so that another process's update shows."""


class Shard:
    """One part of a library's search index, which is one database.

    Not thread-safe. Processes with different snapshots may share a file: each brings it up to date to read it.
    """

    def __init__(self, path: Path | None) -> None:
        self._path = path
        self._close_memory: Callable[[], object] | None = None
        self._holds: _Held | None = None
        self.skills: dict[int, Skill] = {}
        """By row, while the shard is open."""

    @contextlib.contextmanager
    def opened(self, wanted: Mapping[int, Skill]) -> Iterator["Shard"]:
        """`wanted` maps a number that changes with a skill's content to that skill."""
        if self._path:
            self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._db = sqlite3.connect(self._path, timeout=_WAIT_SECONDS, isolation_level=None)
        elif not self._close_memory:
            self._db = sqlite3.connect(":memory:", isolation_level=None, check_same_thread=False)
            self._close_memory = weakref.finalize(self, self._db.close)
        try:
            self._db.execute("pragma synchronous = off")
            self._db.execute("begin")
            if not self._is_current(wanted):
                self._db.execute("rollback")
                self._db.execute("begin immediate")
                self._update(wanted)
            yield self
            self._db.execute("commit")
        except BaseException:
            self._holds = None
            self.close()
            raise
        finally:
            if self._path:
                self._db.close()

    def give_up(self, error: Exception) -> None:
        """Rebuild a damaged file. Where the disk is the trouble, carry on in memory.

        Raises `SkillhostError` if no index could work.
        """
        logger.debug("search cache failed", path=str(self._path), cause=str(error))
        _require_fts5()
        path = self._path
        self._path = None
        about_disk = isinstance(error, OSError) or getattr(error, "sqlite_errorname", "").startswith(_DISK_ERRORS)
        if path and not about_disk:
            with contextlib.suppress(OSError):
                path.unlink()
                self._path = path

    def close(self) -> None:
        if self._close_memory:
            self._close_memory()
        self._close_memory = None

    def count(self, table: str, phrase: str) -> int:
        number: int = self._db.execute(f"select count(*) from {table}(?)", [phrase]).fetchone()[0]
        return number

    def scores(self, table: str, phrase: str, count: int, saturation: float) -> list[tuple[int, float]]:
        """BM25 without its rarity factor, which FTS5 would take from this shard alone."""
        rarity = math.log((self._rows - count + 0.5) / (count + 0.5))
        query = f"select rowid, bm25({table}, ?) / ? from {table}(?)"
        return self._db.execute(query, [saturation, -rarity if rarity > 0 else -1e-6, phrase]).fetchall()

    def _is_current(self, wanted: Mapping[int, Skill]) -> bool:
        generation = self._db.execute("pragma user_version").fetchone()[0]
        if self._holds and self._holds.wanted is wanted and self._holds.generation == generation:
            return True
        stored = dict(self._db.execute("select key, id from keys")) if generation else {}
        if not generation or stored.keys() != wanted.keys():
            return False
        self._adopt(wanted, stored, generation)
        return True

    def _adopt(self, wanted: Mapping[int, Skill], rows: dict[int, int], generation: int) -> None:
        self.skills = {row: wanted[key] for key, row in rows.items()}
        self._rows = len(rows)
        self._holds = _Held(wanted, generation)

    def _update(self, wanted: Mapping[int, Skill]) -> None:
        execute = self._db.execute
        for statement in _SCHEMA:
            execute(statement)
        rows = {}
        for key, row in execute("select key, id from keys").fetchall():
            if key in wanted:
                rows[key] = row
                continue
            packed = execute("select packed from texts where id = ?", [row]).fetchone()[0]
            stored = terms.Document(*json.loads(zlib.decompress(packed)))
            for table, text in _text_by_table(stored).items():
                execute(f"insert into {table}({table}, rowid, text) values ('delete', ?, ?)", [row, text])
            execute("delete from keys where id = ?", [row])
            execute("delete from texts where id = ?", [row])
        for key, skill in wanted.items():
            if key not in rows:
                document = terms.document(skill)
                # With no key, a skill whose body could not be read is indexed again next time.
                stored_key = None if document.body is None else key
                row = execute("insert into keys(key) values (?)", [stored_key]).lastrowid
                rows[key] = row
                execute("insert into texts values (?, ?)", [row, zlib.compress(json.dumps(document).encode(), 1)])
                for table, text in _text_by_table(document).items():
                    execute(f"insert into {table}(rowid, text) values (?, ?)", [row, text])
        generation = int.from_bytes(os.urandom(3)) + 1
        execute(f"pragma user_version = {generation}")
        self._adopt(wanted, rows, generation)


def _text_by_table(document: terms.Document) -> dict[str, str]:
    return {"head": document.head, "whole": f"{document.head}\n{document.body or ''}"}


def _require_fts5() -> None:
    with contextlib.closing(sqlite3.connect(":memory:")) as probe:
        try:
            probe.execute("create virtual table probe using fts5(text)")
        except sqlite3.OperationalError as error:
            raise SkillhostError(
                f"Search needs SQLite with FTS5, and this Python's SQLite {sqlite3.sqlite_version} was built without "
                "it. Use a Python whose SQLite has FTS5."
            ) from error
