"""A conversation's workspace, the files that come back from it, and each skill's data folder."""

import gc
import json
import os
import shutil
import stat
from pathlib import Path

import pytest

from skillhost import ConfigError, Observer, Resolver, Runner, ScriptRunner, Skill, StateError, hookimpl
from support.skills import skill_text, tool_names, write_files, write_skill

pytestmark = pytest.mark.slow

posix_only = pytest.mark.skipif(os.name == "nt", reason="needs POSIX permissions, links or pipes")

FILES = {"scripts/run.py": "import os, sys\nfrom pathlib import Path\nexec(sys.argv[1])"}
COUNT = "p = Path(os.environ['SKILL_DATA'], 'count'); p.open('a').write('x'); print(len(p.read_text()))"


@pytest.fixture
def resolver(tmp_path):
    return Resolver(write_skill(tmp_path, "demo", files=FILES), scopes=())


def start(resolver, **options):
    return resolver.session(**{"preload": ["demo"], "scripts": True} | options)


def run(session, code, skill="demo"):
    return session.call("run_skill_script", {"skill": skill, "script": "scripts/run.py", "args": [code]})


def read(session, resource):
    return session.call("load_skill", {"name": "demo", "resource": resource})


def test_each_conversation_has_its_own_and_it_outlasts_a_resume(resolver, project):
    ann = start(resolver)
    bob = start(resolver)
    run(ann, "Path('plan.txt').write_text('mine')")
    assert run(bob, "print(os.listdir())").text.strip() == "[]"
    resumed = resolver.session(scripts=True, state=json.dumps(ann.state()))
    assert run(resumed, "print(open('plan.txt').read())").text.strip() == "mine"
    assert os.listdir(project) == [".git"]


@posix_only
def test_it_is_made_on_first_use_for_the_user_alone(resolver, home):
    session = start(resolver)
    session.instructions()
    session.state()
    assert not list(home.rglob("workspaces"))
    assert stat.S_IMODE(session.workspace.stat().st_mode) == 0o700


def test_only_the_host_removes_it_and_never_a_folder_of_its_own(resolver, project):
    session = start(resolver)
    [file] = run(session, "os.mkdir('a'); Path('a/b').touch(); os.chmod('a', 0o500)").files
    state = session.state()
    resolver.close()
    del session
    gc.collect()
    assert file.exists()
    resolver.session(state=state).remove_workspace()
    assert not file.parent.parent.exists()
    with pytest.raises(ConfigError, match="a folder that the host chose"):
        start(resolver, workspace=".").remove_workspace()


def test_a_state_cannot_point_at_another_folder(resolver, tmp_path):
    other = start(resolver)
    state = start(resolver).state()
    for text in (str(tmp_path), "../..", other.id, other.workspace.name):
        for edit in ({"id": text}, {"folders": {"key": text, "unnamed_view": text}}):
            workspace = resolver.session(state=state | edit).workspace
            assert workspace.parent == other.workspace.parent and workspace != other.workspace
    assert resolver.view(tenant="acme").session(state=other.state()).workspace != other.workspace


def test_the_model_and_the_host_learn_what_a_run_made_or_changed(tmp_path):
    events = []

    class Listener:
        @hookimpl
        def skillhost_observers(self):
            yield Observer(name="files", notify=events.append)

    session = start(Resolver(write_skill(tmp_path, "demo", files=FILES), scopes=(), plugins=[Listener()]))
    write_files(session.workspace, {"kept.txt": "a", "edited.txt": "a"})
    result = run(session, "os.mkdir('out'); Path('out/new.txt').write_text('new'); open('edited.txt', 'a').write('b')")
    assert result.files == (session.workspace / "edited.txt", session.workspace / "out/new.txt") == events[-1].files
    assert "- out/new.txt (3 bytes)" in result.text and "kept" not in result.text and "no output" not in result.text
    assert run(session, "open('kept.txt').read()").files == ()


def test_the_model_reads_and_views_them(resolver):
    session = start(resolver)
    run(session, r"Path('a.txt').write_text('hello'); Path('b.gif').write_bytes(b'GIF89a\1\0\1\0' + bytes(20))")
    for spelling in ("workspace:a.txt", "a.txt", str(session.workspace / "a.txt")):
        assert read(session, spelling).text == "hello"
    assert read(session, "workspace:b.gif").parts[0].media_type == "image/gif"
    assert read(start(resolver), "workspace:a.txt").is_error


