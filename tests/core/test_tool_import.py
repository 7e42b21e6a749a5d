import builtins
import gc
import importlib.util
import marshal
import os
import pickle
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import ModuleType
from unittest import mock

import pytest

from skillhost import Resolver, Skill
from support.skills import cli, codes, skill_text, tool_file, tool_names, write_files, write_skill

pytestmark = pytest.mark.slow


def session_of(folder, files):
    write_skill(folder, "demo", files=files)
    resolver = Resolver(folder, scopes=())
    return resolver, resolver.session(preload=["demo"])


def marking(marker):
    return f"open({str(marker)!r}, 'a').write('x')\n"


def test_tools_are_imported_on_first_activation_and_once(tmp_path):
    marker = tmp_path / "marker"
    write_skill(tmp_path, "demo", files={"tools/a.py": marking(marker) + tool_file("ping")})
    resolver = Resolver(tmp_path, scopes=())
    session = resolver.session()
    assert not resolver.diagnostics
    assert 'load_skill(name="demo")' in session.call("ping").text
    assert not marker.exists()
    for other in (resolver, resolver.view(include=["demo"])):
        resolver.refresh()
        assert other.session(preload=["demo"]).call("ping").text == "done"
    assert marker.read_text() == "x"


@pytest.mark.parametrize(
    "statement",
    [
        "from .utils import WHO",
        "from . import utils; WHO = utils.WHO",
        "from utils import WHO",
        "import json, utils; WHO = utils.WHO",
        "import utils as u; WHO = u.WHO",
        "from tools.utils import *",
        "import lib.deep.names; WHO = lib.deep.names.WHO",
        "from ..lib.deep import names; WHO = names.WHO",
        "import importlib; WHO = importlib.import_module('.utils', __package__).WHO",
    ],
)
def test_each_skill_gets_its_own_helpers_whatever_the_host_has(tmp_path, monkeypatch, statement):
    for name in ("utils", "tools", "lib"):
        monkeypatch.setitem(sys.modules, name, ModuleType(name))
    for who in ("one", "two"):
        helper = f"WHO = {who!r}"
        main = f"{statement}\n" + tool_file(who, "WHO")
        write_skill(tmp_path, who, files={"tools/utils.py": helper, "lib/deep/names.py": helper, "tools/a.py": main})
    before = list(sys.path), list(sys.meta_path)
    session = Resolver(tmp_path, scopes=()).session(preload=["one", "two"])
    assert (session.call("one").text, session.call("two").text) == ("one", "two")
    assert (sys.path, sys.meta_path) == before
    assert not list(tmp_path.rglob("__pycache__"))


def test_a_file_named_after_a_library_does_not_hide_it(tmp_path):
    files = {
        "tools/yaml.py": "import yaml\n" + tool_file("dump", "yaml.safe_dump(1)[0]"),
        "tools/other.py": "import yaml, json\n" + tool_file("parse", "json.dumps(yaml.safe_load('[1]'))"),
        "tools/json.py": "raise SystemExit",
    }
    _, session = session_of(tmp_path, files)
    assert (session.call("dump").text, session.call("parse").text) == ("1", "[1]")


def test_odd_file_names_each_give_their_own_tools(tmp_path):
    paths = {"tools/a-b.py": "t1", "tools/a.b.py": "t2", "tools/a_b.py": "t3", "tools/x.py": "t4"}
    _, session = session_of(
        tmp_path, {path: tool_file(name) for path, name in paths.items()} | {"tools/x/__init__.py": ""}
    )
    assert sorted(tool_names(session)) == ["load_skill", "t1", "t2", "t3", "t4"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "latin-1"])
def test_a_file_saved_on_windows_imports(tmp_path, encoding):
    source = "# coding: latin-1\n" * (encoding == "latin-1") + tool_file("greet", "'Grüße'")
    _, session = session_of(tmp_path, {"tools/a.py": source.replace("\n", "\r\n").encode(encoding)})
    assert session.call("greet").text == "Grüße"


def test_an_edit_shows_after_a_refresh_and_never_slips_into_a_lazy_import(tmp_path):
    lazy = "import importlib\n" + tool_file("version", "importlib.import_module('.late', __package__).V")
    resolver, session = session_of(tmp_path, {"tools/a.py": lazy, "tools/late.py": "V = 'old'"})
    write_files(tmp_path / "demo", {"tools/late.py": "V = 'new'"})
    assert session.call("version").text == "old"
    assert resolver.refresh().changed == ["demo"]
    assert session.call("version").text == "new"


