"""One SQLite FTS5 database of skills, in memory or in the cache folder, updated only for what changed."""

import contextlib
import os
import sqlite3
import threading
import weakref
import zlib
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple, TypeVar

from skillhost._util.log import logger
from skillhost.errors import SkillhostError
from skillhost.library.search import tables, terms
from skillhost.library.search.forks import forks_postponed
from skillhost.skills.skill import Skill

T = TypeVar("T")

Wanted = Mapping[int, Skill]
"""The skills that a shard should hold, each under a key that changes with its content."""

_WAIT_SECONDS = 60
_SKILLS_PER_TRANSACTION = 200
_MOST_UPDATES = 4
_DISK_ERRORS = ("SQLITE_BUSY", "SQLITE_FULL", "SQLITE_READONLY", "SQLITE_CANTOPEN", "SQLITE_IOERR")
_FAILURES = (sqlite3.Error, OSError, zlib.error, KeyError)


class _Held(NamedTuple):
    """What a shard's database was last seen to hold."""

    wanted: Wanted
    generation: int
    rows: tables.Rows


class Shard:
    """One part of a library's search index, which is one database. Threads may share it.

    Processes with different snapshots may share a file: each brings it up to date to read it. Skills are read between
    transactions, so a slow source holds up only the searches that need its skills.
    """

    def __init__(self, path: Path | None) -> None:
        self._path = path
        self._held: _Held | None = None
        self._memory: sqlite3.Connection | None = None
        self._close_memory: Callable[[], object] = lambda: None
        self._memory_lock = threading.Lock()
        self._update_locks: dict[int, threading.Lock] = {}
        """By process, since a child may be forked while a thread of its parent holds one."""

    def read(self, wanted: Wanted, query: Callable[[sqlite3.Connection, tables.Rows], T]) -> T:
        """What `query` makes of the database, while that holds just the `wanted` skills."""
        for _attempt in range(2):  # once to find a file damaged, and once to find that it cannot be rebuilt
            try:
                return self._read(wanted, query)
            except _FAILURES as error:
                self._give_up(error)
        return self._read(wanted, query)

    def close(self) -> None:
        with forks_postponed(), self._memory_lock:
            self._drop_memory()

    def _read(self, wanted: Wanted, query: Callable[[sqlite3.Connection, tables.Rows], T]) -> T:
        with self._transaction() as db:
            if held := self._current(db, wanted):
                return query(db, held.rows)
        with self._update_locks.setdefault(os.getpid(), threading.Lock()):
            with self._transaction() as db:
                if held := self._current(db, wanted):  # another thread has done it
                    return query(db, held.rows)
            last_batch: dict[int, terms.Document] = {}
            for _update in range(_MOST_UPDATES):
                last_batch |= self._store_all_but_last_batch(wanted)
                # The last batch shares a transaction with the query, so that no other process comes between them.
                with self._transaction(write=True) as db:
                    tables.store(db, last_batch)
                    tables.keep_only(db, wanted.keys())
                    if held := self._adopt(db, wanted, tables.stored_rows(db)):
                        return query(db, held.rows)
        raise BlockingIOError("Other processes keep changing the index.")

    def _store_all_but_last_batch(self, wanted: Wanted) -> dict[int, terms.Document]:
        with self._transaction(write=True) as db:
            tables.create(db)
            missing = list(wanted.keys() - tables.stored_rows(db, whole_only=True).keys())
        # Workers that start together each begin somewhere else, and so share the work.
        start = int.from_bytes(os.urandom(4)) % max(len(missing), 1)
        missing = missing[start:] + missing[:start]
        documents: dict[int, terms.Document] = {}
        for first in range(0, len(missing), _SKILLS_PER_TRANSACTION):
            batch = missing[first : first + _SKILLS_PER_TRANSACTION]
            if documents or first:
                with self._transaction(write=True) as db:
                    tables.store(db, documents)
                    batch = [key for key in batch if not tables.has_whole(db, key)]
            documents = {key: terms.document(wanted[key]) for key in batch}
        return documents

    def _current(self, db: sqlite3.Connection, wanted: Wanted) -> _Held | None:
        generation = tables.generation(db)
        held = self._held
        if held and held.wanted is wanted and held.generation == generation:
            return held
        # A skill whose body could not be read is indexed again.
        return self._adopt(db, wanted, tables.stored_rows(db, whole_only=True)) if generation else None

    def _adopt(self, db: sqlite3.Connection, wanted: Wanted, row_by_key: dict[int, int]) -> _Held | None:
        if row_by_key.keys() != wanted.keys() or tables.size(db) != len(wanted):
            return None
        rows = {row: wanted[key].entry for key, row in row_by_key.items()}
        self._held = held = _Held(wanted, tables.generation(db), rows)
        return held

    @contextlib.contextmanager
    def _transaction(self, *, write: bool = False) -> Iterator[sqlite3.Connection]:
        with forks_postponed(), self._connection() as db:
            db.execute("begin immediate" if write else "begin")
            yield db
            db.execute("commit")

    @contextlib.contextmanager
    def _connection(self) -> Iterator[sqlite3.Connection]:
        """Closing a connection undoes a transaction that failed."""
        if path := self._path:
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with contextlib.closing(sqlite3.connect(path, timeout=_WAIT_SECONDS, isolation_level=None)) as db:
                db.execute("pragma synchronous = off")
                yield db
            return
        with self._memory_lock:
            if self._memory is None:
                self._memory = sqlite3.connect(":memory:", isolation_level=None, check_same_thread=False)
                self._close_memory = weakref.finalize(self, _close, self._memory)
            try:
                yield self._memory
            except BaseException:
                self._drop_memory()
                raise

    def _drop_memory(self) -> None:
        self._close_memory()
        self._memory = None

    def _give_up(self, error: Exception) -> None:
        """Rebuild a damaged file. Where the disk is the trouble, carry on in memory.

        Raises `SkillhostError` if no index could work.
        """
        path = self._path
        logger.debug("search cache failed", path=str(path), cause=str(error))
        _require_fts5()
        about_disk = isinstance(error, OSError) or getattr(error, "sqlite_errorname", "").startswith(_DISK_ERRORS)
        if path and not about_disk:
            with contextlib.suppress(OSError):
                path.unlink(missing_ok=True)
                return
        self._path = None


def _close(db: sqlite3.Connection) -> None:
    with forks_postponed():
        db.close()


def _require_fts5() -> None:
    with forks_postponed(), contextlib.closing(sqlite3.connect(":memory:")) as probe:
        try:
            probe.execute("create virtual table probe using fts5(text)")
        except sqlite3.OperationalError as error:
            raise SkillhostError(
                f"Search needs SQLite with FTS5, and this Python's SQLite {sqlite3.sqlite_version} was built without "
                "it. Use a Python whose SQLite has FTS5."
            ) from error
