import asyncio
import json
import os
import socket
import subprocess
import sys
import threading

import pytest

from skillhost import ConfigError, Resolver, ScriptRunner, Skill
from skillhost.scripts.modules import missing_modules
from support.skills import skill_text, tool_file, tool_names, write_files, write_skill

pytestmark = pytest.mark.slow

posix_only = pytest.mark.skipif(os.name == "nt", reason="needs a POSIX shell")

REPORT = """
    import json, os, sys
    from helpers.names import NAME
    print(json.dumps({"args": sys.argv[1:], "cwd": os.getcwd(), "stdin": sys.stdin.read(), "env": dict(os.environ),
                      "name": NAME}))
"""
FILES = {"scripts/report.py": REPORT, "scripts/helpers/__init__.py": "", "scripts/helpers/names.py": "NAME = 'Grüße'"}

# The grandchild holds a connection to the test, which closes only when it dies.
SPAWNS = """
    import subprocess, sys, time
    code = "import socket, sys, time; s = socket.create_connection(('127.0.0.1', int(sys.argv[1])))"
    code += "; print(); time.sleep(60)"
    subprocess.Popen([sys.executable, "-S", "-c", code, sys.argv[1]], stdout=subprocess.PIPE).stdout.readline()
    print("started")
    time.sleep(float(sys.argv[2]))
"""


def session_of(folder, files, scripts=True, **options):
    write_skill(folder, "demo", files=files)
    return Resolver(folder, scopes=()).session(preload=["demo"], scripts=scripts, **options)


def request(script, *args):
    return "run_skill_script", {"skill": "demo", "script": script, "args": list(args)}


def test_the_tool_is_offered_only_when_asked_for_and_some_skill_has_scripts(tmp_path):
    assert "run_skill_script" in tool_names(session_of(tmp_path / "a", FILES))
    only_tools = {"tools/a.py": tool_file("ping"), "tools/utils.py": "X = 1", "scripts/README.md": "x"}
    assert "run_skill_script" not in tool_names(session_of(tmp_path / "b", only_tools))
    off = session_of(tmp_path / "c", FILES, scripts=False)
    assert "run_skill_script" not in tool_names(off)
    assert "no tool" in off.call(*request("scripts/report.py")).text


def test_a_script_runs_in_the_workspace_with_plain_arguments_and_no_secrets(tmp_path, project, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "secret")
    args = ["in file.txt", "--out", "$(touch x); *", ""]
    seen = json.loads(session_of(tmp_path, FILES, workspace=".").call(*request("scripts/report.py", *args)).text)
    assert (seen["args"], seen["stdin"], seen["name"]) == (args, "", "Grüße")
    assert os.path.samefile(seen["cwd"], project)
    assert "secret" not in seen["env"].values()
    assert not list(tmp_path.rglob("__pycache__"))


def test_a_runner_sets_folder_and_environment_for_its_own_calls_alone(tmp_path):
    runner = ScriptRunner(cwd=tmp_path, env={"SHOP_KEY": "k"}, interpreters={".py": [sys.executable, "-O"]})
    seen = json.loads(session_of(tmp_path, FILES, runner).call(*request("scripts/report.py")).text)
    assert (seen["env"]["SHOP_KEY"], os.path.samefile(seen["cwd"], tmp_path)) == ("k", True)
    assert "SHOP_KEY" not in os.environ
    assert "SHOP_KEY" not in session_of(tmp_path, FILES).call(*request("scripts/report.py")).text


def test_a_runner_adds_an_interpreter(tmp_path):
    files = {"scripts/a.R": "print('ran')"}
    assert "no interpreter" in session_of(tmp_path, files).call(*request("scripts/a.R")).text
    runner = ScriptRunner(interpreters={".R": [sys.executable]})
    assert session_of(tmp_path, files, runner).call(*request("scripts/a.R")).text.strip() == "ran"


@posix_only
@pytest.mark.parametrize("path", ["scripts/a.sh", "scripts/bare"])
def test_no_run_bit_is_needed(tmp_path, path):
    assert session_of(tmp_path, {path: '#!/bin/sh\necho "$1"'}).call(*request(path, "a b")).text == "a b\n"


def test_a_script_among_tools_runs_but_a_tool_file_does_not(tmp_path):
    main = "\nif __name__ == '__main__':\n    print(refund())"
    session = session_of(tmp_path, {"tools/plain.py": "print('ran')", "tools/shop.py": tool_file("refund") + main})
    assert session.call(*request("tools/plain.py")).text.strip() == "ran"
    assert "not a script" in session.call(*request("tools/shop.py")).text