def test_bytecode_on_disk_is_never_read(tmp_path):
    planted = importlib.util.MAGIC_NUMBER + b"\1\0\0\0" + bytes(8) + marshal.dumps(compile("V = 'planted'", "", "exec"))
    files = {
        "tools/a.py": "import importlib\n" + tool_file("version", "importlib.import_module('.late', __package__).V"),
        "tools/late.py": "V = 'source'",
        f"tools/__pycache__/late.{sys.implementation.cache_tag}.pyc": planted,
    }
    assert session_of(tmp_path, files)[1].call("version").text == "source"


@pytest.mark.parametrize(
    "script",
    [
        "",
        "class Tool: pass\nTool()",
        "from skillhost import Resolver, ToolError\nToolError('x')",
        "# from skillhost import tool\nprint('@tool')",
        "from langchain_core.tools import ToolException\nToolException()",
        "print 'a tool for Python 2'",
    ],
)
def test_an_ordinary_script_under_tools_is_not_imported(tmp_path, script):
    files = {"tools/script.py": marking(tmp_path / "marker") + script, "tools/real.py": tool_file("real")}
    resolver, session = session_of(tmp_path, files)
    assert tool_names(session) == ["load_skill", "real"]
    assert not (tmp_path / "marker").exists()
    assert not resolver.diagnostics


@pytest.mark.parametrize(
    "source",
    [
        "import skillhost\n@skillhost.tool\ndef found(): ...",
        "import skillhost as sh\n@sh.tool(name='found')\ndef other(): ...",
        "from skillhost import tool as t\n@t(approval=True)\nasync def found(): ...",
        "from skillhost import *\nx = Tool(name='found', handler=lambda: 1)",
        "from skillhost import Tool\ndef found(): ...\nTOOLS = [Tool(handler=found)]",
        "from skillhost import tool\ndef found(): ...\nfirst = second = tool(found)",
    ],
)
def test_each_way_to_define_a_tool_is_found(tmp_path, source):
    resolver, session = session_of(tmp_path, {"tools/a.py": source})
    assert tool_names(session) == ["load_skill", "found"]
    assert not resolver.diagnostics


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("raise RuntimeError('no database')", "no database"),
        ("raise SystemExit(3)", "SystemExit"),
        ("raise BaseException('odd')", "odd"),
        ("def broken(:", "SyntaxError"),
        ("import not_installed_anywhere.sub", "not_installed_anywhere"),
        ("from .gone import x", "'tools.gone'"),
    ],
)
def test_a_failing_file_costs_only_its_own_tools(tmp_path, fault, cause):
    write_skill(
        tmp_path, "demo", files={"tools/bad.py": f"\n{fault}\n{tool_file('lost')}", "tools/z.py": tool_file("ok")}
    )
    resolver = Resolver(tmp_path, scopes=())
    session = resolver.session()
    loaded = session.call("load_skill", {"name": "demo"})
    assert not loaded.is_error
    assert all(part in loaded.text for part in ("The rules of demo", "Unavailable: tools/bad.py", cause))
    assert tool_names(session) == ["load_skill", "ok"]
    (problem,) = resolver.diagnostics
    assert (problem.code, Path(problem.path).name, problem.line) == ("tool-failed", "bad.py", 2)
    assert "_skillhost_" not in str(problem)
    write_files(tmp_path / "demo", {"tools/bad.py": tool_file("lost")})
    resolver.refresh()
    assert "lost" in tool_names(resolver.session(preload=["demo"]))
    assert codes(resolver) == []


@pytest.mark.parametrize(
    ("source", "port"),
    [
        ("from timbal import Tool\nx = Tool(handler=print)", "from skillhost import Tool"),
        ("from langchain_core.tools import tool\n@tool\ndef x(): ...", "from skillhost import tool"),
    ],
)
def test_without_the_framework_the_diagnostic_gives_the_port(tmp_path, monkeypatch, source, port):
    for name in ("timbal", "langchain_core", "langchain_core.tools"):
        monkeypatch.setitem(sys.modules, name, None)
    resolver, _ = session_of(tmp_path, {"tools/a.py": source})
    assert port in str(resolver.diagnostics[0])


def test_a_private_module_is_an_ordinary_one(tmp_path):
    source = """
        from __future__ import annotations
        import dataclasses, typing
        from skillhost import tool

        @dataclasses.dataclass
        class Row:
            kind: typing.ClassVar[str] = "row"
            text: str

        @tool
        def read() -> Row:
            return Row(open("nowhere").read())
    """
    _, session = session_of(tmp_path, {"tools/a.py": source})
    with mock.patch.object(builtins, "open", mock.mock_open(read_data="patched")):
        result = session.call("read")
    assert result.text == '{"text":"patched"}'
    assert pickle.loads(pickle.dumps(result.value)) == result.value


