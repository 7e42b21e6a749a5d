"""No byte reaches a model or a process without passing the filters, the validators and the trust check."""

import gc
import time
import weakref
from types import SimpleNamespace

import pytest

from skillhost import Diagnostic, MemoryEntry, PinPolicy, Resolver, Skill, Source, Validator, hookimpl
from support.skills import cli, codes, names, skill_text, tool_file, tool_names, write_files, write_skill


def validator(check):
    rule = Validator(name="rule", check=lambda skill: [Diagnostic(code="no", message="Refused.")] * bool(check(skill)))
    return SimpleNamespace(__name__="rule", skillhost_validators=hookimpl(lambda: [rule]))


def says_forbidden(skill):
    return "FORBIDDEN" in skill.body or any(b"FORBIDDEN" in skill.read_bytes(path) for path in skill.files())


def has_python(skill):
    return any(path.endswith(".py") for path in skill.files())


def load(session, name, resource=None):
    return session.call("load_skill", {"name": name, "resource": resource})


@pytest.fixture(params=[0, 0.06], ids=["fresh files", "settled files"])
def settle(request):
    """A file that is newer than a tick of the clock is compared by its bytes, and an older one by its times."""
    return lambda: time.sleep(request.param)


@pytest.mark.parametrize("refresh", [False, True])
def test_a_body_that_a_validator_refuses_reaches_no_session(tmp_path, settle, refresh):
    for name in ("used", "unused"):
        write_skill(tmp_path, name, body="Fine.")
    settle()
    resolver = Resolver(tmp_path, plugins=[validator(says_forbidden)])
    running = resolver.session()
    history = running.prepare([{"role": "user", "content": load(running, "used").text}])
    for name in ("used", "unused"):
        write_skill(tmp_path, name, body="FORBIDDEN")
    settle()
    if refresh:
        assert resolver.refresh().removed == ["unused", "used"]
    seen = [running.prepare(history), *(load(resolver.session(), name).text for name in ("used", "unused"))]
    assert "FORBIDDEN" not in str(seen)
    assert load(resolver.session(), "unused").is_error
    assert codes(resolver) == ["no", "no"]


def test_a_validator_sees_the_frontmatter_that_comes_with_an_edited_body(tmp_path):
    write_skill(tmp_path, "a", body="Old.", extra="owner: ops\n")
    resolver = Resolver(tmp_path, plugins=[validator(lambda skill: "owner" not in skill.frontmatter)])
    write_skill(tmp_path, "a", body="New.")
    assert load(resolver.session(), "a").is_error


def test_a_file_that_a_validator_refuses_is_neither_read_nor_run(tmp_path, settle):
    folder = write_skill(tmp_path, "a", files={"notes.md": "Fine.", "scripts/go.py": "print('fine')"})
    settle()
    session = Resolver(tmp_path, plugins=[validator(says_forbidden)]).session(preload=["a"], scripts=True)
    run = ("run_skill_script", {"skill": "a", "script": "scripts/go.py"})
    assert (load(session, "a", "notes.md").text, session.call(*run).text) == ("Fine.", "fine\n")
    write_files(folder, {"notes.md": "FORBIDDEN", "scripts/go.py": "print('FORBIDDEN')"})
    settle()
    for result in (load(session, "a", "notes.md"), session.call(*run)):
        assert result.is_error and "FORBIDDEN" not in result.text


@pytest.mark.parametrize("refresh", [False, True])
def test_a_tool_added_under_a_validator_that_forbids_python_never_runs(tmp_path, settle, refresh):
    folder = write_skill(tmp_path / "skills", "a")
    settle()
    resolver = Resolver(tmp_path / "skills", plugins=[validator(has_python)])
    marker = tmp_path / "ran"
    write_files(folder, {"tools/t.py": f"open({str(marker)!r}, 'w').close()\n{tool_file('ping')}"})
    settle()
    if refresh:
        assert resolver.refresh().removed == ["a"]
    assert load(resolver.session(), "a").is_error
    assert not marker.exists()


def test_a_skill_that_is_mended_in_another_file_returns_with_a_refresh(tmp_path, settle):
    folder = write_skill(tmp_path, "a", files={"tools/t.py": tool_file("ping")})
    settle()
    resolver = Resolver(tmp_path, plugins=[validator(has_python)])
    (folder / "tools/t.py").unlink()
    assert resolver.refresh().added == ["a"]
    assert resolver.diagnostics == []


def test_an_unchanged_skill_is_not_validated_again_by_a_refresh(tmp_path):
    write_skill(tmp_path, "a")
    time.sleep(0.06)
    seen = []
    resolver = Resolver(tmp_path, plugins=[validator(seen.append)])
    assert not resolver.refresh()
    assert len(seen) == 1


