import json

import anyio
import pytest
from mcp import Client, MCPError
from mcp.extensions.skills.client import SkillsClientExtension
from mcp.extensions.skills.types import LIST_SKILLS, ListSkillsRequestParams
from skillhost_mcp import create_app

from skillhost import Resolver, Skill
from support.skills import skill_text, write_files, write_skill

pytestmark = pytest.mark.anyio


async def verified(client):
    """Each listed skill's files, as the official client fetches and checks them."""
    extension = client.extension(SkillsClientExtension)
    return {
        skill.name: {
            file.uri.split("/", 3)[3]: (await extension.read_file(skill, file.uri)).content for file in skill.resources
        }
        for skill in (await extension.list_skills()).skills
    }


async def test_a_valid_skill_goes_out_byte_for_byte(tmp_path, connect):
    text = "\ufeff" + skill_text("exact", extra="version: 1.0\nbeta: yes\nnothing: null\n").replace("\n", "\r\n")
    files = {"SKILL.md": text.encode(), "empty": b"", "a b#1%.md": b"x\r\n", "blob": b"\xff\0"}
    write_files(tmp_path / "exact", files)
    async with connect(tmp_path) as client:
        [skill] = (await client.extension(SkillsClientExtension).list_skills()).skills
        assert [skill.frontmatter[key] for key in ("version", "beta", "nothing")] == [1.0, "yes", None]
        assert sorted((await verified(client))["exact"].values()) == sorted(files.values())


async def test_what_strict_clients_would_refuse_is_served_with_clean_frontmatter(tmp_path, connect):
    write_skill(tmp_path, "colon", "Use when: it rains")
    write_skill(tmp_path, "PDF Tools", folder="a")
    write_skill(tmp_path, "pdf_tools", folder="b")
    write_skill(tmp_path, "日本語", folder="c")
    write_skill(tmp_path, "long", "word " * 400)
    write_skill(tmp_path, "shapes", extra="allowed-tools: [Read, Grep]\nmetadata: {version: 2, tags: [a]}\n")
    manifest = {"name": "packaged", "main": "main.py", "instructions": "The rules of packaged."}
    write_files(tmp_path / "packaged", {"skill.json": json.dumps(manifest), "main.py": "tools = []"})
    async with connect(tmp_path) as client:
        served = await verified(client)
        assert len(served) == 7
        assert all(b"The rules of" in files["SKILL.md"] for files in served.values())
        assert b"The rules of PDF Tools" in served["pdf-tools"]["SKILL.md"]
        entry = (await client.extension(SkillsClientExtension).get_skill("skill://colon/SKILL.md")).skill
        assert entry.description == "Use when: it rains"
        for name in ("packaged", "PDF Tools"):
            assert f"The rules of {name}" in (await client.call_tool("load_skill", {"name": name})).content[0].text


async def test_paging(connect):
    names = [f"skill-{number:03}" for number in range(300)]
    async with connect(Resolver(*(Skill.from_text(skill_text(name)) for name in names), scopes=())) as client:
        assert (await client.request(LIST_SKILLS, ListSkillsRequestParams())).next_cursor
        assert [skill.name for skill in (await client.extension(SkillsClientExtension).list_skills()).skills] == names
        for listing, field in ((client.list_prompts, "prompts"), (client.list_resources, "resources")):
            first = await listing()
            second = await listing(cursor=first.next_cursor)
            assert [item.name for item in getattr(first, field) + getattr(second, field)] == names
        with pytest.raises(MCPError, match="cursor"):
            await client.request(LIST_SKILLS, ListSkillsRequestParams(cursor="nonsense"))


async def test_folders_are_read_one_level_at_a_time(skills, connect):
    async with connect(skills) as client:
        read = client.extension(SkillsClientExtension).read_directory
        assert {item.name: item.mime_type for item in (await read("skill://orders")).resources} == {
            "SKILL.md": "text/markdown",
            "logo.png": "image/png",
            "references": "inode/directory",
            "tools": "inode/directory",
        }
        assert [item.name for item in (await read("skill://orders/references")).resources] == ["rules.md"]
        for uri in ("skill://orders/logo.png", "skill://orders/ref", "skill://nobody"):
            with pytest.raises(MCPError) as refusal:
                await read(uri)
            assert refusal.value.code == -32602


async def test_edits_show_without_a_restart(skills, connect, eventually):
    async with connect(skills) as client:
        extension = client.extension(SkillsClientExtension)
        await anyio.sleep(0.1)  # the files are now old enough for their digests to be kept
        await verified(client)
        (skills / "orders/references/rules.md").write_text("Be fair.\n", newline="")
        orders = (await extension.get_skill("skill://orders/SKILL.md")).skill
        assert (await extension.read_file(orders, "references/rules.md")).text == "Be fair.\n"
        write_skill(skills, "fresh")
        (skills / "notes/SKILL.md").unlink()
        for _ in eventually():
            if [skill.name for skill in (await extension.list_skills()).skills] == ["fresh", "orders"]:
                break
        assert (await verified(client))["orders"]["references/rules.md"] == b"Be fair.\n"
        assert [prompt.name for prompt in (await client.list_prompts()).prompts] == ["fresh", "orders"]


async def test_a_listening_client_hears_of_a_new_skill(tmp_path, host):
    url = host(create_app(Resolver(tmp_path, scopes=()))) + "/mcp"
    async with Client(url) as client, client.listen(tools_list_changed=True) as changes:
        write_skill(tmp_path, "first")
        with anyio.fail_after(20):
            await anext(changes)
        assert "- first:" in (await client.list_tools()).tools[0].description


async def test_a_config_that_breaks_leaves_the_skills_in_service(skills, connect, tmp_path):
    config = write_files(tmp_path, {"c.toml": '[skills]\ndisabled = ["notes"]'}) / "c.toml"
    async with connect(Resolver(skills, scopes=(), config=config)) as client:
        config.write_text("[skills")
        await anyio.sleep(0.2)
        assert list(await verified(client)) == ["orders"]