def test_modules_and_temporary_folders_go_with_their_view():
    source = """
        from skillhost import ToolContext, tool
        KEPT = []

        @tool
        def where(context: ToolContext):
            KEPT.append(context)
            return [__name__, __file__]
    """
    skill = Skill.from_text(skill_text("mine"), {"tools/a.py": source.replace("\n        ", "\n")})
    root = Resolver(scopes=(), trust=True)
    view = root.view(add=[skill])
    module, file = view.session(preload=["mine"]).call("where").value
    package = module.partition(".")[0]
    assert module in sys.modules
    assert Path(file).exists()
    del view
    gc.collect()
    assert module in sys.modules  # the collector must not change it under the host's feet
    root.refresh()
    assert not [name for name in (*sys.modules, *sys.path_importer_cache) if package in name]
    assert not Path(file).parents[2].exists()


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_worker_leaves_its_parents_copy_and_loop_alone():
    program = f"""
import gc, os, sys
from skillhost import Resolver, Skill
tools = "import asyncio, os, time, skillhost\\n@skillhost.tool\\nasync def there(): "
tools += "return await asyncio.to_thread(lambda: time.sleep(0.05) or os.path.exists(__file__))"
skill = Skill.from_text({skill_text("demo")!r}, {{"tools/a.py": tools}})
session = Resolver(skill, scopes=()).session(preload=["demo"])
assert session.call("there").value
if os.fork() == 0:
    assert session.call("there").value
    del session
    gc.collect()
    sys.exit()
assert os.wait()[1] == 0
assert session.call("there").value
"""
    subprocess.run([sys.executable, "-c", program], check=True, timeout=10)


@pytest.mark.parametrize(
    "read",
    [
        "importlib.resources.files(__package__).joinpath('data.txt').read_text()",
        "pkgutil.get_data(__package__, 'data.txt').decode()",
        "pathlib.Path(__file__).with_name('data.txt').read_text()",
    ],
)
def test_a_tool_finds_its_data_files(tmp_path, read):
    source = "import importlib.resources, pathlib, pkgutil\n" + tool_file("data", read)
    assert session_of(tmp_path, {"tools/a.py": source, "tools/data.txt": "found"})[1].call("data").text == "found"


def test_a_refresh_notices_that_a_missing_package_was_installed(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(site := write_files(tmp_path / "site", {"other.py": ""}))
    files = {"tools/a.py": "import late_arrival\n" + tool_file("late"), "tools/b.py": tool_file("early")}
    resolver, session = session_of(tmp_path / "skills", files)
    assert not resolver.refresh() and tool_names(session) == ["load_skill", "early"]
    write_files(site, {"late_arrival.py": ""})
    assert resolver.refresh().changed == ["demo"]
    session.prepare([{"role": "user", "content": "Again"}])
    assert session.call("late").text == "done" and codes(resolver) == []
    del sys.modules["late_arrival"]


def test_a_skill_whose_tools_all_failed_is_tried_again_after_a_refresh(tmp_path, monkeypatch):
    resolver, _ = session_of(tmp_path, {"tools/a.py": "import os\nos.environ['SHOP_KEY']\n" + tool_file("pay")})
    for _ in range(2):
        assert not resolver.refresh() and tool_names(resolver.session(preload=["demo"])) == ["load_skill"]
        assert codes(resolver) == ["tool-failed"]
    monkeypatch.setenv("SHOP_KEY", "set")
    assert tool_names(resolver.session(preload=["demo"])) == ["load_skill"]
    resolver.refresh()
    assert resolver.session(preload=["demo"]).call("pay").text == "done" and codes(resolver) == []


def test_tools_import_while_other_threads_parse(tmp_path):
    """A finalizer that runs in the middle of one parse lets another thread begin the next."""

    class Litter:
        def __init__(self):
            self.cycle = self

        def __del__(self):
            time.sleep(0.001)

    def tools_of(skill):
        resolver = Resolver(skill, scopes=())
        gc.collect(0)
        Litter()
        return tool_names(resolver.session(preload=["demo"]))

    skill = write_skill(tmp_path, "demo", files={"tools/a.py": "x = [1, 2]\n" * 300 + tool_file("ok")})
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(tools_of, [skill] * 24)) == [["load_skill", "ok"]] * 24


