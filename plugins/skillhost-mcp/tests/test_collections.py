"""Serving skills that come in plugins: their shared files, and names that they share."""

import json
import logging

import pytest
from mcp.extensions.skills.client import SkillsClientExtension
from mcp.extensions.skills.server import Skills
from mcp.server import MCPServer
from skillhost_mcp import create_app

from skillhost import Diagnostic, Resolver, Validator, hookimpl
from support.skills import write_files, write_skill

pytestmark = pytest.mark.anyio

BODY = """See [them](../../CONNECTORS.md#setup), `../other/notes.md` and ../other/SKILL.md for $ARGUMENTS.
Run ${CLAUDE_PLUGIN_ROOT}/scripts/go.py or ../../bin/go, and keep data in ${CLAUDE_PLUGIN_DATA}.
Servers: ../../.mcp.json, ../../servers.json, ../other/mcp.json. Also ../hidden/notes.md."""


@pytest.fixture
def kit(tmp_path):
    files = {
        ".claude-plugin/plugin.json": json.dumps({"name": "kit", "mcpServers": "./servers.json"}),
        ".mcp.json": '{"mcpServers": {}, "note": "CONFIG"}',
        "servers.json": '{"mcpServers": {}, "note": "CONFIG"}',
        "CONNECTORS.md": "Connect with docs/steps.md.",
        "docs/steps.md": "The steps.",
        "docs/unnamed.md": "UNNAMED",
        "scripts/go.py": "print('CODE')",
        "bin/go": "echo CODE",
    }
    root = write_files(tmp_path / "my kit", files)
    main = write_skill(root / "skills", "main", body=BODY)
    (main / "linked.txt").symlink_to("../../servers.json")
    (main / "harmless.txt").symlink_to("../../scripts/go.py")
    other = {"notes.md": "Other's notes.", "mcp.json": '{"mcpServers": {}, "note": "CONFIG"}'}
    write_skill(root / "skills", "other", files=other)
    write_skill(root / "skills", "hidden", files={"notes.md": "HIDDEN"})
    return root


async def read(client, resource, name="main"):
    return (await client.call_tool("load_skill", {"name": name, "resource": resource})).content[0].text


async def served(client, address="main"):
    """By path, each verified against the listing."""
    extension = client.extension(SkillsClientExtension)
    skill = (await extension.get_skill(f"skill://{address}/SKILL.md")).skill
    files = {file.uri: (await extension.read_file(skill, file.uri)).content.decode() for file in skill.resources}
    return {uri.removeprefix(f"skill://{address}/"): text for uri, text in files.items()}


async def test_load_skill_takes_paths_as_written_and_arguments(kit, connect):
    async with connect(kit) as client:
        loaded = (await client.call_tool("load_skill", {"name": "main", "arguments": "the Acme deal"})).content[0].text
        assert "for the Acme deal." in loaded
        assert str(kit.parent) not in loaded and "CLAUDE_PLUGIN" not in loaded
        for written in ("../../CONNECTORS.md#setup", "..\\..\\CONNECTORS.md", "${CLAUDE_PLUGIN_ROOT}/CONNECTORS.md"):
            assert await read(client, written) == "Connect with docs/steps.md."
        assert await read(client, "docs/steps.md") == "The steps."
        assert await read(client, "../other/notes.md") == "Other's notes."
        assert "The rules of other." in await read(client, "../other/SKILL.md")
        assert "UNNAMED" not in await read(client, "../../docs/unnamed.md")
        wrong = await client.call_tool("load_skill", {"name": "main", "topic": "x"})
        assert wrong.is_error and "'topic'" in wrong.content[0].text


async def test_a_client_of_the_extension_reads_each_shared_file_by_the_path_that_it_is_told(kit, host):
    with Resolver(kit, scopes=()) as resolver, Resolver(f"mcp+{host(create_app(resolver))}/mcp", scopes=()) as remote:
        session = remote.session()
        assert "(_shared/CONNECTORS.md#setup)" in session.call("load_skill", {"name": "main"}).text
        for path, text in {
            "_shared/CONNECTORS.md#setup": "Connect with",
            "_shared/docs/steps.md": "The steps.",
        }.items():
            assert text in session.call("load_skill", {"name": "main", "resource": path}).text
        assert "rules of other" in session.call("load_skill", {"name": "main", "resource": "../other/SKILL.md"}).text


@pytest.mark.parametrize("trust", ["none", "own files", "all files"])
async def test_config_hidden_skills_and_untrusted_code_stay_here(kit, connect, trust):
    with Resolver(kit, scopes=()) as listed:
        digests = [] if trust == "none" else [listed.get("main").digest(shared=trust == "all files")]
    view = Resolver(scopes=(), trust=digests).view(add=[kit]).view(exclude=["hidden"])
    paths = [
        *("../../.mcp.json", "../../servers.json", "../other/mcp.json", "linked.txt", "../hidden/notes.md"),
        *("../../scripts/go.py", "${CLAUDE_PLUGIN_ROOT}/scripts/go.py#x", "scripts/go.py", "bin/go", "harmless.txt"),
    ]
    async with connect(view) as client:
        for everything in (str(await served(client)), str([await read(client, path) for path in paths])):
            assert "CONFIG" not in everything and "HIDDEN" not in everything
            assert ("CODE" in everything) == (trust == "all files")


