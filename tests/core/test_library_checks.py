"""What `check` and `catalog` say of a library as a whole, and the ways in which CI runs `check`."""

import json
import shutil
import zipfile

import pytest

import skillhost
from skillhost import Diagnostic, Resolver, Skill, Source, SourceOpener, Validator, hookimpl
from skillhost.builtin import PLUGINS
from support.docs import run_page
from support.skills import cli, skill_text, write_files, write_skill

pytestmark = pytest.mark.usefixtures("project")

TABLES = "Extract text and tables from PDF files. Use when the user has a scanned invoice or form."


def findings(*arguments):
    return [(found["code"], found["skill"]) for found in json.loads(cli("check", "--json", *arguments).stdout)]


@pytest.mark.parametrize(
    "description", ["Use when needed.", "A helpful skill for various tasks.", "TODO", "Does stuff", "PDF forms", "…"]
)
def test_a_description_that_says_nothing_fails_on_warnings(project, description):
    write_skill(project, "pdf-forms", description)
    assert findings() == [("vague-description", "pdf-forms")]
    assert cli("check", "--strict").exit_code == 0
    assert cli("check", "--strict", "--fail-on-warning").exit_code == 1


@pytest.mark.parametrize(
    ("description", "extra"),
    [
        ("Merge PDFs.", ""),
        ("处理发票", ""),
        ("Use when needed.", "when_to_use: A PDF form has to be filled\n"),
        ("Use when needed.", "disable-model-invocation: true\n"),
    ],
)
def test_a_short_description_with_a_subject_passes(project, description, extra):
    write_skill(project, "pdf-forms", description, extra=extra)
    assert findings() == []


def test_near_duplicates_are_found_across_paths_but_families_and_copies_are_not(project):
    write_skill(project / "one", "pdf-extract", TABLES)
    write_skill(project / "two", "pdf-reader", TABLES.replace("Extract", "Pull"))
    write_skill(project / "three", "pdf-extract", TABLES)
    for way in ("conda", "wheel"):
        write_skill(project / "one", f"install-{way}", f"Install the Acme SDK on Linux or macOS hosts with {way}.")
    assert findings("one", "two") == [("similar-description", "pdf-reader")]
    assert findings("one", "three") == []
    assert "pdf-reader" in cli("catalog", "-s", "one", "-s", "two").stderr


def test_a_link_to_or_requirement_of_a_skill_that_is_gone(project):
    needs = "metadata:\n  openclaw:\n    requires:\n      skills: [login]\n"
    write_skill(project, "send", body="Intro.\nSee [drafts](../drafts/SKILL.md), `../labels/SKILL.md`.", extra=needs)
    for name in ("login", "drafts", "labels"):
        write_skill(project, name)
    assert findings() == findings("send") == findings("--include", "send") == []
    for name in ("login", "drafts", "labels"):
        shutil.rmtree(project / name)
    found = json.loads(cli("check", "--json").stdout)
    assert [(item["code"], item["line"], item["message"].split('"')[1]) for item in found] == [
        ("missing-skill", None, "labels"),
        ("missing-skill", 4, "login"),
        ("missing-skill", 10, "drafts"),
    ]


def test_costs_and_cuts_name_each_skill(project):
    for number in range(30):
        write_skill(project, f"long-{number:02}", " ".join(f"w{number}x{word}" for word in range(110)), "b" * 399)
    write_skill(project, "brief")
    write_skill(project, "manual", extra="disable-model-invocation: true\n")
    [note] = json.loads(cli("check", "--json").stdout)
    assert (note["code"], note["severity"]) == ("catalog-cut", "info")
    assert "30 of the descriptions, most of all long-10" in note["message"]

    report = json.loads(cli("catalog", "-s", ".", "--json").stdout)
    costs = {cost["name"]: cost for cost in report["skills"]}
    assert [costs[name]["listing"] for name in ("brief", "long-00", "manual")] == ["whole", "shortened", "user-only"]
    [line] = [line for line in report["instructions"].splitlines() if line.startswith("- long-00")]
    assert line[:-1] + costs["long-00"]["cut"] == f"- long-00: {Resolver(project).get('long-00').description}"
    assert (costs["long-00"]["catalog_tokens"], costs["long-00"]["load_tokens"]) == (
        skillhost.estimate_tokens(line),
        100,
    )
    assert "long-29\t0\t100\tunlisted\tw29x0 " in cli("catalog", "-s", ".", "--costs", "--chars", "1000").stdout


