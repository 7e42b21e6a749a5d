"""Each restriction under each confinement, on files, processes and loopback listeners that the test sets up."""

import asyncio
import os
import shlex
import socket
import stat
import subprocess
import sys
import textwrap

import psutil
import pytest
from skillhost_sandbox import Sandbox

from skillhost import Resolver, Skill

MANIFEST = "---\nname: demo\ndescription: A demo.\nrequired_environment_variables: [SHOP_KEY]\n---\nRun it.\n"
FILES = {"scripts/run.py": "import os, socket, subprocess, sys, time\nexec(sys.argv[1])", "notes.txt": "Notes"}
MB = 1024 * 1024


def write(folder, files):
    for path, text in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_text(text)
    return folder


class Conversation:
    """A session in which the skill "demo" is loaded."""

    def __init__(self, resolver, runner, **options):
        self.session = resolver.session(preload=["demo"], scripts=runner, **options)

    def python(self, code, **more):
        arguments = {"skill": "demo", "script": "scripts/run.py", "args": [textwrap.dedent(code)], **more}
        return self.session.call("run_skill_script", arguments)

    def shell(self, command):
        return self.session.call("run_skill_command", {"skill": "demo", "command": command})

    def attempt(self, code):
        """Whether the statement worked. That it was reached at all is checked."""
        text = self.python(f"try:\n    {code}\n    print('worked')\nexcept OSError:\n    print('refused')").text
        assert text.startswith(("worked", "refused")), text
        return text.startswith("worked")


@pytest.fixture(params=["bubblewrap", "landlock"])
def confinement(request):
    return request.param


@pytest.fixture
def skill(tmp_path):
    return write(tmp_path / "skills/demo", {"SKILL.md": MANIFEST, **FILES})


@pytest.fixture
def start(skill, confinement):
    def start(source=skill, trust=None, tenant="acme", **options):
        view = Resolver(scopes=(), trust=trust).view(add=[source], tenant=tenant)
        return Conversation(view, Sandbox(confinement=confinement, **options))

    return start


@pytest.fixture
def private(tmp_path):
    file = write(tmp_path, {"private/file.txt": "private"}) / "private/file.txt"
    file.chmod(0o600)
    return file


def test_an_untrusted_script_reads_its_skill_and_input_and_writes_its_folders(start):
    conversation = start()
    code = """
        import shutil, tempfile, yaml
        shutil.copy(os.environ["SKILL_DIR"] + "/notes.txt", "out.txt")
        open(os.environ["SKILL_DATA"] + "/kept", "w").write(sys.stdin.read())
        tempfile.TemporaryFile().write(b"x")
    """
    result = conversation.python(code, stdin="input")
    assert not result.is_error, result.text
    assert [(file.name, file.read_text()) for file in result.files] == [("out.txt", "Notes")]
    assert start().shell('cat "$SKILL_DATA/kept"').text == "input"


def test_everyday_commands_work(start):
    command = """
        set -e; mkdir a; touch a/b; cp -p a/b a/c; mv a/c d; tar cf t.tar a; tar xf t.tar; rm t.tar
        yes | head -1; echo err > /dev/null; sh -c 'echo sh'
        python - <<'END'
import asyncio, threading
threading.Thread(target=print, args=["thread"]).run()
print(asyncio.run(asyncio.to_thread(str, "loop")))
END
    """
    assert start().shell(command).text.startswith("y\nsh\nthread\nloop\n[Files")


def test_a_skill_from_memory_runs(start):
    assert start(Skill.from_text(MANIFEST, FILES)).shell('cat "$SKILL_DIR/notes.txt"').text == "Notes"


def test_other_files_cannot_be_read_listed_or_changed(start, private, home):
    (home / "diary.txt").write_text("private")
    before = private.stat()
    conversation = start()
    for code in [
        f"open({str(private)!r})",
        f"open({str(home / 'diary.txt')!r})",
        "open(os.path.expanduser('~/diary.txt'))",
        f"os.listdir({str(private.parent)!r})",
        f"open({str(private)!r}, 'a')",
        f"os.truncate({str(private)!r}, 0)",
        f"os.remove({str(private)!r})",
        f"os.link({str(private)!r}, 'hard')",
        f"os.symlink({str(private)!r}, 'soft'); open('soft')",
    ]:
        assert not conversation.attempt(code), code
    conversation.attempt(f"os.chmod({str(private)!r}, 0o666); os.utime({str(private)!r}, (0, 0))")
    assert (stat.S_IMODE(private.stat().st_mode), private.stat().st_mtime_ns) == (0o600, before.st_mtime_ns)


def test_the_host_can_grant_files(start, private):
    reader = start(read=private.parent)
    assert reader.attempt(f"open({str(private)!r})") and not reader.attempt(f"open({str(private)!r}, 'a')")
    assert start(write=[private]).attempt(f"open({str(private)!r}, 'a').write('!')")
    assert private.read_text() == "private!"


