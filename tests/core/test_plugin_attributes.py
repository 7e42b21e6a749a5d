"""First-party plugins use only the documented members of a skill. import-linter sees imports, but no attributes."""

import ast
import re

import pytest

from skillhost import Skill, SkillEntry
from support.skills import REPOSITORY

SOURCES = sorted(REPOSITORY.glob("plugins/*/skillhost_*/**/*.py"))


def documented(page, cls):
    """The attributes, constructor arguments and methods in a class's entry in the API reference."""
    text = (REPOSITORY / "docs/reference" / page).read_text(encoding="utf-8")
    entry = re.search(rf"(?ms)^### {cls.__name__}$(.*?)(?=^###? |\Z)", text)[1]
    attributes = re.findall(r"(?m)^- `(\w+)", entry)
    arguments = re.findall(r"(\w+): ", "".join(re.findall(rf"(?ms)^{cls.__name__}\(.*?\)$", entry)))
    methods = re.findall(r"(?m)^#### \w+\.(\w+)", entry)
    return {*attributes, *arguments, *methods}


def members(cls):
    return {name for name in dir(cls) if not name.startswith("__")}


def undocumented_uses(source):
    """A skill is known by its annotation or its name, and an entry by its name."""
    of_skill = members(Skill) - documented("core.md", Skill)
    of_entry = members(SkillEntry) - documented("plugins.md", SkillEntry)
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
