import subprocess
import sys
import threading

import pytest

from skillhost import ConfigError, MemoryEntry, Resolver, Skill, Source, SourceError, StateError, Validator, hookimpl
from support.skills import codes, names, skill_text, tool_file, tool_names, write_files, write_skill


def test_precedence_runs_from_builtin_to_the_last_source(tmp_path, home, project, monkeypatch):
    (deep := project / "packages/app").mkdir(parents=True)
    monkeypatch.chdir(deep)
    places = [
        tmp_path / "builtin",
        *(home / folder / "skills" for folder in (".claude", ".agents", ".config/skillhost")),
        *(base / folder / "skills" for base in (project, deep) for folder in (".claude", ".agents")),
        tmp_path / "first",
        tmp_path / "second",
    ]
    for rank, place in enumerate(places):
        write_skill(place, "same", body=str(rank))
    skills = Resolver(*places[-2:], builtin=places[0], scopes="all").skills(all=True)
    assert [int(skill.body) for skill in skills] == list(range(len(places)))[::-1]
    assert len({skill.qualified_name for skill in skills}) == len(places)


def test_the_user_and_project_scopes_are_read_only_when_asked_for(home, project):
    write_skill(home / ".agents/skills", "mine")
    write_skill(project / ".agents/skills", "ours")
    assert Resolver().skills() == []
    assert names(Resolver(scopes="user").skills()) == ["mine"]
    assert names(Resolver(scopes="all").skills()) == ["mine", "ours"]
    with pytest.raises(ConfigError, match="no scope"):
        Resolver(scopes=["global"])


def test_a_remote_skill_never_shadows_a_local_one(tmp_path):
    write_skill(tmp_path, "same", body="local")
    remote = Source(name="far", remote=True, scan=lambda: [Skill.from_text(skill_text("same", body="remote"))])
    assert Resolver(tmp_path, remote).get("same").body == "local\n"
    assert Resolver(tmp_path).view(add=[remote]).get("same").body == "local\n"


def test_a_source_that_is_missing_or_unknown_raises(tmp_path):
    with pytest.raises(FileNotFoundError, match="no folder"):
        Resolver(tmp_path / "absent")
    with pytest.raises(SourceError, match="Install skillhost-remote") as caught:
        Resolver("git+https://me:hunter2@example.invalid/skills?token=abc")
    assert "hunter2" not in str(caught.value)
    assert "abc" not in str(caught.value)


def test_get_suggests_near_names(tmp_path):
    write_skill(tmp_path, "release-notes")
    with pytest.raises(LookupError, match='Did you mean "release-notes"'):
        Resolver(tmp_path).get("release_note")


def test_no_skills_means_no_instructions_and_no_tools(tmp_path):
    session = Resolver(tmp_path).session()
    assert (session.instructions(), session.tools()) == ("", [])


def test_discovery_imports_no_skill_code(tmp_path):
    marker = tmp_path / "imported"
    write_skill(tmp_path, "noisy", files={"tools/t.py": f"open({str(marker)!r}, 'w').close()\n{tool_file('ping')}"})
    resolver = Resolver(tmp_path)
    session = resolver.session()
    assert session.instructions()
    assert resolver.search("noisy")
    assert session.call("ping").is_error
    assert not marker.exists()
    session.call("load_skill", {"name": "noisy"})
    assert marker.exists()


def test_strict_ignores_what_is_filtered_out(tmp_path):
    write_skill(tmp_path, "good")
    write_skill(tmp_path, "Bad_Name", folder="bad")
    assert names(Resolver(tmp_path, exclude=["bad"], strict=True).skills()) == ["good"]


def test_refresh_names_what_was_added_changed_and_removed(tmp_path):
    for name in ("kept", "edited", "dropped"):
        write_skill(tmp_path, name, body="aaaa")
    resolver = Resolver(tmp_path)
    assert not resolver.refresh()
    write_skill(tmp_path, "edited", body="bbbb")
    write_skill(tmp_path, "new")
    (tmp_path / "dropped/SKILL.md").unlink()
    changes = resolver.refresh()
    assert (changes.added, changes.changed, changes.removed) == (["new"], ["edited"], ["dropped"])
    assert not resolver.refresh()


def test_refresh_rereads_only_what_changed():
    reads, revisions = [], {"one": 1, "two": 1}

    class Counting(MemoryEntry):
        def read(self, path, limit):
            reads.append(self.id)
            return super().read(path, limit)

    def scan():
        return [Counting(name, {"SKILL.md": skill_text(name)}, revision=n) for name, n in revisions.items()]

    resolver = Resolver(Source(name="db", scan=scan))
    reads.clear()
    revisions["two"] = 2
    assert resolver.refresh().changed == ["two"]
    assert reads == ["two"]


