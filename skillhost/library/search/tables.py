"""The tables of a shard's database, and all the SQL that reads or writes them."""

import math
import os
import sqlite3
from collections.abc import Container, Mapping
from typing import Literal

from skillhost.library.search import terms
from skillhost.skills.entries import SkillEntry
from skillhost.skills.skill import Skill

Rows = Mapping[int, SkillEntry]
"""The skill in each row of a database."""

Table = Literal["names", "summaries", "full_texts"]
"""A full-text table. Each has one row for each skill, under the same row id."""

_TABLES: tuple[Table, ...] = ("names", "summaries", "full_texts")
_FTS_OPTIONS = {"automerge": 16, "hashsize": 2**23}
"""Merge 16 segments at a time and buffer 8 MB. With the defaults, building an index takes a third longer."""


def create(db: sqlite3.Connection) -> None:
    """Create the tables, unless the database has them."""
    if generation(db):
        return
    db.execute("create table keys(id integer primary key, key integer unique, has_body integer)")
    for table in _TABLES:
        db.execute(f"create virtual table {table} using fts5(text, tokenize='porter unicode61')")
        db.executemany(f"insert into {table}({table}, rank) values (?, ?)", _FTS_OPTIONS.items())
    _start_generation(db)


def generation(db: sqlite3.Connection) -> int:
    """A random number that changes with each update, so that other processes notice it. A new database has 0."""
    number: int = db.execute("pragma user_version").fetchone()[0]
    return number


def size(db: sqlite3.Connection) -> int:
    """The number of skills in the database."""
    number: int = db.execute("select count(*) from keys").fetchone()[0]
    return number


def stored_rows(db: sqlite3.Connection, *, with_body_only: bool = False) -> dict[int, int]:
    """The row id for each key. `with_body_only` leaves out the skills whose body could not be read."""
    return dict(db.execute("select key, id from keys where has_body or not ?", [with_body_only]))


def has_with_body(db: sqlite3.Connection, key: int) -> bool:
    """Whether a skill is stored, and its body could be read."""
    return db.execute("select 1 from keys where key = ? and has_body", [key]).fetchone() is not None


def store(db: sqlite3.Connection, documents: Mapping[int, terms.Document]) -> None:
    """Add the documents under their keys. One that is stored already is replaced only if it lacks its body."""
    added = {}
    for key, document in documents.items():
        if has_with_body(db, key):
            continue
        for (row,) in db.execute("select id from keys where key = ?", [key]).fetchall():
            _delete(db, row)
        row = db.execute("insert into keys(key, has_body) values (?, ?)", [key, document.body is not None]).lastrowid
        added[row] = document
    for table in _TABLES:
        texts = ((row, _text_for(table, document)) for row, document in added.items())
        db.executemany(f"insert into {table}(rowid, text) values (?, ?)", texts)
    _start_generation(db)


def keep_only(db: sqlite3.Connection, keys: Container[int]) -> None:
    """Delete every skill whose key is not among `keys`."""
    for key, row in stored_rows(db).items():
        if key not in keys:
            _delete(db, row)
    _start_generation(db)


def _start_generation(db: sqlite3.Connection) -> None:
    db.execute(f"pragma user_version = {int.from_bytes(os.urandom(3)) + 1}")


def _delete(db: sqlite3.Connection, row: int) -> None:
    for table in ("keys", *_TABLES):
        db.execute(f"delete from {table} where rowid = ?", [row])


def _text_for(table: Table, document: terms.Document) -> str:
    if table == "names":
        return document.name
    return document.summary if table == "summaries" else f"{document.summary}\n{document.body or ''}"


class VisibleRows:
    """The rows of a database whose skills are visible. A search counts and reads no others."""

    def __init__(self, rows: Rows, visible: Mapping[SkillEntry, Skill]) -> None:
        self.rows = rows
        self._skills = {row: visible[entry] for row, entry in rows.items() if entry in visible}
        self._mask = bytearray(max(rows, default=0))
        """One byte for each row, 1 if it is visible. SQLite looks that up in constant time."""
        for row in self._skills:
            self._mask[row - 1] = 1
        self._counts_with_hidden: dict[tuple[Table, str], int] = {}

    def count(self, db: sqlite3.Connection, table: Table, phrase: str) -> int:
        """The number of visible skills that have the phrase."""
        query = f"select count(*), total(substr(?, rowid, 1) = x'01') from {table}(?)"
        self._counts_with_hidden[table, phrase], visible = db.execute(query, [self._mask, phrase]).fetchone()
        return int(visible)

    def scores(self, db: sqlite3.Connection, table: Table, phrase: str, occurrence_weight: float) -> dict[Skill, float]:
        """The BM25 score of each visible skill that has the phrase, without the factor for the phrase's rarity.

        FTS5 takes that factor from this database alone, hidden skills included, so we divide it out again.
        """
        if (table, phrase) not in self._counts_with_hidden:
            self.count(db, table, phrase)
        count = self._counts_with_hidden[table, phrase]
        if not count:
            return {}
        rarity = math.log((len(self.rows) - count + 0.5) / (count + 0.5))
        divisor = -rarity if rarity > 0 else -1e-6  # as in FTS5, whose scores are negative
        query = f"select rowid, bm25({table}, ?) / ? from {table}(?) where substr(?, rowid, 1) = x'01'"
        found = db.execute(query, [occurrence_weight, divisor, phrase, self._mask])
        return {self._skills[row]: score for row, score in found}