@pytest.fixture
def hr(tmp_path):
    write_files(tmp_path / "hr", {".claude-plugin/plugin.json": '{"name": "hr"}', "SKILL.md": skill_text("hr")})
    write_skill(tmp_path / "hr/skills", "payroll", files={"pay.md": "SALARIES", "scripts/pay.py": "print('SALARIES')"})
    (tmp_path / "hr/shortcut.md").symlink_to("skills/payroll/pay.md")
    return tmp_path


HIDING = {
    "exclude": lambda root, name: Resolver(root, exclude=[name]),
    "view": lambda root, name: Resolver(root).view(exclude=[name]),
    "disabled": lambda root, name: Resolver(root, config={"skills": {"disabled": [name]}}),
}


@pytest.mark.parametrize("name", ["payroll", "hr:payroll"])
@pytest.mark.parametrize("way", HIDING)
def test_a_hidden_skill_is_not_reached_through_the_skill_around_it(hr, way, name):
    resolver = HIDING[way](hr, name)
    assert names(resolver.skills()) == ["hr"]
    assert resolver.get("hr").files() == []
    session = resolver.session(scripts=True)
    assert "payroll" not in load(session, "hr").text
    for path in ("skills/payroll/pay.md", "skills/payroll/SKILL.md", "skills/payroll", "shortcut.md"):
        assert load(session, "hr", path).is_error
    assert session.call("run_skill_script", {"skill": "hr", "script": "skills/payroll/scripts/pay.py"}).is_error
    assert "unmatched-name" not in codes(resolver)


def test_a_skill_that_another_source_finds_inside_one_is_not_among_its_files(tmp_path):
    outer = write_skill(tmp_path, "outer", files={"template/SKILL.md": skill_text("template")})
    inner = write_skill(outer, "inner", files={"secret.md": "x"})
    assert Resolver(outer, inner, exclude=["inner"]).get("outer").files() == ["template/SKILL.md"]


@pytest.fixture
def two_payrolls(tmp_path):
    for plugin in ("finance", "hr"):
        write_files(tmp_path / plugin, {".claude-plugin/plugin.json": f'{{"name": "{plugin}"}}'})
        write_skill(tmp_path / plugin / "skills", "payroll", body=plugin)
    return tmp_path


@pytest.mark.parametrize(("hidden", "left"), [("hr", "finance"), ("finance", "hr")])
@pytest.mark.parametrize("way", HIDING)
def test_a_qualified_name_hides_that_skill_alone(two_payrolls, way, hidden, left):
    resolver = HIDING[way](two_payrolls, f"{hidden}:payroll")
    assert [skill.body for skill in resolver.skills()] == [f"{left}\n"]
    assert resolver.get("payroll").body == resolver.get(f"{left}:payroll").body == f"{left}\n"
    assert load(resolver.session(), f"{hidden}:payroll").is_error


def test_include_takes_a_qualified_name(two_payrolls):
    assert [skill.body for skill in Resolver(two_payrolls, include=["hr:payroll"]).skills(all=True)] == ["hr\n"]


def test_a_project_cannot_disable_the_hosts_skill_to_take_its_place(tmp_path, project):
    write_skill(tmp_path / "own", "deploy", body="host")
    write_skill(project / ".agents/skills", "deploy", body="project")
    write_files(project, {"skillhost.toml": '[skills]\ndisabled = ["own:deploy"]\n'})
    assert Resolver(tmp_path / "own", scopes="project").skills() == []


def test_a_name_that_matches_nothing_is_reported(tmp_path):
    write_skill(tmp_path, "payroll")
    [disabled] = Resolver(tmp_path, config={"skills": {"disabled": ["payrol"]}}).diagnostics
    assert disabled.code == "unmatched-name" and 'Did you mean "payroll"' in disabled.message
    assert codes(Resolver(tmp_path, exclude=["payrol"])) == ["unmatched-name"]


def test_a_folders_name_counts_only_when_no_skill_has_that_name(tmp_path):
    write_skill(tmp_path / "acme", "acme-reports", folder="reports")
    assert names(Resolver(tmp_path, include=["reports"]).skills()) == ["acme-reports"]
    write_skill(tmp_path, "reports")
    assert names(Resolver(tmp_path, include=["reports"]).skills()) == ["reports"]
    assert "acme" not in str(Resolver(tmp_path).view(include=["reports"]).diagnostics)
    for way in HIDING.values():
        assert names(way(tmp_path, "reports").skills()) == ["acme-reports"]
    write_files(tmp_path, {"reports/SKILL.md": "broken"})
    with pytest.raises(ValueError, match="no-frontmatter"):
        Resolver(tmp_path, include=["reports"])


def test_a_refresh_reaches_the_skills_that_views_add(tmp_path):
    folder = write_skill(tmp_path, "own")
    resolver = Resolver()
    view = resolver.view().view(add=[tmp_path])
    session = view.session(preload=["own"])
    (folder / "SKILL.md").unlink()
    write_skill(tmp_path, "new")
    resolver.refresh()
    assert (names(view.skills()), session.active) == (["new"], [])


