"""`skillhost export`."""

import hashlib
import json
import os
import re
import shutil
import tarfile
import zipfile
from pathlib import Path

import pytest
import yaml

from skillhost import Resolver, Skill
from support.skills import cli, skill_text, tool_file, write_files, write_skill

DATA = os.environ.get("SKILLHOST_DATA")  # read before the fixtures clear our variables
SIX_KEYS = {"name", "description", "license", "compatibility", "metadata", "allowed-tools"}


def unzipped(file):
    with zipfile.ZipFile(file) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def accepted_upload(file):
    """The frontmatter of a zip that meets every rule that the hosted APIs state."""
    files = unzipped(file)
    [top] = {path.partition("/")[0] for path in files}
    assert [path for path in files if path.lower().endswith("/skill.md")] == [f"{top}/SKILL.md"]
    assert len(files) <= 500
    fields = yaml.safe_load(re.match(r"---\r?\n(.*?)\n---", files[f"{top}/SKILL.md"].decode(), re.DOTALL)[1])
    assert fields.keys() <= SIX_KEYS
    assert fields["name"] == top and len(top) <= 64 and re.fullmatch(r"[a-z0-9]+(-[a-z0-9]+)*", top)
    assert not re.search("anthropic|claude", top)
    assert 0 < len(fields["description"].strip()) <= 1024 and not re.search("[<>]", fields["description"])
    assert len(fields.get("compatibility", "")) <= 500
    assert all(isinstance(value, str) for value in fields.get("metadata", {}).values())
    return fields


def site_index(site="site"):
    return json.loads(Path(site, ".well-known/agent-skills/index.json").read_text())["skills"]


def site_files(name):
    [entry] = [entry for entry in site_index() if entry["name"] == name]
    archive = Path("site/.well-known/agent-skills", entry["url"])
    assert entry["digest"] == f"sha256:{hashlib.sha256(archive.read_bytes()).hexdigest()}"
    return unzipped(archive)