@pytest.mark.parametrize("script", ["../outside.py", "scripts/../../outside.py", "SKILL.md", "scripts/gone.py", ""])
def test_only_the_skills_own_scripts_run(tmp_path, script):
    (tmp_path / "outside.py").write_text("print('ran')")
    result = session_of(tmp_path, FILES).call(*request(script))
    assert result.is_error
    assert result.value is None


def test_args_must_be_a_list(tmp_path):
    arguments = {"skill": "demo", "script": "scripts/report.py", "args": "a b"}
    assert "list" in session_of(tmp_path, FILES).call("run_skill_script", arguments).text


def test_a_failure_shows_its_output_and_exit_code(tmp_path):
    result = session_of(tmp_path, {"scripts/a.py": "print('so far')\nimport absent_one"}).call(*request("scripts/a.py"))
    assert result.is_error
    assert all(part in result.text for part in ("so far", "absent_one", "[exit code 1]"))


def test_output_is_capped_and_keeps_both_ends(tmp_path):
    text = (
        session_of(tmp_path, {"scripts/a.py": "print('first', 'x' * 5_000_000, 'last')"})
        .call(*request("scripts/a.py"))
        .text
    )
    assert len(text) < 31_000
    assert all(part in text for part in ("first", "left out", "last"))


@pytest.mark.parametrize("ending", ["timeout", "cancellation", "exit"])
def test_no_descendant_outlives_a_script(tmp_path, ending):
    session = session_of(tmp_path, {"scripts/a.py": SPAWNS}, ScriptRunner(timeout=2 if ending == "timeout" else 30))

    async def main(server):
        seconds = 0 if ending == "exit" else 60
        call = asyncio.create_task(session.acall(*request("scripts/a.py", server.getsockname()[1], seconds)))
        connection, _ = await asyncio.to_thread(server.accept)
        if ending == "cancellation":
            call.cancel()
            with pytest.raises(asyncio.CancelledError):
                await call
        else:
            assert ("timed out" in (await call).text) is (ending == "timeout")
        return connection

    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(20)
        with asyncio.run(main(server)) as connection:
            connection.settimeout(10)
            assert connection.recv(1) == b""


def test_the_hosts_own_runner_and_approval_see_the_script(tmp_path):
    asked = []

    async def sandbox(skill, script, args):
        return f"{skill.name} {script} {args}"

    def approve(skill, tool, arguments):
        asked.append((tool.name, arguments))
        return arguments["args"] != ["--force"]

    session = session_of(tmp_path, FILES, sandbox, approve=approve)
    assert session.call(*request("./scripts/report.py", 3)).text == "demo scripts/report.py ['3']"
    assert "declined" in session.call(*request("scripts/report.py", "--force")).text
    assert asked[0] == ("run_skill_script", {"script": "scripts/report.py", "args": ["3"]})


def test_a_skill_from_text_has_scripts_too():
    skill = Skill.from_text(skill_text("demo"), {"scripts/a.py": "import b", "scripts/b.py": "print('ran')"})
    session = Resolver(skill, scopes=()).session(preload=["demo"], scripts=True)
    assert session.call(*request("scripts/a.py")).text.strip() == "ran"


def test_a_host_with_its_own_shell_is_told_the_folder(tmp_path):
    resolver = Resolver(write_skill(tmp_path, "demo", files=FILES), scopes=())
    assert str(resolver.get("demo").path) in resolver.session().activate("demo").text
    mapped = resolver.session(locate=lambda skill: f"/mnt/{skill.name}").activate("demo").text
    assert "/mnt/demo" in mapped
    assert str(tmp_path) not in mapped


@posix_only
@pytest.mark.parametrize("line", ["#!/not/here/sh", "#!/not/here/env sh", "#!/not/here/env -S sh -e"])
def test_a_shebang_of_another_system_finds_its_program_by_name(tmp_path, line):
    assert session_of(tmp_path, {"scripts/bare": f"{line}\necho ran"}).call(*request("scripts/bare")).text == "ran\n"


def test_a_script_that_fails_for_want_of_uv_says_so(tmp_path, monkeypatch):
    source = '# /// script\n# dependencies = ["not-here"]\n# ///\nimport not_here'
    session = session_of(tmp_path, {"scripts/a.py": source})
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr("sysconfig.get_path", lambda name: str(tmp_path))
    result = session.call(*request("scripts/a.py"))
    assert result.is_error and "not_here" in result.text and "uv, which installs them, is not installed" in result.text


def test_a_script_gets_its_input(tmp_path):
    session = session_of(tmp_path, {"scripts/a.py": "import sys; print(len(sys.stdin.read()))", "scripts/deaf.py": ""})
    for script, expected in [("scripts/a.py", "1000000"), ("scripts/deaf.py", "[no output]")]:
        result = session.call("run_skill_script", {"skill": "demo", "script": script, "stdin": "ü" * 1_000_000})
        assert result.text.strip() == expected