def test_of_a_hosts_folder_the_model_reads_only_what_its_runs_made(resolver, project):
    (project / "private.txt").write_text("private")
    session = start(resolver, workspace=".")
    state = session.state()
    assert run(session, "Path('made.txt').write_text('made')").files == (project / "made.txt",)
    resumed = resolver.session(scripts=True, workspace=".", state=state)
    assert read(resumed, "workspace:made.txt").text == "made"
    assert read(resumed, "workspace:private.txt").is_error and read(resumed, "private.txt").is_error
    assert read(start(resolver, workspace="."), "workspace:made.txt").is_error


@posix_only
def test_a_link_or_pipe_is_neither_reported_nor_read(resolver, tmp_path):
    write_files(tmp_path, {"outside/private.txt": "private"})
    session = start(resolver)
    outside = str(tmp_path / "outside")
    code = f"os.symlink({outside!r}, 'folder'); os.symlink({outside!r} + '/private.txt', 'file'); os.mkfifo('pipe')"
    assert run(session, code).files == ()
    for path in ("file", "folder/private.txt", "pipe", os.path.relpath(f"{outside}/private.txt", session.workspace)):
        assert "no plain file" in read(session, f"workspace:{path}").text


def test_a_large_folder_is_searched_in_part_and_says_so(resolver, project, monkeypatch):
    monkeypatch.setattr("skillhost.scripts.changes._COMPARED_ENTRIES", 10)
    monkeypatch.setattr("skillhost.scripts.changes._SEARCHED_ENTRIES", 40)
    write_files(project, {f"src/{a}/{b}/old.txt": "" for a in range(10) for b in range(10)})
    code = "Path('top.txt').touch(); p = Path('src/9/9/old.txt'); p.write_text('x'); print('Saved', p)"
    result = run(start(resolver, workspace="."), code)
    assert result.files == (project / "src/9/9/old.txt", project / "top.txt")
    assert "there may be others" in result.text


def test_a_data_folder_lasts_and_is_apart_for_each_tenant(resolver):
    def count(view):
        return int(run(start(view), COUNT).text)

    restarted = Resolver(resolver.get("demo").path, scopes=())
    assert [count(resolver), count(restarted)] == [1, 2]
    assert [count(resolver.view(tenant="a")), count(restarted.view(tenant="a", include=["demo"]))] == [1, 2]
    assert count(resolver.view(tenant="b")) == 1
    assert [count(resolver.view(tenant="a").view()) for _ in range(2)] == [1, 1]
    unnamed = resolver.view()
    assert [count(unnamed), count(unnamed), count(resolver.view())] == [1, 2, 1]


def test_a_conversation_keeps_its_data_when_its_view_is_made_anew(resolver):
    first = start(resolver.view(include=["demo"]))
    run(first, COUNT)

    def count(view):
        return int(run(view.session(scripts=True, state=first.state()), COUNT).text)

    assert count(resolver.view(include=["demo"])) == 2
    assert [count(resolver.view(exclude=["other"])), count(resolver.view(tenant="b")), count(resolver)] == [1, 1, 1]


def test_data_that_no_later_view_will_find_is_logged_once(resolver, caplog):
    run(start(resolver.view(tenant="a")), COUNT)
    session = start(resolver.view(include=["demo"]))
    run(session, "pass")
    assert not caplog.records
    run(session, COUNT)
    run(session, COUNT)
    [record] = caplog.records
    assert "tenant=" in record.message and os.listdir(record.kept_in) == ["count"]


def test_a_tenants_state_resumes_only_for_that_tenant(resolver):
    state = start(resolver.view(tenant="a")).state()
    assert resolver.view(tenant="a").view().session(state=state).active == ["demo"]
    for other in (resolver.view(tenant="b"), resolver.view(), resolver):
        with pytest.raises(StateError, match="another tenant"):
            other.session(state=state)