async def test_an_edit_to_a_shared_file_shows(kit, connect):
    async with connect(kit) as client:
        assert (await served(client))["_shared/docs/steps.md"] == "The steps."
        (kit / "docs/steps.md").write_text("New steps.")
        assert (await served(client))["_shared/docs/steps.md"] == "New steps."


async def test_a_skill_with_rewritten_frontmatter_has_its_paths_rewritten_too(kit, connect):
    write_skill(kit / "skills", "Loud Name", body="See ../../docs/steps.md.", folder="loud")
    async with connect(kit) as client:
        assert "See _shared/docs/steps.md." in (await served(client, "loud-name"))["SKILL.md"]


async def test_a_shared_file_that_a_validator_refuses_is_not_served(kit, connect):
    def check(skill):
        if any(b"The steps." in skill.read_listed(path) for path in skill.files()):
            yield Diagnostic(code="no-steps", severity="error", message="No.")

    class Plugin:
        @hookimpl
        def skillhost_validators(self):
            yield Validator(name="no-steps", check=check)

    async with connect(Resolver(kit, scopes=(), plugins=[Plugin()])) as client:
        listed = await client.extension(SkillsClientExtension).list_skills()
        assert [skill.frontmatter["name"] for skill in listed.skills] == ["hidden", "other"]
        assert "The steps." not in await read(client, "docs/steps.md")


@pytest.fixture
def namesakes(tmp_path):
    for plugin in ("legal", "sales"):
        write_files(tmp_path / plugin, {".claude-plugin/plugin.json": json.dumps({"name": plugin})})
        write_skill(tmp_path / plugin / "skills", "brief", body=f"A {plugin} brief.", files={"a/b.md": plugin})
    return tmp_path


async def test_two_plugins_skills_of_one_name_are_both_served(namesakes, connect):
    async with connect(namesakes) as client:
        assert [prompt.name for prompt in (await client.list_prompts()).prompts] == ["legal:brief", "sales:brief"]
        for plugin in ("legal", "sales"):
            assert f"{plugin}:brief" in client.instructions
            assert (await served(client, f"{plugin}/brief"))["a/b.md"] == plugin
            assert await read(client, "a/b.md", f"{plugin}:brief") == plugin
            assert f"A {plugin} brief." in (await client.get_prompt(f"{plugin}:brief")).messages[0].content.text
            folder = await client.extension(SkillsClientExtension).read_directory(f"skill://{plugin}/brief/a")
            assert [file.uri for file in folder.resources] == [f"skill://{plugin}/brief/a/b.md"]


async def test_a_prefix_is_never_another_skills_name(namesakes, connect):
    write_skill(namesakes, "sales", files={"brief/a/b.md": "the skill called sales"})
    async with connect(namesakes) as client:
        listed = (await client.extension(SkillsClientExtension).list_skills()).skills
        found = [await served(client, skill.uri.removeprefix("skill://").removesuffix("/SKILL.md")) for skill in listed]
    assert sorted(files.get("a/b.md") or files["brief/a/b.md"] for files in found) == [
        "legal",
        "sales",
        "the skill called sales",
    ]


def test_another_servers_skills_of_one_name_are_all_offered(tmp_path, host):
    for team in ("billing", "support"):
        write_skill(tmp_path / "acme" / team, "refunds", body=f"Refunds in {team}.")
    url = host(MCPServer("acme", log_level="ERROR", extensions=[Skills(tmp_path)]).streamable_http_app()) + "/mcp"
    config = {"plugins": {"mcp": {"servers": {"team": {"url": url}}}}}
    with Resolver("mcp:team", scopes=(), config=config) as resolver:
        session = resolver.session()
        for name, team in {"team:refunds": "billing", "team:acme/support:refunds": "support"}.items():
            assert name in session.instructions()
            assert f"Refunds in {team}." in session.call("load_skill", {"name": name}).text
        assert resolver.diagnostics == []
        assert resolver.view(exclude=["team:*"]).skills() == []


async def test_a_skill_that_a_client_may_refuse_for_its_size_is_served_with_one_warning(tmp_path, connect, caplog):
    write_skill(tmp_path, "large", files={f"{number}.md": "x" for number in range(512)})
    write_skill(tmp_path, "small", files={f"{number}.md": "x" for number in range(511)})
    with caplog.at_level(logging.WARNING, "skillhost.mcp"):
        async with connect(tmp_path) as client:
            for _ in range(2):
                assert len((await client.extension(SkillsClientExtension).list_skills()).skills) == 2
    assert caplog.messages == ["The skill 'large' has over 512 files or 16 MiB, so a client may refuse it."]