def test_a_program_outside_the_system_counts_as_missing_until_it_is_granted(start, skill, tmp_path, monkeypatch):
    (write(tmp_path, {"opt/convert-it": "#!/bin/sh\necho ran"}) / "opt/convert-it").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path / 'opt'}:{os.environ['PATH']}")
    declaring = Skill.from_text(
        "---\nname: a\ndescription: A.\nmetadata: {openclaw: {requires: {bins: [convert-it]}}}\n---\n"
    )
    assert [unmet.names for unmet in Sandbox().unmet(declaring)] == [("convert-it",)]
    assert "not found" in start().shell("convert-it").text
    assert Sandbox(read=tmp_path / "opt").unmet(declaring) == []
    assert start(read=tmp_path / "opt").shell("convert-it").text == "ran\n"


def test_the_skill_cannot_change_itself(start, skill):
    conversation = start()
    assert not conversation.attempt("open(os.environ['SKILL_DIR'] + '/notes.txt', 'a')")
    assert not conversation.attempt("open(os.environ['SKILL_DIR'] + '/new.txt', 'w')")


def test_another_conversations_files_and_another_tenants_data_are_out_of_reach(start):
    ann = start()
    paths = ann.shell('for d in "$PWD" "$SKILL_DATA"; do echo ann > "$d/mine"; echo "$d/mine"; done').text.split()[:2]
    bob = start(tenant="other")
    assert [bob.attempt(f"open({path!r})") for path in paths] == [False, False]
    assert [ann.attempt(f"open({path!r})") for path in paths] == [True, True]


def test_a_skills_hidden_files_and_its_links_give_nothing_away(start, skill, private):
    write(skill, {".env": "private", "scripts/odd": f"#!{private}\n"})
    (skill / "link.txt").symlink_to(private)
    private.chmod(0o700)
    conversation = start()
    for folder in ("$SKILL_DIR", skill):
        assert (
            conversation.shell(f"cat {folder}/.env {folder}/link.txt {folder}/notes.txt 2>&-").value.stdout == "Notes"
        )
    assert conversation.session.call("run_skill_script", {"skill": "demo", "script": "scripts/odd"}).is_error


def test_shared_files_can_be_read_and_the_rest_of_the_collection_cannot(tmp_path, confinement):
    files = {
        ".claude-plugin/plugin.json": '{"name": "kit"}',
        "skills/demo/SKILL.md": MANIFEST + "Run ../../scripts/go.py, which needs ../../scripts/util.py",
        "scripts/go.py": "from scripts.util import X; print(X)",
        "scripts/util.py": "X = 'shared'",
        "unnamed.txt": "private",
    }
    plugin = write(tmp_path / "plugin", files)
    conversation = Conversation(Resolver(scopes=()).view(add=[plugin]), Sandbox(confinement=confinement))
    ran = conversation.session.call("run_skill_script", {"skill": "demo", "script": "../../scripts/go.py"})
    assert ran.text == "shared\n"
    assert conversation.shell(f"cat {plugin}/scripts/util.py {plugin}/unnamed.txt").value.stdout == "X = 'shared'"


def test_the_hosts_environment_stays_out_and_secrets_go_only_to_trusted_scripts(start, monkeypatch):
    monkeypatch.setenv("HOST_TOKEN", "private")
    options = {"secrets": {"SHOP_KEY": "k-1234"}, "env": {"REGION": "eu", "UV_DEFAULT_INDEX": "private"}}
    untrusted = start(**options)
    seen = untrusted.python("print(os.environ)").text
    assert "'REGION': 'eu'" in seen and "private" not in seen and "SHOP_KEY" not in seen
    trusted = start(trust=True, **options)
    assert trusted.python("print(os.environ['SHOP_KEY'])").text == "[secret SHOP_KEY]\n"
    assert "SHOP_KEY" not in trusted.shell("env").text


def test_another_process_cannot_be_signalled_read_or_limited(start):
    with subprocess.Popen(["sleep", "60"], env={"TOKEN": "private"}) as other:
        try:
            conversation = start()
            assert not conversation.attempt(f"os.kill({other.pid}, 9)")
            assert not conversation.attempt(f"open('/proc/{other.pid}/environ').read()")
            assert not conversation.attempt(
                f"import resource; resource.prlimit({other.pid}, resource.RLIMIT_CPU, (0, 0))"
            )
            assert other.poll() is None
        finally:
            other.kill()


@pytest.mark.parametrize("network", [False, True])
def test_loopback_is_reached_only_when_the_network_is_granted(start, network):
    with socket.create_server(("127.0.0.1", 0)) as tcp, socket.socket(type=socket.SOCK_DGRAM) as udp:
        udp.bind(("127.0.0.1", 0))
        conversation = start(network=network)
        assert conversation.attempt(f"socket.create_connection({tcp.getsockname()})") is network
        conversation.attempt(f"socket.socket(type=socket.SOCK_DGRAM).sendto(b'run', {udp.getsockname()})")
        udp.sendto(b"test", udp.getsockname())
        assert udp.recv(10) == (b"run" if network else b"test")