def test_a_plugins_skills_share_one_and_a_namesake_does_not(tmp_path):
    write_files(tmp_path, {"plugin/.claude-plugin/plugin.json": '{"name": "kit"}'})
    for name in ("demo", "other"):
        write_skill(tmp_path / "plugin/skills", name, files=FILES)
    session = start(Resolver(tmp_path / "plugin", scopes=()), preload=["demo", "other"])
    assert [int(run(session, COUNT, name).text) for name in ("demo", "other")] == [1, 2]
    assert os.path.samefile(run(session, "print(os.environ['CLAUDE_PLUGIN_ROOT'])").text.strip(), tmp_path / "plugin")
    for place in ("here", "there"):
        assert int(run(start(Resolver(write_skill(tmp_path / place, "demo", files=FILES), scopes=())), COUNT).text) == 1


@pytest.fixture
def trusted_by_digest(tmp_path):
    folder = write_skill(tmp_path, "demo", files=FILES | {"notes.txt": "as reviewed"})
    return Resolver(scopes=(), trust=[Skill.from_path(folder).digest()]).view(add=[folder])


def test_a_write_into_a_private_copy_fails_visibly_and_is_kept(trusted_by_digest):
    session = start(trusted_by_digest)
    notes = "Path(os.environ['SKILL_DIR'], 'notes.txt')"
    result = run(session, f"{notes}.write_text('new'); print('saved')")
    assert result.is_error and "Not saved where the script meant" in result.text
    later = run(session, f"print({notes}.read_text(), Path(os.environ['SKILL_DATA'], 'notes.txt').read_text())")
    assert (later.text.strip(), later.is_error) == ("as reviewed new", False)


def test_a_write_into_a_skills_real_folder_lasts(resolver):
    assert not run(start(resolver), "Path(os.environ['SKILL_DIR'], 'new.txt').touch()").is_error
    assert (resolver.get("demo").path / "new.txt").exists()


@pytest.mark.parametrize("cleaned", ["skillhost-*", "skillhost-*/**/*.*"])
def test_a_private_copy_that_a_temp_cleaner_removed_is_made_again(trusted_by_digest, tmp_path, monkeypatch, cleaned):
    temp = tmp_path / "temp"
    temp.mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(temp))
    session = start(trusted_by_digest)
    code = "print(Path(os.environ['SKILL_DIR'], 'notes.txt').read_text())"
    run(session, code)
    paths = list(temp.glob(cleaned))
    assert paths
    for path in paths:
        shutil.rmtree(path) if path.is_dir() else path.unlink()
    assert run(session, code).text.strip() == "as reviewed"


def test_what_a_tool_wrote_into_its_private_copy_is_not_deleted_with_it(home, caplog):
    tool = (
        "import pathlib, skillhost\n@skillhost.tool\ndef save():\n    pathlib.Path(__file__).with_name('kept').touch()"
    )
    with Resolver(Skill.from_text(skill_text("demo"), {"tools/a.py": tool}), scopes=()) as resolver:
        assert not resolver.session(preload=["demo"]).call("save").is_error
    gc.collect()
    assert [path.name for path in home.rglob("rescued/*/tools/*")] == ["kept"]
    assert "wrote into its private copy" in caplog.text


def test_a_runner_that_confines_gets_untrusted_scripts_and_commands_but_no_tools(tmp_path):
    tool = "import skillhost\n@skillhost.tool\ndef ping():\n    return 'pong'"
    files = FILES | {"tools/a.py": tool, ".env": "KEY=1", "skills/inner/SKILL.md": skill_text("inner")}
    view = Resolver(scopes=(), config={"skills": {"disabled": ["inner"]}}).view(
        add=[write_skill(tmp_path, "demo", files=files)]
    )

    def describe(run):
        readable = {file.name for path in run.readable for file in [path, *Path(path).rglob("*")]}
        return json.dumps(
            [run.script, run.command, run.trusted, run.deps, sorted(readable & {".env", "inner", "run.py"})]
        )

    confined = start(view, scripts=Runner(name="box", run=describe, confines=True), deps="acme")
    assert json.loads(run(confined, "").text) == ["scripts/run.py", None, False, "acme", ["run.py"]]
    assert json.loads(confined.call("run_skill_command", {"skill": "demo", "command": "ls"}).text)[:2] == [None, "ls"]
    assert "ping" not in tool_names(confined) and "own tools are withheld" in confined.instructions()

    unconfined = start(view, scripts=ScriptRunner())
    assert "withheld" in run(unconfined, "").text
    assert "run_skill_command" not in tool_names(unconfined)
    assert "no tool" in unconfined.call("run_skill_command", {"skill": "demo", "command": "ls"}).text