def test_a_failing_source_keeps_its_last_good_skills_until_it_recovers(tmp_path):
    write_skill(tmp_path / "library", "steady")
    resolver = Resolver(tmp_path / "library")
    (tmp_path / "library").rename(tmp_path / "unmounted")
    assert not resolver.refresh()
    assert (names(resolver.skills()), codes(resolver)) == (["steady"], ["source-failed"])
    (tmp_path / "unmounted").rename(tmp_path / "library")
    resolver.refresh()
    assert (names(resolver.skills()), codes(resolver)) == (["steady"], [])


def test_refresh_follows_the_list_of_disabled_skills(tmp_path):
    write_skill(tmp_path, "risky", files={"tools/t.py": tool_file("launch")})
    config = write_files(tmp_path, {"config.toml": ""}) / "config.toml"
    resolver = Resolver(tmp_path, config=config)
    session = resolver.session(preload=["risky"])
    config.write_text('[skills]\ndisabled = ["risky"]\n')
    assert resolver.refresh().removed == ["risky"]
    assert "launch" not in tool_names(session)


def test_readers_never_see_half_a_refresh():
    edition = [0]

    def scan():
        return [Skill.from_text(skill_text(f"s{n}", f"edition {edition[0]}")) for n in range(20)]

    resolver, seen, done = Resolver(Source(name="db", scan=scan)), set(), threading.Event()

    def read():
        while not done.is_set():
            seen.add(len({skill.description for skill in resolver.skills()}))

    reader = threading.Thread(target=read)
    reader.start()
    for edition[0] in range(1, 15):
        assert len(resolver.refresh().changed) == 20
    done.set()
    reader.join()
    assert seen == {1}


def test_views_narrow_and_add_without_touching_their_parent(tmp_path):
    for name in ("a", "b", "c"):
        write_skill(tmp_path, name)
    resolver = Resolver(tmp_path)
    tenant = resolver.view(include=["a", "b"], add=[Skill.from_text(skill_text(n, body="own")) for n in ("b", "z")])
    assert names(tenant.skills()) == ["a", "b", "z"]
    assert tenant.get("b").body == "own\n"
    assert names(tenant.view(exclude=["z"]).skills()) == ["a", "b"]
    assert names(resolver.skills()) == ["a", "b", "c"]
    with pytest.raises(ValueError, match="not a skill"):
        tenant.view(include=["c"])
    write_skill(tmp_path, "a", "Edited")
    resolver.refresh()
    assert tenant.get("a").description == "Edited"


def test_embedding_is_silent_and_light(tmp_path):
    write_skill(tmp_path, "Odd_Name", files={"notes.md": "Notes."})
    program = f"""
import logging, sys, threading
from skillhost import Resolver
session = Resolver({str(tmp_path)!r}).session()
session.instructions(), session.tools(), session.call("load_skill", {{"name": "Odd_Name"}}), session.call("nope")
session.prepare([]), session.state()
assert not {{"pydantic", "click", "rich", "structlog", "asyncio", "sqlite3", "tomlkit"}} & sys.modules.keys()
assert threading.active_count() == 1
assert not logging.getLogger().handlers and not logging.getLogger("skillhost").handlers
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=False)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")


def test_a_start_leaves_out_the_slow_imports(tmp_path):
    write_skill(tmp_path, "one")
    program = f"""
