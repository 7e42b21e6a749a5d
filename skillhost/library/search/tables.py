"""The tables of a shard's database, and all the SQL that reads or writes them."""

import json
import math
import os
import sqlite3
import zlib
from collections.abc import Container, Mapping

from skillhost.library.search import terms
from skillhost.skills.entries import SkillEntry
from skillhost.skills.skill import Skill

Rows = Mapping[int, SkillEntry]
"""The skill in each row of a database."""

# The full-text tables hold no text, but need a row's text to delete it: `texts` keeps that, compressed.
_SCHEMA = (
    "create table if not exists keys(id integer primary key, key integer unique, is_whole integer)",
    "create table if not exists texts(id integer primary key, packed blob)",
    "create virtual table if not exists names using fts5(text, content='', tokenize='porter unicode61')",
    "create virtual table if not exists head using fts5(text, content='', tokenize='porter unicode61')",
    "create virtual table if not exists whole using fts5(text, content='', tokenize='porter unicode61')",
)


def create(db: sqlite3.Connection) -> None:
    for statement in _SCHEMA:
        db.execute(statement)


def generation(db: sqlite3.Connection) -> int:
    """A random number that each update stores, so that another process's update shows. 0 before the first."""
    number: int = db.execute("pragma user_version").fetchone()[0]
    return number


def size(db: sqlite3.Connection) -> int:
    number: int = db.execute("select count(*) from keys").fetchone()[0]
    return number


def stored_rows(db: sqlite3.Connection, *, whole_only: bool = False) -> dict[int, int]:
    """By key. `whole_only` leaves out the skills whose body could not be read."""
    return dict(db.execute("select key, id from keys where is_whole or not ?", [whole_only]))


def has_whole(db: sqlite3.Connection, key: int) -> bool:
    return db.execute("select 1 from keys where key = ? and is_whole", [key]).fetchone() is not None


def store(db: sqlite3.Connection, documents: Mapping[int, terms.Document]) -> None:
    for key, document in documents.items():
        if has_whole(db, key):
            continue
        for (row,) in db.execute("select id from keys where key = ?", [key]).fetchall():
            _delete(db, row)
        row = db.execute("insert into keys(key, is_whole) values (?, ?)", [key, document.body is not None]).lastrowid
        db.execute("insert into texts values (?, ?)", [row, zlib.compress(json.dumps(document).encode(), 1)])
        for table, text in _text_by_table(document).items():
            db.execute(f"insert into {table}(rowid, text) values (?, ?)", [row, text])
    _start_generation(db)


def keep_only(db: sqlite3.Connection, keys: Container[int]) -> None:
    for key, row in stored_rows(db).items():
        if key not in keys:
            _delete(db, row)
    _start_generation(db)


def _start_generation(db: sqlite3.Connection) -> None:
    db.execute(f"pragma user_version = {int.from_bytes(os.urandom(3)) + 1}")


def _delete(db: sqlite3.Connection, row: int) -> None:
    packed = db.execute("select packed from texts where id = ?", [row]).fetchone()[0]
    document = terms.Document(*json.loads(zlib.decompress(packed)))
    for table, text in _text_by_table(document).items():
        db.execute(f"insert into {table}({table}, rowid, text) values ('delete', ?, ?)", [row, text])
    db.execute("delete from keys where id = ?", [row])
    db.execute("delete from texts where id = ?", [row])


def _text_by_table(document: terms.Document) -> dict[str, str]:
    return {"names": document.name, "head": document.head, "whole": f"{document.head}\n{document.body or ''}"}


class Selection:
    """The rows of a database whose skills are visible. A search counts and reads no other."""

    def __init__(self, rows: Rows, visible: Mapping[SkillEntry, Skill]) -> None:
        self.rows = rows
        self._skills = {row: visible[entry] for row, entry in rows.items() if entry in visible}
        self._mask = bytearray(max(rows, default=0))
        """A byte for each row, which SQLite looks up in constant time."""
        for row in self._skills:
            self._mask[row - 1] = 1

    def count(self, db: sqlite3.Connection, table: str, phrase: str) -> int:
        query = f"select count(*) from {table}(?) where substr(?, rowid, 1) = x'01'"
        number: int = db.execute(query, [phrase, self._mask]).fetchone()[0]
        return number

    def scores(self, db: sqlite3.Connection, table: str, phrase: str, saturation: float) -> dict[Skill, float]:
        """BM25 without its rarity factor, which FTS5 would take from this database alone, hidden skills included."""
        matches = db.execute(f"select count(*) from {table}(?)", [phrase]).fetchone()[0]
        rarity = math.log((len(self.rows) - matches + 0.5) / (matches + 0.5))
        query = f"select rowid, bm25({table}, ?) / ? from {table}(?) where substr(?, rowid, 1) = x'01'"
        found = db.execute(query, [saturation, -rarity if rarity > 0 else -1e-6, phrase, self._mask])
        return {self._skills[row]: score for row, score in found}
