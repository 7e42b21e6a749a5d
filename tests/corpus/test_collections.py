"""Published repositories, from collections.tar.xz in the folder that SKILLHOST_DATA names, as folders and over git."""

import os
import re
import subprocess
import tarfile
from pathlib import Path

import pytest

from skillhost import PinPolicy, Resolver

# A reading of what a skill names that shares nothing with the product's.
NO_SERVERS = {"plugins": {"blocked": ["mcp"]}}
"""Where skillhost-mcp is installed, loading these skills would contact their plugins' servers."""
FILE_NAME = re.compile(r"[\w~${}./\\%@+-]+\.[A-Za-z]{1,5}\b")
KNOWN_START = re.compile(r"^(\$\{?CLAUDE_(PLUGIN_ROOT|SKILL_DIR)\}?|~/\.claude/skills(/gstack)?)/")
PATH_VARIABLE = re.compile(
    r"\$\{?(CLAUDE|HERMES|CODEX|CURSOR)_(SKILL_DIR|PLUGIN_ROOT|PLUGIN_DATA|PROJECT_DIR)|\{baseDir\}"
)
SAMPLE_FOLDERS = {"test", "tests", "fixtures", "examples", "templates"}


@pytest.fixture(scope="module")
def repositories(tmp_path_factory):
    folder = tmp_path_factory.mktemp("collections")
    with tarfile.open(Path(os.environ["SKILLHOST_DATA"], "collections.tar.xz")) as archive:
        archive.extractall(folder, filter="data")
    found = sorted(path for path in (folder / "collections").iterdir() if path.is_dir())
    assert len(found) == 7
    return found


def as_folder(repository):
    return repository


def over_git(repository):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for command in (["init", "-q"], ["add", "--force", "."], ["commit", "-qm", "All", "--allow-empty"]):
        subprocess.run(["git", *identity, *command], cwd=repository, check=True)
    return f"git+{repository.as_uri()}"


def real_skills(repository):
    """Each SKILL.md but for samples and those inside another skill, which are its files. The root is no such skill."""
    for manifest in sorted(repository.rglob("SKILL.md")):
        above = [folder for folder in manifest.parent.parents if repository in folder.parents]
        if not any((folder / "SKILL.md").exists() or folder.name in SAMPLE_FOLDERS for folder in above):
            yield manifest


def named_files(manifest, repository):
    """The existing files that the text names, by how it writes them."""
    folder = manifest.parent
    plugin = next((above for above in folder.parents if (above / ".claude-plugin/plugin.json").exists()), repository)
    for written in set(FILE_NAME.findall(manifest.read_text(encoding="utf-8"))):
        meant = (
            Path(os.path.normpath(base / KNOWN_START.sub("", written))) for base in (folder, plugin, folder.parent)
        )
        file = next((path for path in meant if path.is_file() and repository in path.parents), None)
        if file and file != manifest:
            yield written, file


def is_the_file(result, file):
    if result.is_error:
        return False
    if result.pinned or result.text.startswith("<skill_active"):
        return file.name == "SKILL.md"
    return bool(result.parts) or file.read_bytes().decode("utf-8-sig").startswith(
        result.text[:2000].removesuffix("[empty]")
    )


@pytest.mark.parametrize("source_of", [as_folder, over_git])
def test_every_real_skill_is_offered_and_can_read_what_it_names(repositories, source_of):
    named = 0
    unreadable = []
    for repository in repositories:
        resolver = Resolver(source_of(repository), scopes=(), config=NO_SERVERS)
        by_text = {skill.read_bytes("SKILL.md"): skill for skill in resolver.skills()}
        for manifest in real_skills(repository):
            assert manifest.read_bytes() in by_text, f"{manifest} is not offered"
            name = by_text[manifest.read_bytes()].lookup_name
            session = resolver.session()
            skill = resolver.get(name)
            loaded = session.activate(name) if skill.user_invocable else session.call("load_skill", {"name": name})
            assert not loaded.is_error
            assert not PATH_VARIABLE.search(loaded.text), name
            for written, file in named_files(manifest, repository):
                named += 1
                if not is_the_file(session.call("load_skill", {"name": name, "resource": written}), file):
                    unreadable.append(f"{repository.name}: {name} names {written}")
    print(f"{named - len(unreadable)} of {named} named files are readable. Not:", *unreadable, sep="\n")
    assert named > 1300
    assert len(unreadable) <= named / 100


def test_the_google_workspace_skills_bring_those_that_they_require(repositories):
    [repository] = [path for path in repositories if path.name == "googleworkspace+cli"]
    resolver = Resolver(repository, scopes=(), config=NO_SERVERS)
    requiring = [skill for skill in resolver.skills() if skill.requires.skills]
    assert len(requiring) == 51
    for skill in requiring:
        session = resolver.session(pin=PinPolicy(name="first", keep=lambda pins: pins[:1]))
        assert "not available" not in session.call("load_skill", {"name": skill.name}).text
        history = str(session.compact([{"role": "user", "content": "Go on."}], lambda older: []))
        assert {skill.name, *skill.requires.skills} <= set(session.active)
        assert [history.count(f'<skill_content name="{name}"') for name in session.active] == [1] * len(session.active)
