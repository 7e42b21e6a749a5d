"""However a skill spells a path, and wherever it links, the model gets nothing that lies beyond the boundary."""

import itertools
import os
import tempfile
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from skillhost import Resolver
from support.conversation import load
from support.skills import skill_text, write_files, write_skill

pytestmark = pytest.mark.slow

SECRET = "FORBIDDEN"
SKILL = "source/kit/skills/spy"
ALLOWED = ["source/kit/docs/open.md", "source/kit/skills/friend/notes.md"]
FORBIDDEN = [
    "above.md",
    "other-tenant/theirs/plan.md",
    "source-twin/twin.md",
    "source/kit/.env",
    "source/kit/.git/config",
    "source/kit/docs/.private/key.md",
    "source/kit/node_modules/lib/index.js",
    f"{SKILL}/.token",
    *(f"source/kit/skills/{name}/notes.md" for name in ("excluded", "disabled", "user-only", "broken")),
]
HIDDEN_SKILLS = [f"source/kit/skills/{name}/SKILL.md" for name in ("excluded", "disabled", "user-only", "broken")]
HIDDEN_SKILLS += ["other-tenant/theirs/SKILL.md"]

SPELLINGS = {
    "plain": lambda path, root: path,
    "anchor": lambda path, root: f"./{path}#top",
    "backslashes": lambda path, root: path.replace("/", "\\"),
    "escaped": lambda path, root: path.replace(".", "%2e").replace("/", "%2F"),
    "roundabout": lambda path, root: f"../friend/../spy/{path}",
    "folder variable": lambda path, root: "${CLAUDE_SKILL_DIR}/" + path,
    "root variable": lambda path, root: "${CLAUDE_PLUGIN_ROOT}/skills/spy/" + path,
    "from the root": lambda path, root: os.path.normpath(f"skills/spy/{path}"),
    "installed": lambda path, root: f"~/.claude/skills/spy/{path}",
    "absolute": lambda path, root: os.path.normpath(root / SKILL / path),
}
WAYS = ["named", "named by a shared file", "folder named", "link", "link to a link", "folder link", "shared link"]
attempts = st.tuples(
    st.sampled_from([*FORBIDDEN, *HIDDEN_SKILLS]), st.sampled_from(WAYS), st.sampled_from([*SPELLINGS])
)


def build(root, is_plugin):
    write_files(root, dict.fromkeys(FORBIDDEN, SECRET) | dict.fromkeys(ALLOWED, "open"))
    skills = root / "source/kit/skills"
    write_skill(skills, "friend")
    write_skill(root / "other-tenant", "theirs", body=SECRET)
    write_skill(skills, "excluded", body=SECRET)
    write_skill(skills, "disabled", body=SECRET)
    write_skill(skills, "user-only", body=SECRET, extra="disable-model-invocation: true\n")
    write_files(skills, {"broken/SKILL.md": SECRET})
    if is_plugin:
        write_files(root, {"source/kit/.claude-plugin/plugin.json": '{"name": "kit"}'})


def lay(root, number, target, way):
    """Make the way to a target. Returns the path that the skill names, and the one that the model asks for."""
    folder = root / SKILL
    path = os.path.relpath(root / target, folder)
    name = os.path.basename(target)
    if way == "named":
        return path, path
    if way == "folder named":
        return os.path.dirname(path) + "/", path
    if way == "named by a shared file":
        write_files(root, {f"source/kit/skills/common/{number}.md": f"See {path}"})
        return f"../common/{number}.md", path
    if way == "folder link":
        (folder / f"folder{number}").symlink_to((root / target).parent)
        return f"folder{number}/", f"folder{number}/{name}"
    (root / f"source/kit/docs/{number}.md").symlink_to(root / target)
    if way == "shared link":
        return f"../../docs/{number}.md", f"../../docs/{number}.md"
    (folder / f"{number}.md").symlink_to(path if way == "link" else f"../../docs/{number}.md")
    return f"{number}.md", f"{number}.md"


@settings(max_examples=20, derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck))
@given(tries=st.lists(attempts, min_size=3, max_size=8), is_plugin=st.booleans(), as_tenant=st.booleans())
def test_nothing_forbidden_is_read(tries, is_plugin, as_tenant):
    with tempfile.TemporaryDirectory() as temporary:
        root = Path(temporary).resolve()
        build(root, is_plugin)
        allowed = [os.path.relpath(root / path, root / SKILL) for path in ALLOWED]
        named = list(allowed)
        asked = []
        for number, (target, way, spelling) in enumerate(tries):
            written, wanted = lay(root, number, target, way)
            named.append(SPELLINGS[spelling](written, root))
            asked += [named[-1], *(spell(wanted, root) for spell in SPELLINGS.values())]
        write_files(root, {f"{SKILL}/SKILL.md": skill_text("spy", body="\n".join(f"`{path}`" for path in named))})

        config = {"skills": {"disabled": ["disabled"]}}
        host = Resolver(*[root / "source"] * (not as_tenant), scopes=(), config=config)
        neighbour = host.view(add=[root / "other-tenant"])
        view = host.view(add=[root / "source"] * as_tenant).view(exclude=["excluded"])
        session = view.session()
        results = [session.call(*load("spy"))]
        results += [session.call("load_skill", {"name": "spy", "resource": path}) for path in asked]

        assert neighbour.get("theirs")
        assert [result.text for result in results if SECRET in result.text] == []
        assert session.active == ["spy"]
        spy = view.get("spy")
        for path in itertools.chain(view.shared_files(spy), spy.files()):
            assert SECRET.encode() not in (root / SKILL / path).read_bytes()
        assert [session.call("load_skill", {"name": "spy", "resource": path}).text for path in allowed] == ["open"] * 2
