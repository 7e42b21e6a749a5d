"""What TurboDev's skills page describes."""

import json

import pytest

from skillhost import Resolver
from support.skills import cli, codes, names, write_skill


@pytest.fixture
def build(tmp_path, home, project):
    for name in ("everywhere", "user-over-builtin", "only-builtin"):
        write_skill(tmp_path, name, body="builtin")
    for name in ("everywhere", "user-over-builtin"):
        write_skill(home / ".config/turbodev/skills", name, body="global")
    write_skill(project / ".agents/skills", "everywhere", body="project", files={"references/API.md": "The API."})
    return lambda **options: Resolver(builtin=tmp_path, scopes="all", app="turbodev", **options)


def test_three_sources_merge_by_name_with_the_project_on_top(build):
    assert {skill.name: (skill.body.strip(), skill.source) for skill in build().skills()} == {
        "everywhere": ("project", "project"),
        "user-over-builtin": ("global", "user"),
        "only-builtin": ("builtin", "builtin"),
    }


def test_metadata_then_instructions_then_resources(build):
    session = build().session()
    assert all(name in session.instructions() for name in ("everywhere", "user-over-builtin", "only-builtin"))
    loaded = session.call("load_skill", {"name": "everywhere"}).text
    assert "\nproject\n" in loaded
    assert "references/API.md" in loaded
    assert "The API." not in loaded
    assert session.call("load_skill", {"name": "everywhere", "resource": "references/API.md"}).text == "The API."


@pytest.mark.parametrize("key", ["allowedTools", "allowed-tools"])
def test_the_optional_fields(tmp_path, key):
    extra = (
        f'license: MIT\ncompatibility: Go 1.22+\n{key}: Bash(go:*) Grep\nmetadata:\n  team: "Tools"\n  version: 1.10\n'
    )
    write_skill(tmp_path, "go-vet", extra=extra)
    resolver = Resolver(tmp_path)
    skill = resolver.get("go-vet")
    assert (skill.license, skill.compatibility, skill.allowed_tools) == ("MIT", "Go 1.22+", ("Bash(go:*)", "Grep"))
    assert skill.metadata == {"team": "Tools", "version": "1.10"}
    assert codes(resolver) == (["key-variant"] if key == "allowedTools" else [])


def test_config_disables_a_skill_in_every_source(build, tmp_path):
    config = tmp_path / "settings.json"
    config.write_text(json.dumps({"skills": {"disabled": ["everywhere"]}}))
    resolver = build(config=config)
    session = resolver.session()
    assert names(resolver.skills()) == ["only-builtin", "user-over-builtin"]
    assert "everywhere" not in session.instructions()
    for name in ("everywhere", "user:everywhere", "project:everywhere"):
        assert session.call("load_skill", {"name": name}).is_error


def test_the_listing_gives_status_and_source(build):
    skills = build(config={"skills": {"disabled": ["only-builtin"]}}).skills(all=True)
    assert [(skill.name, skill.status, skill.source) for skill in skills] == [
        ("everywhere", "enabled", "project"),
        ("everywhere", "shadowed", "user"),
        ("everywhere", "shadowed", "builtin"),
        ("only-builtin", "disabled", "builtin"),
        ("user-over-builtin", "enabled", "user"),
        ("user-over-builtin", "shadowed", "builtin"),
    ]
    assert "user-over-builtin\tenabled\tuser\t" in cli("list", "--app", "turbodev").stdout


def test_a_new_project_skill_is_found_at_the_next_start(build, project):
    write_skill(project / ".agents/skills", "brand-new")
    assert "brand-new" in names(build().skills())
