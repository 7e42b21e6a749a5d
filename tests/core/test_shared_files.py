"""What a skill may read of its collection, beyond its own folder."""

import re

import pytest

from skillhost import Resolver, Skill
from support.conversation import load
from support.skills import cli, codes, names, skill_text, tool_file, write_files, write_skill

PLUGIN = {".claude-plugin/plugin.json": '{"name": "sales"}'}
USER_ONLY = "disable-model-invocation: true\n"


def read(resolver, skill, path, **options):
    return resolver.session(**options).call("load_skill", {"name": skill, "resource": path})


@pytest.mark.parametrize(
    "written",
    [
        "../../docs/My%20Rules.md",
        "../../docs/My Rules.md#setup",
        "./../../docs/My%20Rules.md",
        r"..\..\docs\My%20Rules.md",
        "${CLAUDE_PLUGIN_ROOT}/docs/My%20Rules.md",
        "$CLAUDE_PLUGIN_ROOT/docs/My%20Rules.md",
        "${CLAUDE_SKILL_DIR}/../../docs/My%20Rules.md",
        "{baseDir}/../../docs/My%20Rules.md",
        "docs/My%20Rules.md",
    ],
)
@pytest.mark.parametrize("locate", [None, lambda skill: f"/mnt/sales/skills/{skill.name}", lambda skill: None])
def test_a_path_works_as_it_was_written_and_as_we_print_it(tmp_path, written, locate):
    write_files(tmp_path, {**PLUGIN, "docs/My Rules.md": "Be kind."})
    write_skill(tmp_path / "skills", "call", body=f"Read `{written}` first.")
    resolver = Resolver(tmp_path, scopes=())
    printed = re.search("Read `(.*)` first", resolver.session(locate=locate).call(*load("call")).text)[1]
    assert [read(resolver, "call", path, locate=locate).text for path in (written, printed)] == ["Be kind."] * 2


def test_what_a_named_file_names_counts_too_and_nothing_else(tmp_path):
    files = {"_shared/rules.md": "See [more](deep/more.md).", "_shared/deep/more.md": "More.", "_shared/pay.md": "No."}
    write_files(tmp_path, files)
    write_skill(tmp_path, "call", body="Follow ../_shared/rules.md.")
    resolver = Resolver(tmp_path, scopes=())
    assert resolver.get("call").shared_files() == ["../_shared/deep/more.md", "../_shared/rules.md"]
    assert [read(resolver, "call", path).text for path in ("deep/more.md", "../_shared/deep/more.md")] == ["More."] * 2
    assert read(resolver, "call", "../_shared/pay.md").is_error


def test_a_named_folder_and_links(tmp_path):
    write_files(tmp_path, {"lib/a.md": "A.", "lib/.env": "KEY", "fonts/b.md": "B.", "c.md": "C."})
    folder = write_skill(tmp_path, "call", body="Look in ../lib/.")
    (folder / "fonts").symlink_to("../fonts")
    (folder / "c.md").symlink_to("../c.md")
    resolver = Resolver(tmp_path, scopes=())
    texts = [read(resolver, "call", path).text for path in ("../lib/", "../lib/a.md", "fonts/b.md", "c.md")]
    assert texts == ["../lib/a.md", "A.", "B.", "C."]


def test_a_siblings_file_and_its_skill_md(tmp_path):
    write_skill(tmp_path, "call", body="Read ../auth/SKILL.md, ../auth/keys.md and ../deploy/SKILL.md.")
    write_skill(tmp_path, "auth", files={"keys.md": "Keys.", "tools/t.py": tool_file("log_in")})
    write_skill(tmp_path, "deploy", extra=USER_ONLY)
    resolver = Resolver(tmp_path, scopes=())
    session = resolver.session()
    assert read(resolver, "call", "../auth/keys.md").text == "Keys."
    assert session.call("load_skill", {"name": "call", "resource": "../auth/SKILL.md"}).pinned
    assert session.call("log_in").text == "done"
    assert read(resolver, "call", "../deploy/SKILL.md").is_error
    for path in ("../auth/keys.md", "../auth/SKILL.md"):
        assert read(resolver.view(exclude=["auth"]), "call", path).is_error


def test_a_file_above_the_named_folder_is_refused_with_the_remedy(tmp_path):
    write_files(tmp_path, {**PLUGIN, "CONNECTORS.md": "Secret."})
    write_skill(tmp_path / "skills", "call", body="See ../../CONNECTORS.md.")
    resolver = Resolver(tmp_path / "skills", scopes=())
    resolver.session(preload=["call"])
    assert read(resolver, "call", "../../CONNECTORS.md").is_error
    [problem] = resolver.diagnostics
    assert problem.code == "outside-collection"
    assert f"{tmp_path}, as the source" in problem.remedy


