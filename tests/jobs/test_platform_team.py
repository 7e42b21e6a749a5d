"""A platform team writes a validator that requires an owner, and serves a git library over MCP."""

import json
import shlex

from support.docs import blocks
from support.environments import commit
from support.skills import tool_file, write_files, write_skill

OWNED = "metadata:\n  owner: payments\n"
CLIENT = """
    import asyncio, json, os, sys
    from mcp import Client, StdioServerParameters

    async def main():
        server = StdioServerParameters(command=sys.argv[1], args=sys.argv[2:], env=dict(os.environ))
        async with Client(server) as client:
            seen = {"skills": [prompt.name for prompt in (await client.list_prompts()).prompts]}
            for key, tool, arguments in [
                ("owned", "load_skill", {"name": "refunds"}),
                ("ownerless", "load_skill", {"name": "orphan"}),
                ("tool", "call_skill_tool", {"skill": "refunds", "tool": "limit", "arguments": {}}),
            ]:
                seen[key] = (await client.call_tool(tool, arguments)).content[0].text
        print(json.dumps(seen))

    asyncio.run(main())
"""


def test_only_skills_with_an_owner_are_served(environment, wheel, tmp_path):
    team = environment(wheel("skillhost-mcp"), wheel("skillhost-remote"))
    library = tmp_path / "library"
    write_skill(library / "skills", "refunds", extra=OWNED, files={"tools/limit.py": tool_file("limit", "500")})
    write_skill(library / "skills", "orphan")
    commit(library)

    [config] = [block for block in blocks("docs/mcp.md", "toml") if "required" in block]
    [commands] = [block for block in blocks("docs/mcp.md", "sh") if "server.toml" in block]
    config = config.replace("git+https://git.example.com/platform/skills.git@main", f"git+{library.as_uri()}")
    write_files(tmp_path, {"server.toml": config, "client.py": CLIENT})
    trust, serve = (shlex.split(line, comments=True) for line in commands.strip().splitlines())
    assert "acme-owner" in team.run(*serve, expect=1).stderr, "the server must not start without its rule"

    team.run("skillhost", "new", "plugin", "acme-owner", "--hook", "validator")
    [rule] = [block for block in blocks("docs/plugins.md") if "def has_owner" in block]
    write_files(tmp_path, {"acme-owner/acme_owner/__init__.py": rule})
    team.install(team.build(tmp_path / "acme-owner"))
    assert "orphan/SKILL.md" in team.run("skillhost", "check", "library", expect=1).stdout

    def ask():
        done = team.run("python", "client.py", *serve)
        return json.loads(done.stdout), done.stderr

    seen, log = ask()
    assert seen["skills"] == ["refunds"]
    assert "The rules of refunds" in seen["owned"]
    assert "no skill" in seen["ownerless"] and "no-owner" in log
    assert "withheld" in seen["tool"]

    team.run(*trust, "--yes")
    write_skill(library / "skills", "orphan", extra=OWNED)
    commit(library)
    seen, _ = ask()
    assert (seen["skills"], seen["tool"]) == (["orphan", "refunds"], "500")