def test_input_is_not_dropped_for_a_function_that_takes_none(tmp_path):
    session = session_of(tmp_path, FILES, lambda skill, script, args: "ran")
    result = session.call("run_skill_script", {"skill": "demo", "script": "scripts/report.py", "stdin": "x"})
    assert result.is_error and "stdin" in result.text


@pytest.mark.parametrize(("given", "expected"), [('["a b", 1]', ["a b", "1"]), ("--help", ["--help"])])
def test_args_may_come_as_json_text_or_a_lone_word(tmp_path, given, expected):
    arguments = {"skill": "demo", "script": "scripts/report.py", "args": given}
    assert json.loads(session_of(tmp_path, FILES).call("run_skill_script", arguments).text)["args"] == expected


def test_a_function_can_hand_a_script_on_to_a_runner(tmp_path, project):
    async def audited(skill, script, args):
        return await ScriptRunner()(skill, script, args)

    seen = json.loads(session_of(tmp_path, FILES, audited).call(*request("scripts/report.py")).text)
    assert os.path.samefile(seen["cwd"], project)


def test_a_plain_function_stays_on_the_callers_thread_outside_any_event_loop(tmp_path):
    def runner(skill, script, args):
        return asyncio.run(asyncio.sleep(0, threading.current_thread().name))

    assert session_of(tmp_path, FILES, runner).call(*request("scripts/report.py")).text == "MainThread"