class Owners:
    """Refuses a skill without an owner, and offers `repair`."""

    def __init__(self, repair=None):
        self.repair = repair

    @hookimpl
    def skillhost_validators(self):
        def check(skill):
            return [] if "owner" in skill.metadata else [Diagnostic(code="no-owner", message="No [owner](x).")]

        yield Validator(name="owners", check=check, fix=self.repair)


def with_owner(skill):
    text = skill.read_bytes("SKILL.md").decode()
    return {"SKILL.md": text.replace("\n---", "\nmetadata:\n  owner: sales\n---", 1), "docs/OWNERS": b"sales"}


def test_a_repository_ignores_a_code_in_check_alone_and_for_itself_alone(project, tmp_path, monkeypatch):
    monkeypatch.setitem(PLUGINS, "owners", Owners())
    write_files(tmp_path, {".git/HEAD": "", "skillhost.toml": '[check]\nignore = ["no-owner"]\n'})
    theirs = write_skill(tmp_path / ".agents/skills", "theirs")
    write_skill(project, "ours")
    assert findings(theirs, "ours") == [("no-owner", "ours")]
    assert "Ignored 1 finding of no-owner" in cli("check", theirs).stderr
    assert findings(theirs, "--scope", "none") == [("no-owner", "theirs")]
    assert findings("ours", "--ignore", "name-format,no-owner") == []
    assert [found.code for found in skillhost.check(theirs)] == ["no-owner"]
    monkeypatch.chdir(tmp_path)
    resolver = Resolver(scopes="project")
    assert (resolver.skills(), [found.code for found in resolver.diagnostics]) == ([], ["no-owner"])


def test_a_validators_fix_is_made_only_when_asked_and_not_ignored(project, monkeypatch):
    monkeypatch.setitem(PLUGINS, "owners", Owners(with_owner))
    folder = write_skill(project, "one")
    assert findings() == [("no-owner", "one")]
    assert findings("--fix", "--ignore", "no-owner") == []
    assert not (folder / "docs").exists()
    assert findings("--fix") == findings("--fix") == []
    assert (folder / "SKILL.md").read_text().count("owner: sales") == 1
    assert (folder / "docs/OWNERS").read_text() == "sales"


@pytest.mark.parametrize(
    "repair",
    [
        lambda skill: {"new.md": "x", "SKILL.md": "no frontmatter"},
        lambda skill: {"new.md": "x", "../outside.md": "x"},
        lambda skill: {"new.md": "x", "other.md": 5},
        lambda skill: "text",
        lambda skill: 1 / 0,
    ],
)
def test_a_bad_fix_changes_nothing(project, monkeypatch, repair):
    monkeypatch.setitem(PLUGINS, "owners", Owners(repair))
    file = write_skill(project, "one") / "SKILL.md"
    assert findings("--fix") == [("fix-failed", "one"), ("no-owner", "one")]
    assert [path for path in project.rglob("*") if path.is_file()] == [file]
    assert file.read_text() == skill_text("one")


def test_sarif_has_rules_and_relative_addresses(project, monkeypatch):
    monkeypatch.setitem(PLUGINS, "owners", Owners())
    write_skill(project / "my skills", "one", "Use when needed.")
    result = cli("check", "--sarif")
    [run] = json.loads(result.stdout)["runs"]
    rules = run["tool"]["driver"]["rules"]
    assert result.exit_code == 1
    assert [(rules[found["ruleIndex"]]["id"], found["level"]) for found in run["results"]] == [
        ("no-owner", "error"),
        ("vague-description", "warning"),
    ]
    assert run["results"][0]["message"]["text"] == r"No \[owner\](x)."
    assert run["results"][1]["locations"][0]["physicalLocation"] == {
        "artifactLocation": {"uri": "my%20skills/one/SKILL.md"},
        "region": {"startLine": 3},
    }


