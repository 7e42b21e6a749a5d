"""Finding skills by what a request says, with SQLite FTS5."""

import re
import threading
from collections.abc import Callable, Sequence

from skillhost.errors import SkillError
from skillhost.skill import Skill


class SearchIndex:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._skills: Sequence[Skill] | None = None

    def search(
        self, skills: Sequence[Skill], query: str, admits: Callable[[Skill], bool], limit: int
    ) -> list[tuple[float, Skill]]:
        """The best of `skills` that `admits` lets through, with scores; higher is better."""
        import sqlite3

        words = dict.fromkeys(re.findall(r"[^\W_]+", query.lower()))
        if not words:
            return []
        with self._lock:
            if self._skills is not skills:
                self._db = sqlite3.connect(":memory:", check_same_thread=False)
                self._db.execute("create virtual table s using fts5(name, description, body, tokenize=porter)")
                rows = ((n, skill.name, skill.description, _body(skill)) for n, skill in enumerate(skills))
                self._db.executemany("insert into s(rowid, name, description, body) values (?, ?, ?, ?)", rows)
                self._skills = skills
            match = " OR ".join(f'"{word}"' for word in list(words)[:100])
            found = self._db.execute("select -bm25(s, 8, 4, 1), rowid from s(?) order by 1 desc", [match]).fetchall()
        return [(score, skills[n]) for score, n in found if admits(skills[n])][:limit]

    def close(self) -> None:
        self._skills = None


def _body(skill: Skill) -> str:
    try:
        return skill.body
    except SkillError:
        return ""