import sys, attrs, pluggy, yaml
before = set(sys.modules)
from skillhost import Resolver
Resolver({str(tmp_path)!r}).session().instructions()
print(*sys.modules.keys() - before)
"""
    imported = set(subprocess.check_output([sys.executable, "-c", program], text=True).split())
    assert "skillhost.resolver" in imported
    assert not imported & {"attr.validators", "email", "hashlib", "importlib_metadata", "pathlib"}


def test_a_skill_kept_out_by_a_passing_fault_returns_with_the_next_refresh():
    outages = {"read", "validate"}

    class Flaky(MemoryEntry):
        def read(self, path, limit):
            if "read" in outages:
                raise ConnectionError("try again")
            return super().read(path, limit)

    class Registry:
        @hookimpl
        def skillhost_validators(self):
            yield Validator(name="registry", check=lambda skill: 1 / 0 if "validate" in outages else None)

    entries = [Flaky("steady", {"SKILL.md": skill_text("steady")}, revision=1)]
    resolver = Resolver(Source(name="db", scan=lambda: entries), plugins=[Registry()])
    assert codes(resolver) == ["unreadable"]
    outages.remove("read")
    resolver.refresh()
    assert codes(resolver) == ["validator-crashed"]
    outages.clear()
    assert resolver.refresh().added == ["steady"]


def test_a_view_can_put_its_own_skill_in_the_place_of_one_that_it_excludes(tmp_path):
    write_skill(tmp_path, "billing", body="shared")
    view = Resolver(tmp_path).view(exclude=["billing"], add=[Skill.from_text(skill_text("billing", body="own"))])
    assert [skill.body for skill in view.skills(all=True)] == ["own\n"]


def test_sources_are_closed_with_the_resolver_and_when_it_cannot_be_made(tmp_path):
    closed = []
    source = Source(name="server", scan=list, close=lambda: closed.append("closed"))
    with Resolver(source) as resolver:
        assert closed == []
    with pytest.raises(SourceError):
        Resolver(source, tmp_path / "absent")
    with pytest.raises(ValueError, match="not a skill"):
        resolver.view(add=[source], include=["absent"])
    assert len(closed) == 3


def test_filters_choose_among_folders_of_one_name_before_precedence_does(tmp_path):
    for tenant in ("acme", "globex"):
        write_skill(tmp_path, "billing", body=tenant, folder=f"{tenant}-billing")
    shared = Resolver(tmp_path)
    for make in (shared.view, lambda **options: Resolver(tmp_path, **options)):
        for own, other in (("acme", "globex"), ("globex", "acme")):
            for resolver in (make(include=[f"{own}-billing"]), make(exclude=[f"{other}-billing"])):
                assert [(skill.body, skill.status) for skill in resolver.skills(all=True)] == [(f"{own}\n", "enabled")]
                assert [skill.body for skill in resolver.search("billing") + resolver.skills()] == [f"{own}\n"] * 2
                assert resolver.session().call("load_skill", {"name": f"{other}-billing:billing"}).is_error
                assert f"{other}-billing" not in str(resolver.diagnostics)


def test_a_view_reports_the_shared_skill_that_its_own_shadows(tmp_path):
    write_skill(tmp_path, "billing")
    resolver = Resolver(tmp_path)
    assert codes(resolver.view(add=[Skill.from_text(skill_text("billing", body="own"))])) == ["shadowed"]
    assert codes(resolver) == []


def test_disabling_takes_a_folders_name_and_reaches_live_views(tmp_path):
    write_skill(tmp_path, "returns", folder="returns_v2")
    config = write_files(tmp_path, {"config.toml": ""}) / "config.toml"
    resolver = Resolver(tmp_path, config=config)
    view = resolver.view(add=[Skill.from_text(skill_text("private"))])
    config.write_text('[skills]\ndisabled = ["returns_v2", "private"]\n')
    resolver.refresh()
    assert view.skills() == []


def test_a_views_refresh_does_not_use_up_the_resolvers_report(tmp_path):
    write_skill(tmp_path, "old")
    resolver = Resolver(tmp_path)
    write_skill(tmp_path, "old", body="Edited.")
    write_skill(tmp_path, "new")
    for changes in (resolver.view().refresh(), resolver.refresh()):
        assert (changes.added, changes.changed) == (["new"], ["old"])


def test_skills_below_a_refused_index_file_are_reported(tmp_path):
    write_files(tmp_path, {"category/SKILL.md": "# Index"})
    write_skill(tmp_path / "category", "hidden")
    assert codes(Resolver(tmp_path)) == ["no-frontmatter", "nested-skill"]


@pytest.fixture
def two_plugins(tmp_path):
    for plugin in ("legal", "sales"):
        write_files(tmp_path / plugin, {".claude-plugin/plugin.json": f'{{"name": "{plugin}"}}'})
        write_skill(tmp_path / plugin / "skills", "review", f"Reviews for {plugin}.")
    return tmp_path


def test_including_a_plugins_bare_name_suggests_its_wildcard(two_plugins):
    with pytest.raises(ValueError, match=r'Did you mean "legal:\*"'):
        Resolver(two_plugins, include=["legal"])


def test_why_tells_skills_of_one_name_apart(two_plugins):
    resolver = Resolver(two_plugins)
    first, second, plain = resolver.why("review")
    assert (first.split()[0], second.split()[0]) == ("legal:review", "sales:review")
    assert plain == f'The plain name "review" means {resolver.get("review").qualified_name}.'


def test_naming_a_views_tenant_again_means_the_same_tenant(two_plugins):
    view = Resolver(two_plugins).view(tenant="a")
    session = view.session()
    assert view.view(tenant="a").session(state=session.state()).workspace == session.workspace
    with pytest.raises(StateError):
        view.view(tenant="b").session(state=session.state())


def test_an_archives_path_is_not_taken_for_its_bytes():
    with pytest.raises(TypeError, match="bytes, not str"):
        Skill.from_archive("upload.zip")


def test_an_inspection_shows_what_it_found():
    skill = Skill.from_text("---\nname: a\ndescription: b\n---\n", files={"scripts/go.sh": "#!/bin/sh\n"})
    shown = repr(Resolver().inspect(skill))
    assert shown == "Inspection(skill='a', scripts=['scripts/go.sh'], tools=[], refusals=[])"