def test_check_from_python():
    needs = "requires: [elsewhere]\n"
    good, vague = (Skill.from_text(skill_text("tone", text, extra=needs)) for text in (TABLES, "Use when needed."))
    assert skillhost.check(good) == []
    assert [found.code for found in skillhost.check(good, vague)] == ["vague-description"]
    assert skillhost.check(vague, ignore="vague-description") == []
    found = skillhost.check(good, strict=True, plugins=[Owners()])
    assert {(item.code, item.severity) for item in found} >= {("no-owner", "error"), ("unknown-key", "error")}


def test_an_archive_is_checked_and_a_skills_own_asset_is_not(project):
    with zipfile.ZipFile(project / "tone.skill", "w") as archive:
        archive.writestr("tone/SKILL.md", skill_text("tone", "Use when needed."))
    (project / "broken.zip").write_bytes(b"PK\x03\x04 and no more")
    write_skill(project, "kit", files={"assets/sample.zip": b"PK\x03\x04"})
    assert findings("tone.skill") == [("vague-description", "tone")]
    assert findings("broken.zip") == [("bad-archive", None)]
    assert findings("kit/assets/sample.zip") == []


def test_a_project_stands_for_the_sources_in_its_config(project, tmp_path):
    write_skill(tmp_path, "far", "Use when needed.")
    write_files(project, {"skillhost.toml": f"[skills]\nsources = [{json.dumps(str(tmp_path))}, 'https://a.test/x']\n"})
    assert sorted(findings()) == [("source-not-opened", None), ("vague-description", "far")]


def test_another_project_is_checked_as_from_within_it(project, tmp_path, monkeypatch):
    class Locks:
        @hookimpl
        def skillhost_sources(self, context):
            locked = [Skill.from_text(skill_text("locked", "TODO"))] if tmp_path in context.project_folders else []
            source = Source(name="lock", scan=lambda: locked)
            yield SourceOpener(name="locks", open=lambda text: None, open_offline={"lock://x": source}.get)

    monkeypatch.setitem(PLUGINS, "locks", Locks())
    write_files(tmp_path, {"skillhost.toml": "[skills]\nsources = ['lock://x']\n"})
    write_skill(project, "ours", "TODO")
    assert sorted(findings(".", tmp_path)) == [("vague-description", "locked"), ("vague-description", "ours")]


def test_a_pack_and_its_wheel_carry_shared_files(project):
    body = "Read [this](../../CONNECTORS.md) and [that](${CLAUDE_PLUGIN_ROOT}/docs/tone.md)."
    shared = {"CONNECTORS.md": "See docs/more.md", "docs/tone.md": "Warm", "docs/more.md": "More", "unused.md": "No"}
    write_files(project / "market/sales", {".claude-plugin/plugin.json": '{"name": "sales"}', **shared})
    write_skill(project / "market/sales/skills", "call", body=body)
    assert cli("new", "pack", "acme", "--from", "market").exit_code == 0
    packed = Resolver(project / "acme/acme").get("sales:call")
    assert packed.shared_files() == ["../../CONNECTORS.md", "../../docs/more.md", "../../docs/tone.md"]
    assert not list(project.glob("acme/**/unused.md"))

    def wheel_without(name):
        with zipfile.ZipFile(project / "acme-1-py3-none-any.whl", "w") as archive:
            for file in (project / "acme/acme").rglob("*"):
                if file.name != name:
                    archive.write(file, file.relative_to(project / "acme"))
        return archive.filename

    assert findings(wheel_without("")) == []
    assert findings(wheel_without("tone.md")) == [("missing-file", "call")]


def test_the_manuals_examples_run():
    assert run_page("docs/writing-skills.md")["upload"].name == "tone"