@pytest.mark.parametrize("network", [False, True])
def test_a_unix_socket_is_never_reached(start, tmp_path_factory, network):
    folder = tmp_path_factory.mktemp("s")
    with socket.socket(socket.AF_UNIX) as stream, socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as datagrams:
        stream.bind(str(folder / "a"))
        stream.listen()
        datagrams.bind(str(folder / "b"))
        conversation = start(network=network)
        assert not conversation.attempt(f"socket.socket(socket.AF_UNIX).connect({stream.getsockname()!r})")
        pair = "socket.socketpair(type=socket.SOCK_DGRAM)[0]"
        assert not conversation.attempt(f"{pair}.sendto(b'x', {datagrams.getsockname()!r})")


def test_root_has_no_powers_inside(start):
    assert not start().attempt("os.setgroups([])")


def test_time_is_bounded(start):
    result = start(timeout=0.5).shell("sleep 30")
    assert result.is_error and "timed out after 0.5 seconds" in result.text


def test_memory_is_bounded_for_one_process_and_for_all_together(start):
    conversation = start(max_memory=100 * MB, timeout=20)
    assert "MemoryError" in conversation.python(f"b'x' * {200 * MB}").text
    together = conversation.python(f"os.fork(); os.fork(); held = b'x' * {50 * MB}; time.sleep(30)")
    assert "bytes of memory and was stopped" in together.text
    assert not conversation.python(f"held = b'x' * {50 * MB}; time.sleep(0.2)").is_error


def test_processes_are_bounded(start):
    conversation = start(max_processes=5, timeout=20)
    assert "more than 5 processes" in conversation.shell("for i in {1..8}; do (setsid sleep 30 &); done; sleep 30").text
    assert not conversation.shell("sleep 0.2 & sleep 0.2 & wait").is_error


def test_a_files_size_is_bounded(start):
    conversation = start(max_file_size=MB)
    assert "File too large" in conversation.python(f"open('big', 'wb').write(bytes({2 * MB}))").text
    assert "limit on a file's size" in conversation.shell(f"ulimit -f unlimited; head -c {2 * MB} /dev/zero > big").text
    assert (conversation.session.workspace / "big").stat().st_size == MB


def sleepers(seconds):
    return [process for process in psutil.process_iter(["cmdline"]) if process.info["cmdline"] == ["sleep", seconds]]


@pytest.fixture
def seconds():
    """Tells this test's sleeping process from any other."""
    return f"30.{int.from_bytes(os.urandom(4))}"


def test_nothing_outlives_a_run_and_the_model_is_told(start, seconds):
    conversation = start()
    assert "left processes running" in conversation.shell(f"(setsid sleep {seconds} >/dev/null 2>&1 &)").text
    assert not sleepers(seconds)
    assert conversation.shell("sleep 0.01 & wait").text == "[no output]"


def test_nothing_outlives_a_host_that_is_killed(skill, confinement, seconds):
    program = f"""
        import skillhost, skillhost_sandbox
        runner = skillhost_sandbox.Sandbox(confinement={confinement!r})
        session = skillhost.Resolver({str(skill)!r}, scopes=()).session(preload=["demo"], scripts=runner)
        session.call("run_skill_command", dict(skill="demo", command="setsid sleep {seconds} & sleep 30"))
    """
    with subprocess.Popen([sys.executable, "-c", textwrap.dedent(program)]) as host:
        while not (started := sleepers(seconds)):
            assert host.poll() is None
        host.kill()
    _, alive = psutil.wait_procs(started, timeout=10)
    assert all(process.status() == psutil.STATUS_ZOMBIE for process in alive)


def test_a_link_or_pipe_never_reaches_the_host(start, private):
    conversation = start()
    [report] = conversation.shell("echo fine > report.txt; ln -s report.txt latest").files
    target = shlex.quote(str(private))
    result = conversation.shell(f"ln -sf {target} report.txt; mkdir .git; mkfifo pipe .git/pipe; ln -s .. up")
    assert result.files == () and "Removed" in result.text
    workspace = conversation.session.workspace
    assert sorted(path.name for path in workspace.rglob("*")) == [".git", "latest"] and not report.exists()


def test_a_cancelled_run_leaves_no_link_either(start, private):
    session = start().session
    command = f"ln -s {shlex.quote(str(private))} link; sleep 30"

    async def cancel():
        call = asyncio.create_task(session.acall("run_skill_command", {"skill": "demo", "command": command}))
        while not os.listdir(session.workspace) and not call.done():
            await asyncio.sleep(0.01)
        call.cancel()
        with pytest.raises(asyncio.CancelledError):
            await call

    asyncio.run(cancel())
    assert os.listdir(session.workspace) == []


def test_a_skill_that_lies_around_the_home_folder_is_refused(start, skill, monkeypatch):
    (skill / "home").mkdir()
    monkeypatch.setenv("HOME", str(skill / "home"))
    assert "refuses to run" in start().shell("ls").text