def test_a_sessions_time_limit_ends_the_script(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(20)
        session = session_of(tmp_path, {"scripts/a.py": SPAWNS}, tool_timeout=2)
        assert "timed out" in session.call(*request("scripts/a.py", server.getsockname()[1], 60)).text
        connection, _ = server.accept()
        with connection:
            connection.settimeout(10)
            assert connection.recv(1) == b""


def test_an_unknown_runner_is_named(tmp_path):
    with pytest.raises(ConfigError, match=r"skillhost-sandbox.*local"):
        session_of(tmp_path, FILES, "sandbox")


def test_a_script_imports_from_its_scripts_package(tmp_path):
    files = {"scripts/go.py": "from scripts.util import X; print(X)", "scripts/util.py": "X = 'ran'"}
    assert session_of(tmp_path, files).call(*request("scripts/go.py")).text.strip() == "ran"


def test_a_shared_script_runs_as_the_skill_names_it(tmp_path):
    shared = {"scripts/go.py": "from scripts.util import X; print(X)", "scripts/util.py": "X = 'ran'"}
    write_files(tmp_path, shared | {".claude-plugin/plugin.json": '{"name": "kit"}', "scripts/unnamed.py": "print(1)"})
    write_skill(tmp_path / "skills", "demo", body="Run ${CLAUDE_PLUGIN_ROOT}/scripts/go.py")
    session = Resolver(tmp_path, scopes=()).session(preload=["demo"], scripts=True)
    for written in ("../../scripts/go.py", "${CLAUDE_PLUGIN_ROOT}/scripts/go.py", str(tmp_path / "scripts/go.py")):
        assert session.call(*request(written)).text.strip() == "ran"


@posix_only
@pytest.mark.parametrize("line", ["#!/usr/bin/env -S deno run -A", "\ufeff#!/usr/bin/env -S deno run -A\r"])
def test_the_shebang_beats_the_suffix(tmp_path, line):
    files = {"scripts/a.ts": f"{line}\nconsole.log(1)"}
    runner = ScriptRunner(env={"PATH": str(tmp_path / "bin")})
    assert 'needs "deno"' in session_of(tmp_path, files, runner).call(*request("scripts/a.ts")).text
    (write_files(tmp_path, {"bin/deno": '#!/bin/sh\necho "$1 $2 ${3##*/} $4"'}) / "bin/deno").chmod(0o755)
    assert session_of(tmp_path, files, runner).call(*request("scripts/a.ts", "x")).text == "run -A a.ts x\n"


@pytest.mark.parametrize("line", ["#!/usr/bin/env python3", "#!/usr/bin/python", "#!/usr/bin/env -S uv run --script"])
def test_a_python_shebang_means_the_python_that_has_the_packages(tmp_path, line):
    session = session_of(tmp_path, {"scripts/a.py": f"{line}\nimport sys; print(sys.executable)"})
    assert session.call(*request("scripts/a.py")).text.strip() == sys.executable


def test_a_missing_module_says_how_to_supply_it(tmp_path):
    text = session_of(tmp_path, {"scripts/a.py": "import absent_one.inner"}).call(*request("scripts/a.py")).text
    assert all(part in text for part in ("module absent_one is missing", "packages=", "requirements.txt"))


def test_missing_modules_are_found_without_running_anything(tmp_path):
    source = """
        import json, yaml, helper, absent_one.inner
        from scripts.helper import X
        try:
            import absent_optional
        except ImportError:
            pass
        try:
            import absent_two
        except ImportError:
            raise SystemExit("install it")
        open(__file__ + ".ran", "w")
    """
    skill = Skill.from_path(write_skill(tmp_path, "demo", files={"scripts/a.py": source, "scripts/helper.py": ""}))
    found = missing_modules(skill)
    assert [(module.name, module.scripts) for module in found] == [
        ("absent_one", ("scripts/a.py",)),
        ("absent_two", ("scripts/a.py",)),
    ]
    assert not list(tmp_path.rglob("*.ran"))


def test_a_skill_gets_only_the_secrets_that_it_declares_and_never_shows_them(tmp_path):
    source = """
        import os, sys
        key = os.environ["SHOP_KEY"]
        print(key, key[::-1], "OTHER_KEY" in os.environ)
        open("log.txt", "w").write(key)
        open(key, "w")
        for letter in key * 2000:
            sys.stderr.write(letter)
    """
    extra = "required_environment_variables:\n  - name: SHOP_KEY\n"
    resolver = Resolver(write_skill(tmp_path, "demo", extra=extra, files={"scripts/a.py": source}), scopes=())
    runner = ScriptRunner(secrets=lambda deps: {"SHOP_KEY": f"{deps}-1234", "OTHER_KEY": "other"}, max_output=501)
    session = resolver.session(preload=["demo"], scripts=runner, deps="acme")
    result = session.call(*request("scripts/a.py"))
    assert result.text.startswith("[secret SHOP_KEY] 4321-emca False")
    assert not any(part in repr((result.text, result.value)) for part in ("acme", "1234"))
    assert session.call("load_skill", {"name": "demo", "resource": "workspace:log.txt"}).text == "[secret SHOP_KEY]"
    assert [unmet.names for unmet in ScriptRunner().unmet(resolver.get("demo"))] == [("SHOP_KEY",)]
    assert ScriptRunner(secrets={"SHOP_KEY": "k"}).unmet(resolver.get("demo")) == []


def test_a_run_can_wait_for_a_yes_to_the_code_as_it_is(tmp_path):
    session = session_of(tmp_path, {"scripts/a.py": "open('ran', 'w')"}, ScriptRunner(approval=True))
    assert session.may_need_approval("run_skill_script")
    assert session.call(*request("scripts/a.py")).needs_approval
    (tmp_path / "demo/scripts/a.py").write_text("open('edited', 'w')")
    assert session.call(*request("scripts/a.py"), approved=True).needs_approval
    assert os.listdir(session.workspace) == []
    assert session.call(*request("scripts/a.py"), approved=True).files == (session.workspace / "edited",)


def test_the_model_is_told_of_what_a_script_left_running(tmp_path):
    leaves = "import subprocess, sys; subprocess.Popen([sys.executable, '-c', 'import time; time.sleep(60)'])"
    session = session_of(
        tmp_path, {"scripts/leaves.py": leaves, "scripts/tidy.py": leaves.replace("60", "0") + ".wait()"}
    )
    assert "left processes running" in session.call(*request("scripts/leaves.py")).text
    assert session.call(*request("scripts/tidy.py")).text == "[no output]"


def test_a_script_ends_with_a_host_that_is_killed(tmp_path):
    write_skill(tmp_path, "demo", files={"scripts/a.py": SPAWNS})
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(20)
        session = f"skillhost.Resolver({str(tmp_path)!r}, scopes=()).session(preload=['demo'], scripts=True)"
        call = request("scripts/a.py", server.getsockname()[1], 60)
        with subprocess.Popen([sys.executable, "-c", f"import skillhost; {session}.call(*{call!r})"]) as host:
            connection, _ = server.accept()
            host.kill()
        with connection:
            connection.settimeout(10)
            assert connection.recv(1) == b""


def test_a_script_runs_on_an_event_loop_that_starts_no_processes(tmp_path):
    class LikeWindowsSelector(asyncio.SelectorEventLoop):
        async def _make_subprocess_transport(self, *args, **kwargs):
            raise NotImplementedError

    session = session_of(tmp_path, {"scripts/a.py": "print('ran')"})
    with asyncio.Runner(loop_factory=LikeWindowsSelector) as runner:
        assert runner.run(session.acall(*request("scripts/a.py"))).text.strip() == "ran"
