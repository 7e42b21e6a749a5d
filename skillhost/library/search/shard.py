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

SkillsByKey = Mapping[int, Skill]
"""The skills that a shard should hold, each under a key that changes with its content."""

_WAIT_SECONDS = 60
_SKILLS_PER_TRANSACTION = 200
_MOST_UPDATES = 4
_DISK_ERRORS = ("SQLITE_BUSY", "SQLITE_FULL", "SQLITE_READONLY", "SQLITE_CANTOPEN", "SQLITE_IOERR")
_FAILURES = (sqlite3.Error, OSError, zlib.error, KeyError)


class _Contents(NamedTuple):
    """What a shard's database was last seen to hold."""

    wanted: SkillsByKey
    generation: int
    rows: tables.Rows


class Shard:
    """One part of a library's search index, which is one database. Threads may share it.

    Processes with different snapshots may share a file: each brings it up to date to read it. Skills are read between
    transactions, so a slow source holds up only the searches that need its skills.
    """

    def __init__(self, path: Path | None) -> None:
        self._path = path
        self._contents: _Contents | None = None
        self._memory: sqlite3.Connection | None = None
        self._close_memory: Callable[[], object] = lambda: None
        self._memory_lock = threading.Lock()
        self._update_locks: dict[int, threading.Lock] = {}
        """One lock for each process id, since a child may be forked while a thread of its parent holds the lock."""

    def read(self, wanted: SkillsByKey, query: Callable[[sqlite3.Connection, tables.Rows], T]) -> T:
        """Update the database to hold exactly the `wanted` skills, and return what `query` reads from it."""
        for _attempt in range(2):  # once to find a file damaged, and once to find that it cannot be rebuilt
            try:
                return self._read(wanted, query)
            except _FAILURES as error:
                self._recover(error)
        return self._read(wanted, query)

    def close(self) -> None:
        """Free the database if it is in memory."""
        with forks_postponed(), self._memory_lock:
            self._drop_memory()

    def _read(self, wanted: SkillsByKey, query: Callable[[sqlite3.Connection, tables.Rows], T]) -> T:
        with self._transaction() as db:
            if contents := self._contents_if_current(db, wanted):
                return query(db, contents.rows)
        with self._update_locks.setdefault(os.getpid(), threading.Lock()):
            with self._transaction() as db:
                if contents := self._contents_if_current(db, wanted):  # another thread has done it
                    return query(db, contents.rows)
            last_batch: dict[int, terms.Document] = {}
            for _update in range(_MOST_UPDATES):
                last_batch |= self._store_all_but_last_batch(wanted)
                # The last batch shares a transaction with the query, so that no other process comes between them.
                with self._transaction(write=True) as db:
                    tables.store(db, last_batch)
                    tables.keep_only(db, wanted.keys())
                    if contents := self._contents_if_complete(db, wanted, tables.stored_rows(db)):
                        return query(db, contents.rows)
        raise BlockingIOError("Other processes keep changing the index.")

    def _store_all_but_last_batch(self, wanted: SkillsByKey) -> dict[int, terms.Document]:
        """Index the missing skills in batches, and return the last batch for the caller to store."""
        with self._transaction(write=True) as db:
            tables.create(db)
            missing = list(wanted.keys() - tables.stored_rows(db, with_body_only=True).keys())
        # Workers that start together each begin somewhere else, and so share the work.
        start = int.from_bytes(os.urandom(4)) % max(len(missing), 1)
        missing = missing[start:] + missing[:start]
        documents: dict[int, terms.Document] = {}
        for first in range(0, len(missing), _SKILLS_PER_TRANSACTION):
            batch = missing[first : first + _SKILLS_PER_TRANSACTION]
            if first:
                with self._transaction(write=True) as db:
                    tables.store(db, documents)
                    batch = [key for key in batch if not tables.has_with_body(db, key)]
            documents = {key: terms.document(wanted[key]) for key in batch}
        return documents

    def _contents_if_current(self, db: sqlite3.Connection, wanted: SkillsByKey) -> _Contents | None:
        """What the database holds, or None if it needs an update."""
        generation = tables.generation(db)
        known = self._contents
        if known and known.wanted is wanted and known.generation == generation:
            return known
        if not generation:
            return None
        # A skill whose body could not be read is indexed again.
        return self._contents_if_complete(db, wanted, tables.stored_rows(db, with_body_only=True))

    def _contents_if_complete(
        self, db: sqlite3.Connection, wanted: SkillsByKey, row_by_key: dict[int, int]
    ) -> _Contents | None:
        """Remember what the database holds and return that, provided that it is exactly the `wanted` skills."""
        if row_by_key.keys() != wanted.keys() or tables.size(db) != len(wanted):
            return None
        rows = {row: wanted[key].entry for key, row in row_by_key.items()}
        self._contents = contents = _Contents(wanted, tables.generation(db), rows)
        return contents

    @contextlib.contextmanager
    def _transaction(self, *, write: bool = False) -> Iterator[sqlite3.Connection]:
        with forks_postponed(), self._connection() as db:
            db.execute("begin immediate" if write else "begin")
            yield db
            db.execute("commit")

    @contextlib.contextmanager
    def _connection(self) -> Iterator[sqlite3.Connection]:
        """A connection for one transaction. If the block fails, the connection is closed, which rolls it back."""
        if path := self._path:
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with contextlib.closing(sqlite3.connect(path, timeout=_WAIT_SECONDS, isolation_level=None)) as db:
                db.execute("pragma synchronous = off")  # it is a cache, and a damaged one is rebuilt
                db.execute("pragma page_size = 16384")  # a tenth faster to write than the default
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

    def _recover(self, error: Exception) -> None:
        """Delete a damaged file, so that it is rebuilt. If the disk is the trouble, switch to a database in memory.

        Raises `SkillhostError` if this SQLite has no FTS5.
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