def tree(folder):
    return {path.relative_to(folder): path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


@pytest.fixture
def plugin(project):
    root = write_files(
        project / "ops",
        {".claude-plugin/plugin.json": '{"name": "ops"}', "RULES.md": "Be careful.", "UNUSED.md": "", "LICENSE": "MIT"},
    )
    files = {"scripts/go.sh": "#!/bin/sh\necho RULES.md", ".env": "KEY=1", "node_modules/a/index.js": ""}
    write_skill(root / "skills", "deploy", body="Follow [the rules](../../RULES.md).", files=files)
    return root


def test_a_skill_leaves_with_its_shared_files_and_licence_and_without_its_secrets(plugin):
    before = tree(plugin)
    done = cli("export", plugin, "--zip", "dist")
    assert done.exit_code == 0
    files = unzipped("dist/deploy.zip")
    assert list(files) == ["deploy/LICENSE", "deploy/SKILL.md", "deploy/_shared/RULES.md", "deploy/scripts/go.sh"]
    assert b"[the rules](_shared/RULES.md)" in files["deploy/SKILL.md"]
    assert zipfile.ZipFile("dist/deploy.zip").getinfo("deploy/scripts/go.sh").external_attr >> 16 & 0o111
    for said in (".env, node_modules", "names them: ../../RULES.md", "old path: scripts/go.sh", "Added LICENSE"):
        assert said in done.stdout
    assert tree(plugin) == before


def test_a_script_that_reaches_a_shared_file_through_a_link_is_exported(plugin):
    write_files(plugin / "skills/deploy", {"scripts/go.sh": 'cat "$(dirname "$0")/../rules.md"'})
    (plugin / "skills/deploy/rules.md").symlink_to("../../RULES.md")
    assert cli("export", plugin, "--zip", "dist").exit_code == 0
    assert unzipped("dist/deploy.zip")["deploy/rules.md"] == b"Be careful."


def test_naming_only_the_skill_says_what_it_then_lacks(plugin):
    assert "still names ../../RULES.md" in cli("export", plugin / "skills/deploy", "--zip", "dist").stdout
    assert "deploy/LICENSE" in unzipped("dist/deploy.zip")


def test_a_link_to_a_private_file_is_not_followed(project, tmp_path):
    write_files(tmp_path, {"private": "secret"})
    folder = write_skill("skills", "demo")
    (folder / "notes.md").symlink_to(tmp_path / "private")
    (project / "LICENSE").symlink_to(tmp_path / "private")
    done = cli("export", "skills", "--zip", "dist")
    assert list(unzipped("dist/demo.zip")) == ["demo/SKILL.md"]
    assert "notes.md" in done.stdout
    assert "No licence file was found for demo" in done.stderr


def test_the_same_files_give_the_same_bytes(plugin, project):
    copy = shutil.copytree(plugin, project / "elsewhere")
    for path in copy.rglob("*"):
        os.utime(path, (10**9, 10**9))
        path.chmod(0o700 if path.is_dir() else 0o600)
    cli("export", plugin, "--zip", "one", "--site", "one")
    cli("export", copy, "--zip", "two", "--site", "two")
    assert len(tree("one")) == 3
    assert tree("one") == tree("two")


def test_an_export_into_the_skill_is_not_exported_again(project):
    write_files(project, {"SKILL.md": skill_text("demo")})
    cli("export", ".", "--zip", "dist")
    cli("export", ".", "--zip", "dist")
    assert list(unzipped("dist/demo.zip")) == ["demo/SKILL.md"]


def test_frontmatter_is_brought_within_the_hosted_rules():
    header = (
        f"name: My_Café Tool\ndescription: Use when: a <file> is {'very ' * 300}long\nuser-invocable: false\n"
        "version: 2\nallowed-tools: [Read, Bash(git:*)]\n"
        "metadata:\n  version: 1.10\n  tags: [a, b]\n"
    )
    write_files("skills/tool", {"skill.md": f"\ufeff---\n{header}---\nBody.\n", "templates/SKILL.md": "A template."})
    done = cli("export", "skills", "--zip", "dist", "--site", "site")
    fields = accepted_upload("dist/my-cafe-tool.zip")
    assert fields["allowed-tools"] == "Read Bash(git:*)"
    assert fields["metadata"] == {
        "version": "1.10",
        "tags": '["a", "b"]',
        "frontmatter-version": "2",
        "user-invocable": "false",
    }
    assert Skill.from_archive(Path("dist/my-cafe-tool.zip").read_bytes()).body == "Body.\n"
    for said in ("name to my-cafe-tool", "Cut the description", "angle brackets", "SKILL.md.txt"):
        assert said in done.stdout

    for_agents = yaml.safe_load(site_files("my-cafe-tool")["SKILL.md"].split(b"---")[1])
    assert for_agents["user-invocable"] is False
    assert for_agents["description"] == site_index()[0]["description"]


def test_a_file_that_meets_the_rules_keeps_its_bytes():
    text = b"---\r\n# A comment\r\nname: demo\r\ndescription: >\r\n  Use for\r\n  demos.\r\n---\r\nBody\r\n"
    write_files("skills/demo", {"SKILL.md": text})
    cli("export", "skills", "--zip", "dist", "--site", "site")
    assert unzipped("dist/demo.zip")["demo/SKILL.md"] == site_files("demo")["SKILL.md"] == text


@pytest.mark.parametrize(
    ("files", "said"),
    [
        ({"SKILL.md": skill_text("claude-helper")}, "refuses a name with 'claude'"),
        ({"SKILL.md": skill_text("技能")}, "letters beyond a to z"),
        ({"SKILL.md": "---\nname: other\ndescription: Use it.\ndisable-model-invocation: true\n---\n"}, "Only a user"),
        ({"SKILL.md": skill_text("other"), "scripts/a.sh": "cat ../../a.txt", "../a.txt": ""}, "break scripts/a.sh"),
        ({"SKILL.md": skill_text("Good")}, "as "),
        ({"SKILL.md": "---\nname: other\n---\n"}, "description"),
        ({"skill.json": '{"name": "other", "description": "Use it.", "instructions": "Go."}'}, "skill.json"),
        ({"SKILL.md": skill_text("other"), **{f"data/{n}.txt": "" for n in range(500)}}, "501 files"),
        ({"SKILL.md": skill_text("other"), "a.bin": bytes(16_000_000), "b.bin": bytes(16_000_000)}, "bytes"),
    ],
)
def test_one_that_cannot_be_exported_fails_the_command_and_holds_up_no_other(files, said):
    write_skill("skills", "good")
    write_files("skills/other", files)
    done = cli("export", "skills", "--zip", "dist")
    assert done.exit_code == 1
    assert said in done.stderr
    assert os.listdir("dist") == ["good.zip"]


def test_only_the_named_folders_enabled_skills_go(project):
    write_skill(".agents/skills", "private")
    for name in ("good", "draft"):
        write_skill("skills", name, files={"tools/go.py": tool_file("go")})
    write_files(project, {"skillhost.toml": '[skills]\ndisabled = ["draft"]'})
    done = cli("export", "skills", "--zip", "dist")
    assert done.exit_code == 0
    assert "draft: left out, since it is disabled" in done.stdout
    assert "It has tools" in done.stdout
    assert os.listdir("dist") == ["good.zip"]
    cli("export", ".agents/skills", "--zip", "dist")
    assert sorted(os.listdir("dist")) == ["good.zip", "private.zip"]


def test_plugins_skills_of_one_name_both_go():
    for plugin in ("sales", "legal"):
        write_files(f"all/{plugin}", {".claude-plugin/plugin.json": json.dumps({"name": plugin})})
        write_skill(f"all/{plugin}/skills", "brief", body=f"For {plugin}.")
    cli("export", "all", "--site", "site")
    assert [entry["name"] for entry in site_index()] == ["legal-brief", "sales-brief"]


def test_a_site_keeps_earlier_versions_and_is_a_source(plugin, site):
    cli("export", plugin, "--site", "site")
    [first] = site_index()
    write_files(plugin, {"RULES.md": "Be bold."})
    cli("export", plugin, "--site", "site")
    assert Path("site/.well-known/agent-skills", first["url"]).exists()
    for path, data in tree("site").items():
        site.pages[f"/{path.as_posix()}"] = data
    assert Resolver(site.url, scopes=()).get("deploy").read_bytes("_shared/RULES.md") == b"Be bold."


def test_folders_export_unchanged_and_replace_nothing(plugin):
    cli("export", plugin, "--folders", "build")
    cli("export", "build", "--site", "site")
    assert site_files("deploy") == {path.as_posix(): data for path, data in tree("build/deploy").items()}
    assert "is not empty" in cli("export", plugin, "--folders", "build").stderr


def test_public_collections(tmp_path):
    assert DATA, "Set SKILLHOST_DATA to the folder that holds collections.tar.xz."
    wanted = re.compile(r"NVIDIA\+skills|superpowers|knowledge-work-plugins/sales")
    with tarfile.open(Path(DATA, "collections.tar.xz")) as archive:
        archive.extractall(tmp_path, (member for member in archive if wanted.search(member.name)), filter="data")
    roots = sorted((tmp_path / "collections").iterdir())
    assert cli("export", *roots, "--zip", "dist", "--site", "site").exit_code == 0
    uploads = [accepted_upload(file)["name"] for file in Path("dist").glob("*.zip")]
    assert len(uploads) == len(site_index()) == len(Resolver(*roots, scopes=()).skills())

    signed = [signature.parent for signature in tmp_path.rglob("skill.oms.sig")]
    assert len(signed) == 12
    for folder in signed:
        assert site_files(folder.name) == {path.as_posix(): data for path, data in tree(folder).items()}
    assert len(list(Path("site").rglob("*.LICENSE-APACHE"))) == 12
    rewritten = unzipped("dist/aiq-deploy.zip")
    assert "aiq-deploy/LICENSE-APACHE" in rewritten
    assert "aiq-deploy/skill.oms.sig" not in rewritten