@pytest.mark.parametrize(("path", "pattern"), [("tools/rate.txt", "tools/*.txt"), ("data/rate.txt", "data/rate.txt")])
def test_an_edit_to_data_that_is_read_on_import_reaches_the_tool(tmp_path, path, pattern):
    source = f"import pathlib\nRATE = next(pathlib.Path(__file__).parents[1].glob({pattern!r})).read_text()\n"
    resolver, session = session_of(tmp_path, {"tools/a.py": source + tool_file("rate", "RATE"), path: "7"})
    assert session.call("rate").text == "7"
    write_files(tmp_path / "demo", {path: "19"})
    assert resolver.refresh().changed == ["demo"]
    assert session.call("rate").text == "19"


def test_an_edited_resource_counts_as_a_change_and_keeps_the_modules(tmp_path):
    source = "import itertools\nCALLS = itertools.count(1)\n" + tool_file("count", "next(CALLS)")
    resolver, session = session_of(tmp_path, {"tools/a.py": source, "references/notes.md": "Old"})
    assert session.call("count").value == 1 and not resolver.refresh()
    write_files(tmp_path / "demo", {"references/notes.md": "Newer"})
    assert resolver.refresh().changed == ["demo"] and not resolver.refresh()
    assert session.call("count").value == 2


def test_a_load_gets_an_edited_body_before_any_refresh(tmp_path):
    resolver, _ = session_of(tmp_path, {})
    manifest = tmp_path / "demo" / "SKILL.md"
    for save in (
        lambda: manifest.write_text(skill_text("demo", body="New rules.")),
        lambda: manifest.write_text(""),
        manifest.unlink,
    ):
        save()
        assert "New rules." in resolver.session().call("load_skill", {"name": "demo"}).text
    manifest.write_text(skill_text("demo", body="New rules."))
    assert resolver.refresh().changed == ["demo"]


FOUND = "def found(): return 'done'\n"
PASSES_ON = "from skillhost import Tool, tool\n"
FACTORY = PASSES_ON + "def make(function): return Tool(handler=function)\n"
GUARD = "if __name__ == '__main__': print(found())\n"
THROUGH_A_SIBLING = {
    "re-export": (PASSES_ON, "from common import tool\n@tool\n" + FOUND),
    "renamed": ("from skillhost import tool as action", "from common import action as act\n@act\n" + FOUND),
    "module": (PASSES_ON, "import common\n@common.tool(approval=False)\n" + FOUND),
    "star": (PASSES_ON, "from common import *\n@tool\n" + FOUND),
    "alias": ("import skillhost\nact = skillhost.tool", "from common import act\n@act\n" + FOUND),
    "preset": (PASSES_ON + "safe = tool(approval=False)", "from common import safe\n@safe\n" + FOUND),
    "decorator": (FACTORY, "from common import make\n@make\n" + FOUND),
    "factory": (FACTORY, "from common import make\n" + FOUND + "ALL = [make(found)]\n"),
    "class": (
        PASSES_ON + "class Kit:\n def add(self, f): return tool(f)\nkit = Kit()",
        "from common import kit\n@kit.add\n" + FOUND,
    ),
    "made there": (PASSES_ON + "@tool\n" + FOUND + GUARD, "from common import found\n"),
    "made there, star": (PASSES_ON + "@tool\n" + FOUND, "from common import *\n"),
}


@pytest.mark.parametrize("helper_path", ["tools/common.py", "common.py", "common/__init__.py"])
@pytest.mark.parametrize("case", THROUGH_A_SIBLING)
def test_a_tool_made_through_a_sibling_is_offered_and_is_no_script(tmp_path, case, helper_path):
    helper, source = THROUGH_A_SIBLING[case]
    is_plain_script = case.startswith("made there") and helper_path == "tools/common.py"
    write_skill(
        tmp_path, "demo", files={helper_path: helper, "tools/a.py": source + ("" if is_plain_script else GUARD)}
    )
    resolver = Resolver(tmp_path, scopes=())
    session = resolver.session(preload=["demo"], scripts=True)
    assert session.call("found").text == "done"
    assert not resolver.diagnostics
    for script in ("tools/a.py", helper_path):
        assert session.call("run_skill_script", {"skill": "demo", "script": script}, approved=True).is_error


def test_a_tool_that_a_decorator_adds_to_a_siblings_list_is_offered(tmp_path):
    helper = PASSES_ON + "TOOLS = []\ndef register(f):\n TOOLS.append(tool(f))\n return f"
    files = {"tools/common.py": helper, "tools/z.py": "from common import register\n@register\n" + FOUND}
    resolver, session = session_of(tmp_path, files)
    assert session.call("found").text == "done"
    assert not resolver.diagnostics


