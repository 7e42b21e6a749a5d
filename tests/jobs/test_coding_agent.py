"""A coding agent with a document skill, whose script needs a package and writes into the workspace."""

import json
import zipfile

from support.docs import blocks
from support.environments import uv
from support.skills import write_files

AGENT = """
    import json, os, sys
    from skillhost import Resolver, ScriptRunner

    index = {name: value for name, value in os.environ.items() if name.startswith("UV_")}
    session = Resolver(scopes="all").session(scripts=ScriptRunner(cwd=sys.argv[1], env=index))
    loaded = session.call("load_skill", {"name": "letters"})
    request = {"skill": "letters", "script": "scripts/letter.py", "args": ["to acme.docx", "Dear Acme; $HOME"]}
    result = session.call("run_skill_script", request)
    print(json.dumps({"loaded": loaded.text, "text": result.text, "is_error": result.is_error}))
"""


def test_a_script_gets_its_package_and_writes_into_the_workspace_once_trusted(environment, tmp_path):
    user, cache = environment("uv"), uv("cache", "dir").stdout.strip()
    repository, workspace = write_files(tmp_path / "repository", {"agent.py": AGENT}), tmp_path / "workspace"
    workspace.mkdir()
    user.run("skillhost", "new", "skill", "letters", "--no-tools", "--in", ".agents/skills", cwd=repository)
    [script] = map(str.lstrip, blocks("docs/scripts.md", "py"))
    skill = write_files(repository / ".agents/skills/letters", {"scripts/letter.py": script})
    files = sorted(skill.rglob("*"))

    def ask():
        return json.loads(user.run("python", "agent.py", workspace, cwd=repository, UV_CACHE_DIR=cache).stdout)

    refused = ask()
    assert refused["is_error"] and "withheld" in refused["text"] and "withheld" in refused["loaded"]
    assert list(workspace.iterdir()) == []

    user.run("skillhost", "trust", "letters", "--yes", cwd=repository)
    done = ask()
    assert not done["is_error"], done["text"]
    assert "scripts/letter.py" in done["loaded"]
    assert [path.name for path in workspace.iterdir()] == ["to acme.docx"]
    with zipfile.ZipFile(workspace / "to acme.docx") as letter:
        assert b"Dear Acme; $HOME" in letter.read("word/document.xml")
    assert sorted(skill.rglob("*")) == files
    assert "No module named 'docx'" in user.run("python", "-c", "import docx", expect=1).stderr

    write_files(skill, {"scripts/letter.py": script + "print('edited')\n"})
    assert "withheld" in ask()["text"]
