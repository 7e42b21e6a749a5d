"""First-party plugins use only the documented members of a skill. import-linter sees imports, but no attributes."""

import ast
import re

import pytest

from skillhost import Skill, SkillEntry
from support.skills import REPOSITORY

SOURCES = sorted(REPOSITORY.glob("plugins/*/skillhost_*/**/*.py"))


def documented(page, heading):
    """The names in the first column of the tables under a heading."""
    text = (REPOSITORY / "docs" / page).read_text(encoding="utf-8")
    section = re.search(rf"(?ms)^#+ {heading}$(.*?)(?=^##|\Z)", text)[1]
    cells = re.findall(r"(?m)^\| (.*?) \|", section)
    return {name for cell in cells for code in re.findall("`(.*?)`", cell) for name in re.findall(r"\w+", code)}


def members(cls):
    return {name for name in dir(cls) if not name.startswith("__")}


def undocumented_uses(source):
    """A skill is known by its annotation or its name, and an entry by its name."""
    of_skill = (
        members(Skill) - documented("embedding.md", "Skill") - documented("plugin-reference.md", "Skill, for plugins")
    )
    of_skill -= {"from_path", "from_text"}  # the prose beside the table has these
    of_entry = members(SkillEntry) - documented("plugin-reference.md", "SkillEntry")
    nodes = list(ast.walk(ast.parse(source)))
    parameters = [node for node in nodes if isinstance(node, ast.arg) and node.annotation]
    annotated = {node.arg for node in parameters if re.fullmatch(r"'?Skill( \| None)?'?", ast.unparse(node.annotation))}
    uses = []
    for node in nodes:
        if isinstance(node, ast.Attribute):
            owner = ast.unparse(node.value)
            is_skill = owner in annotated or owner.endswith("skill") or re.match(r"Skill[(.]|.*resolver\.get\(", owner)
            if (is_skill and node.attr in of_skill) or (owner.endswith("entry") and node.attr in of_entry):
                uses.append(ast.unparse(node))
    return uses


def test_plugins_use_only_documented_members_of_a_skill():
    uses = {str(path): undocumented_uses(path.read_text(encoding="utf-8")) for path in SOURCES}
    assert len(uses) > 10
    assert {path: found for path, found in uses.items() if found} == {}


@pytest.mark.parametrize("source", ["skill.origin.rank", "self._skill.origin", "def f(one: Skill): one.origin"])
def test_an_undocumented_member_is_noticed(source):
    assert len(undocumented_uses(source)) == 1