def test_a_tool_decorator_that_an_installed_package_passes_on_works(tmp_path, monkeypatch):
    kit = ModuleType("company_kit")
    exec(PASSES_ON, vars(kit))
    monkeypatch.setitem(sys.modules, "company_kit", kit)
    _, session = session_of(tmp_path, {"tools/a.py": "from company_kit import tool\n@tool\n" + FOUND})
    assert session.call("found").text == "done"


FROM_A_PACKAGE = {
    "factory": {"tools/a.py": "from company_kit import make\n" + FOUND + "x = make(found)"},
    "decorator": {"tools/a.py": "import company_kit\n@company_kit.make\n" + FOUND},
    "finished tool": {"tools/a.py": "from company_kit import ready"},
    "with a main guard": {
        "tools/a.py": "import company_kit\nx = company_kit.make_tool(len)\nif __name__ == '__main__': x"
    },
    "in a helper": {"tools/a.py": "import b\n" + tool_file("real"), "tools/b.py": "from company_kit import ready"},
}


@pytest.fixture
def company_kit(monkeypatch):
    kit = ModuleType("company_kit")
    exec(PASSES_ON + FOUND + "make = make_tool = tool\nready = tool(found)", vars(kit))
    monkeypatch.setitem(sys.modules, "company_kit", kit)


@pytest.mark.parametrize("case", FROM_A_PACKAGE)
def test_a_tool_from_an_installed_package_does_not_vanish_without_a_diagnostic(tmp_path, company_kit, case):
    resolver, session = session_of(tmp_path, FROM_A_PACKAGE[case])
    assert "found" not in tool_names(session)
    [problem] = resolver.diagnostics
    assert problem.code == "tool-not-offered" and ": Tool =" in problem.remedy


def test_the_remedy_for_a_tool_from_an_installed_package_works(tmp_path, company_kit):
    source = "from company_kit import make\nfrom skillhost import Tool\n" + FOUND + "x: Tool = make(found)"
    resolver, session = session_of(tmp_path, {"tools/a.py": source})
    assert session.call("found").text == "done"
    assert not resolver.diagnostics


def test_a_script_or_helper_that_uses_an_installed_package_gets_no_diagnostic(tmp_path, company_kit):
    files = {
        "tools/a.py": "import client\n" + tool_file("real"),
        "tools/client.py": "import yaml\nSETTINGS = yaml.safe_load('a: 1')",
        "tools/run.py": "import sys, yaml\ndata = yaml.safe_load(sys.argv[1])",
    }
    resolver, _ = session_of(tmp_path, files)
    assert not resolver.diagnostics


def test_a_script_that_shares_a_helper_with_the_tools_stays_a_script(tmp_path):
    script = marking(tmp_path / "marker") + "from common import greeting\nprint(greeting())"
    helper = PASSES_ON + "def greeting(unused: Tool = None): return 'hello'"
    write_skill(tmp_path, "demo", files={"tools/common.py": helper, "tools/run.py": script})
    resolver = Resolver(tmp_path, scopes=())
    session = resolver.session(preload=["demo"], scripts=True)
    assert not (tmp_path / "marker").exists()
    assert not resolver.diagnostics
    assert "hello" in session.call("run_skill_script", {"skill": "demo", "script": "tools/run.py"}, approved=True).text


LOST = {
    "in a dict": {"tools/a.py": tool_file("real") + FOUND + "ALL = {'x': tool(found)}"},
    "in a class": {"tools/a.py": tool_file("real") + "class Kit:\n @tool\n def found(self): ..."},
    "wrapped": {"tools/a.py": tool_file("real") + "@(lambda f: lambda: f())\n@tool\n" + FOUND},
    "in a function": {"tools/a.py": PASSES_ON + FOUND + "def get_tools(): return [tool(found)]"},
    "in a subfolder": {"tools/shop/a.py": tool_file("found")},
    "in a script": {"common.py": FACTORY, "tools/a.py": "from common import make\nx = make(len)\nprint(x)"},
    "no helper": {"tools/a.py": "from common import tool\n@tool\n" + FOUND},
    "broken helper": {"common.py": FACTORY + "def (", "tools/a.py": "from common import make\nx = make(len)"},
    "broken file": {"common.py": PASSES_ON, "tools/a.py": "from common import tool\ndef ("},
}


@pytest.mark.parametrize("case", LOST)
def test_no_tool_vanishes_without_a_diagnostic(tmp_path, case):
    resolver, session = session_of(tmp_path, LOST[case])
    assert "found" not in tool_names(session)
    [code] = codes(resolver)
    assert code == ("tool-failed" if "helper" in case or "broken" in case else "tool-not-offered")
    result = cli("check", "--import-tools", tmp_path)
    assert result.exit_code == 1
    assert code in result.stdout