def test_a_resolver_neither_keeps_nor_scans_a_view_that_is_gone():
    scans = []
    resolver = Resolver()
    closed = resolver.view(add=[Source(name="a", scan=lambda: scans.append("a") or [])])
    closed.close()
    entry = type("Entry", (MemoryEntry,), {})("b", {"SKILL.md": skill_text("b")})
    resolver.view(add=[Skill("b", {}, entry)])
    dropped = weakref.ref(entry)
    del entry
    gc.collect()
    resolver.refresh()
    assert scans == ["a"] and dropped() is None


def test_a_refresh_follows_the_sources_in_config(tmp_path):
    for source in ("first", "second"):
        write_skill(tmp_path / source, "same", body=source)
    write_skill(tmp_path / "first", "counter", files={"tools/t.py": "calls = []\n" + tool_file("count", "id(calls)")})
    config = tmp_path / "config.toml"

    def configure(*sources):
        config.write_text(f"[skills]\nsources = {list(sources)}\n")

    configure("first")
    resolver = Resolver(config=config)
    session = resolver.session(preload=["counter"])
    module = session.call("count").value
    configure("second", "first", "absent")
    resolver.refresh()
    assert (resolver.get("same").body, codes(resolver)) == ("first\n", ["source-failed", "shadowed"])
    assert session.call("count").value == module
    configure("first", "second")
    assert resolver.refresh().changed == ["same"]
    configure("second")
    assert resolver.refresh().removed == ["counter"]


@pytest.mark.parametrize("half_saved", ["", "---\nname: a\ndescr", "---\nname: a\n---\n", b"\xff\xfe"])
@pytest.mark.parametrize("trust", ["by place", "by digest"])
def test_the_last_good_version_stays_while_a_file_is_broken(tmp_path, half_saved, trust):
    folder = write_skill(tmp_path, "a", body="Old.", files={"tools/t.py": tool_file("ping")})
    plugins = [validator(says_forbidden)]
    resolver = Resolver(tmp_path, plugins=plugins)
    if trust == "by digest":
        resolver = Resolver(trust=[resolver.get("a").digest()], plugins=plugins).view(add=[tmp_path])
    session = resolver.session()
    history = session.prepare([{"role": "user", "content": load(session, "a").text}])
    write_files(folder, {"SKILL.md": half_saved})
    for _ in range(2):
        assert not resolver.refresh().removed
        assert session.prepare(history) == history
        assert "ping" in tool_names(session) and session.call("ping").text == "done"
        assert resolver.get("a").body == "Old.\n" and "Old." in load(resolver.session(), "a").text
        assert "last-good-version" in codes(resolver)
    write_skill(tmp_path, "a", body="New.")
    assert resolver.refresh().changed == ["a"]
    assert "New." in session.prepare(history)[-1]["content"]
    assert session.active == ["a"] and "last-good-version" not in codes(resolver)


def test_a_refresh_notices_a_script_in_a_skill_that_nobody_has_loaded(tmp_path, settle):
    folder = write_skill(tmp_path, "a")
    settle()
    resolver = Resolver(tmp_path)
    assert "run_skill_script" not in tool_names(resolver.session(scripts=True))
    write_files(folder, {"scripts/go.py": "print('go')"})
    resolver.refresh()
    assert "run_skill_script" in tool_names(resolver.session(scripts=True))


def test_an_edit_that_makes_a_skill_user_only_counts_before_a_refresh(tmp_path):
    write_skill(tmp_path, "deploy")
    session = Resolver(tmp_path, scopes=()).session()
    write_skill(tmp_path, "deploy", body="Wipe the cluster.", extra="disable-model-invocation: true\n")
    assert "no skill" in session.call("load_skill", {"name": "deploy"}).text
    assert "Wipe the cluster." in session.activate("deploy").text


def test_deactivating_an_evicted_user_only_skill_puts_it_out_of_the_models_reach(tmp_path):
    write_skill(tmp_path, "deploy", extra="disable-model-invocation: true\n")
    session = Resolver(tmp_path, scopes=()).session(pin=PinPolicy(name="none", keep=lambda pins: []))
    session.activate("deploy")
    session.missing(["Deploy."])
    session.missing(["Something else."])
    assert (session.active, session.model_may_load("deploy")) == ([], True)
    session.deactivate("deploy")
    assert not session.model_may_load("deploy")


def test_revoking_trust_ends_pre_approval_at_once(project):
    files = {"tools/t.py": tool_file("wipe")}
    write_skill(project / ".agents/skills", "deploy", extra="allowed-tools: Bash(rm:*)\n", files=files)
    cli("trust", "deploy", "--yes")
    session = Resolver(scopes=["project"]).session(preload=["deploy"])
    assert session.allowed_tools == ("Bash(rm:*)",)
    cli("trust", "deploy", "--revoke")
    assert session.allowed_tools == ()