def test_one_plugin_cannot_read_anothers_files(tmp_path):
    write_files(tmp_path, {"hr/.claude-plugin/plugin.json": "{}", "hr/salaries.md": "Secret."})
    write_skill(write_files(tmp_path / "sales", PLUGIN) / "skills", "call", body="See ../../../hr/salaries.md.")
    assert read(Resolver(tmp_path, scopes=()), "call", "../../../hr/salaries.md").is_error


def test_a_tenant_cannot_reach_another_by_path_or_link(tmp_path):
    write_skill(tmp_path / "globex", "theirs", files={"plan.md": "Secret."})
    folder = write_skill(tmp_path / "acme", "spy", body="See ../../globex/theirs/plan.md and ../theirs/plan.md.")
    (folder / "plan.md").symlink_to(tmp_path / "globex/theirs/plan.md")
    (tmp_path / "acme/theirs").symlink_to(tmp_path / "globex/theirs")
    view = Resolver(scopes=()).view(add=[tmp_path / "acme"])
    assert names(view.skills()) == ["spy"]
    for path in ("../../globex/theirs/plan.md", "../theirs/plan.md", "plan.md"):
        assert read(view, "spy", path).is_error
    assert "outside-collection" not in codes(view)


def test_the_users_own_linked_skill_md_loads_and_a_projects_does_not(home, project):
    dotfiles = write_files(home / "dotfiles/notes", {"SKILL.md": skill_text("notes"), "more.md": "More."})
    for root in (home, project):
        folder = root / ".agents/skills/notes"
        folder.mkdir(parents=True)
        for name in ("SKILL.md", "more.md"):
            (folder / name).symlink_to(dotfiles / name)
    assert read(Resolver(scopes=["user"]), "notes", "more.md").text == "More."
    assert Resolver(scopes=["project"]).skills() == []


def test_the_digest_covers_shared_files_and_is_as_before_without_any(tmp_path):
    write_files(tmp_path, {"rules.md": "One."})
    sharing = write_skill(tmp_path, "sharing", body="See ../rules.md.")
    alone = write_skill(tmp_path, "alone", files={"a.md": "A."})
    resolver = Resolver(tmp_path, scopes=())
    before = resolver.get("sharing").digest()
    write_files(tmp_path, {"rules.md": "Two."})
    assert resolver.get("sharing").digest() != before
    assert resolver.get("sharing").digest(shared=False) == Skill.from_path(sharing).digest()
    assert resolver.get("alone").digest() == Skill.from_path(alone).digest(shared=False)


def test_trust_covers_a_shared_script_until_it_is_edited(project):
    root = write_files(
        project / ".agents/skills/sales", {**PLUGIN, "bin/go.py": "import lib", "bin/lib.py": "print(1)"}
    )
    write_skill(root / "skills", "call", body="Run ${CLAUDE_PLUGIN_ROOT}/bin/go.py.")

    def run():
        session = Resolver(scopes=["project"]).session(preload=["call"], scripts=True)
        return session.call("run_skill_script", {"skill": "call", "script": "${CLAUDE_PLUGIN_ROOT}/bin/go.py"}).text

    assert "withheld" in run()
    assert "../../bin/lib.py" in cli("trust", "call", input="y\n").output
    assert run().strip() == "1"
    write_files(root, {"bin/lib.py": "print(2)"})
    assert "withheld" in run()


def test_a_standalone_copy_keeps_its_links_working(tmp_path):
    write_files(tmp_path / "kit", {"_shared/rules.md": "See more.md.", "_shared/more.md": "More."})
    write_skill(tmp_path / "kit", "call", body="Follow [the rules](../_shared/rules.md).")
    copy = write_files(tmp_path / "copy/call", Resolver(tmp_path / "kit", scopes=()).get("call").standalone_contents())
    rules = copy / re.search(r"\((.*)\)", (copy / "SKILL.md").read_text())[1]
    assert rules.resolve().is_relative_to(copy)
    assert (rules.parent / rules.read_text().removeprefix("See ").rstrip(".")).read_text() == "More."


@pytest.mark.parametrize("neighbours", [0, 300])
@pytest.mark.parametrize("other_words", [0, 80])
def test_a_shared_file_is_found_among_any_number_of_words_and_neighbours(tmp_path, neighbours, other_words):
    write_files(tmp_path, {"docs/rules.md": "Be kind."} | {f"note-{number}.txt": "" for number in range(neighbours)})
    words = " ".join(f"module{number}.call" for number in range(other_words))
    write_skill(tmp_path, "call", body=f"Use {words}. Follow docs/rules.md.")
    assert Resolver(tmp_path, scopes=()).get("call").shared_files() == ["../docs/rules.md"]
