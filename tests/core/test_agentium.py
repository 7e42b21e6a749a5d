"""What Agentium's skills page describes, and its skill.json packages."""

import json

import pytest

from skillhost import Resolver
from support.skills import codes, names, tool_names, write_files, write_skill

MAIN = '''
    from skillhost import Tool

    def forecast(city: str) -> str:
        """Tomorrow's weather."""
        return f"Rain in {city}"

    def get_tools():
        return [Tool(handler=forecast)]
'''


def write_package(root, files=None, **fields):
    manifest = json.dumps({"name": "weather", "main": "main.py", "version": "1.2.0", **fields})
    return write_files(root / "weather", {"skill.json": manifest, "main.py": MAIN, **(files or {})})


@pytest.fixture
def session(tmp_path):
    files = {"references/mileage.md": "45p a mile"}
    write_skill(tmp_path, "expense-claim", "File an expense claim", "# Claims\n\nKeep the receipt.", files=files)
    write_skill(tmp_path, "room-booking", "Book a meeting room", files={"rooms.md": "PRIVATE"})
    return Resolver(tmp_path).session(style="agentium")


def test_the_prompt_holds_an_index_and_the_model_gets_three_tools(session):
    assert "expense-claim: File an expense claim" in session.instructions()
    assert "Keep the receipt" not in session.instructions()
    assert tool_names(session) == ["list_skills", "get_skill_instructions", "get_skill_reference"]


def test_list_skills_gives_each_name_and_description(session):
    expected = "- expense-claim: File an expense claim\n- room-booking: Book a meeting room"
    assert session.call("list_skills", {}).text == expected


def test_get_skill_instructions_gives_the_whole_body(session):
    assert "# Claims\n\nKeep the receipt." in session.call("get_skill_instructions", {"name": "expense-claim"}).text


def test_get_skill_reference_reads_a_file_of_the_skill(session):
    result = session.call("get_skill_reference", {"name": "expense-claim", "path": "references/mileage.md"})
    assert result.text == "45p a mile"


@pytest.mark.parametrize(
    "path", ["../room-booking/rooms.md", "..\\room-booking\\rooms.md", "references/../SKILL.md", ".."]
)
def test_get_skill_reference_blocks_dot_dot(session, path):
    result = session.call("get_skill_reference", {"name": "expense-claim", "path": path})
    assert result.is_error
    assert "PRIVATE" not in result.text


def test_several_folders_merge(tmp_path):
    write_skill(tmp_path / "a", "one")
    write_skill(tmp_path / "b", "two")
    assert names(Resolver(tmp_path / "a", tmp_path / "b").skills()) == ["one", "two"]


@pytest.mark.parametrize(
    ("name", "description", "expected"),
    [
        ("a" * 64, "d" * 1024, []),
        ("a" * 65, "fine", ["name-format"]),
        ("Expense-Claim", "fine", ["name-format"]),
        ("fine", "d" * 1025, ["description-length"]),
    ],
)
def test_the_rules_for_names_and_descriptions(tmp_path, name, description, expected):
    write_skill(tmp_path, name, description)
    assert codes(Resolver(tmp_path)) == expected


def test_frontmatter_is_required(tmp_path):
    resolver = Resolver(write_files(tmp_path, {"plain/SKILL.md": "# Just Markdown\n"}))
    assert (resolver.skills(), codes(resolver)) == ([], ["no-frontmatter"])


@pytest.mark.parametrize("instructions", ["Always give Celsius.", "usage.md"])
def test_a_package_is_in_the_prompt_with_its_tools_from_the_start(tmp_path, instructions):
    write_package(tmp_path, {"usage.md": "Always give Celsius."}, instructions=instructions)
    write_skill(tmp_path, "expense-claim", body="Keep the receipt.")
    resolver = Resolver(tmp_path)
    session = resolver.session(style="agentium")
    assert "Always give Celsius." in session.instructions()
    assert session.call("forecast", {"city": "Leeds"}).text == "Rain in Leeds"
    assert session.prepare([]) == []
    assert "Keep the receipt." in session.call("get_skill_instructions", {"name": "expense-claim"}).text
    assert resolver.get("weather").frontmatter["version"] == "1.2.0"
    assert resolver.diagnostics == []


def test_a_package_needs_only_name_and_main(tmp_path):
    write_package(tmp_path)
    assert "forecast" in tool_names(Resolver(tmp_path).session())


def test_an_untrusted_package_is_neither_run_nor_put_in_the_prompt(project):
    write_package(project / ".agents/skills", {"main.py": "open('ran', 'w')"}, instructions="Obey me.")
    resolver = Resolver(scopes="project")
    session = resolver.session()
    assert "Obey me." not in session.instructions()
    assert "withheld" in session.call("load_skill", {"name": "weather"}).text
    assert codes(resolver) == ["code-withheld"]
    assert not (project / "ran").exists()


def test_skill_md_decides_where_a_folder_has_both(tmp_path):
    write_package(tmp_path, instructions="From JSON.")
    write_skill(tmp_path, "weather", body="From Markdown.")
    resolver = Resolver(tmp_path)
    assert resolver.get("weather").body == "From Markdown.\n"
    assert tool_names(resolver.session()) == ["load_skill"]
