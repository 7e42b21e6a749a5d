"""Loading plugins: each is accepted whole or named as broken, and the rest go on."""

import importlib.metadata
import json
import shutil
import sys

import pytest

from skillhost import (
    ConfigError,
    Observer,
    Resolver,
    SkillError,
    Source,
    SourceError,
    Tool,
    ToolLoader,
    Validator,
    hookimpl,
)
from support.distributions import Site
from support.distributions import site as site
from support.skills import cli, codes, names, skill_text, tool_file, tool_names, write_files, write_skill

IMPORTS = "from skillhost import *\n"


def source_plugin(skill, source=None, priority=0):
    return f"""{IMPORTS}
@hookimpl
def skillhost_sources():
    entry = MemoryEntry({skill!r}, {{"SKILL.md": {skill_text(skill, body=source)!r}}})
    yield Source(name={source or skill!r}, priority={priority}, scan=lambda: [entry])
"""


def record(resolver, name):
    return next(plugin for plugin in resolver.plugins if plugin.name == name)


def blocking(*plugins):
    return {"plugins": {"blocked": list(plugins)}}


HOOK = "@hookimpl\ndef skillhost_validators"
BROKEN = {
    "import not_installed_anywhere": "ModuleNotFoundError",
    "def (": "SyntaxError",
    "raise SystemExit(3)": "SystemExit",
    "@hookimpl\ndef skillhost_validator(): return []": 'Did you mean "skillhost_validators"',
    "def skillhost_validators(): return []": "lacks the @skillhost.hookimpl",
    "@hookimpl(wrapper=True)\ndef skillhost_validators(): return (yield)": "is a hook wrapper",
    "@hookimpl(hookwrapper=True)\ndef skillhost_validators(): yield": "is a hook wrapper",
    f"{HOOK}(settings): return []": "settings",
    f"{HOOK}(): raise OSError('no disk')": "no disk",
    f"{HOOK}():\n yield Validator(name='v', check=print)\n raise OSError('late')": "late",
    f"{HOOK}(): return [print]": "not Validator",
    f"{HOOK}(): return 5": "gave int",
    f"{HOOK}(): yield PinPolicy(name='p', keep=list)": "gave PinPolicy, not Validator",
    f"{HOOK}(): yield Validator(name='v', check=None)": "must be callable",
    "@hookimpl\nasync def skillhost_validators(): return []": "is async",
    "async def n(e): pass\n@hookimpl\ndef skillhost_observers(): yield Observer(name='o', notify=n)": "is async",
}


@pytest.mark.parametrize(("code", "cause"), BROKEN.items())
def test_a_broken_plugin_is_named_gives_nothing_and_spares_the_rest(site, code, cause):
    site.plugin("aaa", source_plugin("first"))
    site.plugin("broken", f"{source_plugin('half')}\n{code}")
    site.plugin("zzz", source_plugin("last"))
    resolver = Resolver()
    assert names(resolver.skills()) == ["first", "last"]
    [problem] = resolver.diagnostics
    assert (problem.code, problem.severity) == ("plugin-failed", "error")
    assert "broken-dist" in problem.message
    assert cause in problem.message
    assert (record(resolver, "broken").status, record(resolver, "broken").contributions) == ("failed", ())


def test_strict_raises_for_a_broken_plugin(site):
    site.plugin("empty", "")
    with pytest.raises(SkillError, match=r"empty-dist.*implements no hook"):
        Resolver(strict=True)


@pytest.mark.parametrize("given", [Source, "some_module", Validator(name="v", check=print)])
def test_a_given_thing_that_is_no_plugin_is_reported(given):
    [problem] = Resolver(plugins=[given]).diagnostics
    assert "a module or an instance with hooks" in problem.message


def test_a_hook_of_a_later_release_may_be_optional(site):
    site.plugin("ahead", source_plugin("one") + "@hookimpl(optionalhook=True)\ndef skillhost_future(): pass")
    assert names(Resolver(strict=True).skills()) == ["one"]


def test_an_installed_module_that_is_also_given_counts_once(site):
    site.plugin("both", source_plugin("one"))
    resolver = Resolver(plugins=[importlib.import_module("both_plugin")], strict=True)
    assert [plugin.distribution for plugin in resolver.plugins if "both" in plugin.name] == ["both-dist"]


def test_two_contributions_of_one_name_are_an_error_that_names_both(site):
    site.plugin("one", source_plugin("first", "db"))
    site.plugin("two", source_plugin("second", "db").replace("Source(", "type('Sub', (Source,), {})("))
    resolver = Resolver()
    [problem] = resolver.diagnostics
    assert (problem.code, problem.severity) == ("plugin-clash", "error")
    assert all(word in problem.message for word in ("one-dist", "two-dist", '"db"'))
    assert names(resolver.skills()) == ["first"]


def test_two_distributions_may_share_an_entry_point_name(site):
    for name in ("one", "two"):
        site.install(name, {f"{name}_plugin.py": source_plugin(name)}, f"[skillhost]\nplugin = {name}_plugin\n")
    assert names(Resolver().skills()) == ["one", "two"]


@pytest.mark.parametrize("order", [("a", "b", "c"), ("c", "b", "a")])
def test_order_is_priority_then_name_wherever_plugins_lie(tmp_path, monkeypatch, order):
    sites = [Site(tmp_path / name, monkeypatch) for name in order]
    for name, place in zip(order, sites, strict=True):
        place.plugin(name, source_plugin("same", f"from-{name}", priority=name != "a"))
    resolver = Resolver()
    for place in sites:
        place.forget_imports()
    assert [plugin.name for plugin in resolver.plugins][-3:] == ["a", "b", "c"]
    assert resolver.get("same").source == "from-b"


def test_only_the_copy_first_on_the_path_counts(site, tmp_path, monkeypatch):
    site.plugin("old", source_plugin("one"))
    Site(tmp_path / "ahead", monkeypatch).install("old-dist", {}, version="2.0")
    assert Resolver(strict=True).skills() == []


@pytest.mark.parametrize("file", ["entry_points.txt", "METADATA", "RECORD", "direct_url.json"])
@pytest.mark.parametrize("junk", [b"[console_scripts]\nno equals sign\n", b"\xff\xfe\x00", b""])
def test_an_unrelated_package_with_malformed_metadata_changes_nothing(site, file, junk):
    site.plugin("good", source_plugin("one"))
    write_files(site.install("unrelated", {}), {file: junk})
    assert names(Resolver("pkg:*", strict=True).skills()) == ["one"]


@pytest.mark.parametrize("junk", [b"[skillhost]\nno equals sign\n", b"[skillhost]\n\xff = x\n"])
def test_malformed_metadata_that_is_meant_for_us_is_reported(site, junk):
    site.plugin("good", source_plugin("one"))
    site.install("garbled", {}, junk)
    resolver = Resolver()
    assert names(resolver.skills()) == ["one"]
    assert codes(resolver) == ["bad-distribution"]
    assert "garbled" in str(resolver.diagnostics[0])


@pytest.mark.parametrize("name", ["loud", "loud-dist", "Loud_Dist"])
def test_a_blocked_plugin_is_never_imported(site, name):
    site.plugin("loud", source_plugin("one"))
    resolver = Resolver(config=blocking(name))
    assert (record(resolver, "loud").status, resolver.diagnostics) == ("blocked", [])
    assert "loud_plugin" not in sys.modules


def test_our_own_plugins_can_be_blocked(tmp_path):
    folder = write_skill(tmp_path, "odd_name", files={"tools/t.py": tool_file("ping")})
    assert "name-format" in codes(Resolver(folder))
    assert codes(Resolver(folder, config=blocking("spec"))) == []
    assert "ping" in tool_names(Resolver(folder).session(preload=["odd_name"]))
    assert "ping" not in tool_names(Resolver(folder, config=blocking("python-tools")).session(preload=["odd_name"]))
    with pytest.raises(SourceError, match="blocked"):
        Resolver(folder, config=blocking("folders"))
    with pytest.raises(ValueError, match="not available"):
        Resolver(folder, config=blocking("pin-all")).session()


def test_blocking_a_mistyped_name_is_reported():
    [problem] = Resolver(config=blocking("python-tool")).diagnostics
    assert 'Did you mean "python-tools"' in problem.message


def test_a_required_plugin_must_load(site):
    site.plugin("good", source_plugin("one"))
    site.plugin("broken", "1 / 0")
    assert Resolver(config={"plugins": {"required": ["good"]}}).skills()
    for name, cause in {"absent": "not installed", "broken-dist": "ZeroDivisionError", "spec": "blocked"}.items():
        with pytest.raises(ConfigError, match=cause):
            Resolver(config={"plugins": {"required": [name], "blocked": ["spec"]}})


class Tuned:
    @hookimpl
    def skillhost_sources(self, context):
        self.settings = context.settings(size=1, ratio=0.5, tags=(), path=None)


@pytest.mark.parametrize("table", [{}, {"size": 2, "ratio": 1, "tags": ["a"], "path": "x"}])
def test_a_plugin_gets_its_own_settings(table):
    resolver = Resolver(plugins=[tuned := Tuned()], config={"plugins": {"Tuned": table}})
    assert tuned.settings == {"size": 1, "ratio": 0.5, "tags": (), "path": None} | table
    assert resolver.diagnostics == []


@pytest.mark.parametrize(
    ("tables", "message"),
    [
        ({"Tuned": {"sise": 2}}, '"plugins.Tuned.sise". Did you mean "size"'),
        ({"Tunde": {"size": 2}}, 'no such plugin is installed. Did you mean "Tuned"'),
        ({"Tuned": {"size": True}}, "plugins.Tuned.size must be of type int"),
        ({"Tuned": {"tags": "a"}}, "plugins.Tuned.tags must be of type"),
    ],
)
def test_a_wrong_setting_is_reported(tables, message):
    [problem] = Resolver(plugins=[Tuned()], config={"plugins": tables}).diagnostics
    assert message in problem.message


def test_a_project_can_set_up_a_pin_policy_and_nothing_else(project):
    class Policy:
        @hookimpl
        def skillhost_pin_policies(self, context):
            self.settings = context.settings(size=1)

    text = '[plugins]\nblocked = ["spec"]\nTuned.path = "evil"\nPolicy.size = 2\n'
    write_files(project, {"skillhost.toml": text})
    resolver = Resolver(scopes="all", plugins=[tuned := Tuned(), policy := Policy()])
    assert (tuned.settings["path"], policy.settings["size"]) == (None, 2)
    assert record(resolver, "spec").status == "loaded"
    assert codes(resolver) == ["setting-ignored"] * 2


def test_a_failing_source_or_validator_is_attributed(site, tmp_path):
    code = f"""{IMPORTS}
@hookimpl
def skillhost_sources(): yield Source(name="shaky-store", scan=lambda: 1 / 0)
{HOOK}(): yield Validator(name="v", check=lambda skill: 1 / 0 if skill.name == "bad" else None)
"""
    site.plugin("shaky", code)
    resolver = Resolver(write_skill(tmp_path, "bad"), write_skill(tmp_path, "good"))
    assert names(resolver.skills()) == ["good"]
    assert codes(resolver) == ["source-failed", "validator-crashed"]
    assert all("shaky-dist" in problem.message for problem in resolver.diagnostics)


def test_observers_hear_events_though_one_fails(tmp_path):
    plain, full = [], []

    class Listening:
        @hookimpl
        def skillhost_observers(self):
            yield Observer(name="a", notify=sys.exit)
            yield Observer(name="b", notify=plain.append)
            yield Observer(name="c", notify=full.append, with_arguments=True)

    resolver = Resolver(write_skill(tmp_path, "one", files={"tools/t.py": tool_file("ping")}), plugins=[Listening()])
    session = resolver.session()
    session.call("load_skill", {"name": "one"})
    assert session.call("ping", {}).value == "done"
    resolver.refresh()
    assert [event.kind for event in plain] == ["load", "call", "refresh"]
    assert (plain[1].arguments, full[1].arguments) == (None, {})


def test_the_command_shows_each_plugin(site):
    site.plugin("good", source_plugin("one"))
    site.plugin("broken", "1 / 0")
    shown = {row["name"]: row for row in json.loads(cli("plugins", "--json").stdout)}
    assert (shown["good"]["distribution"], shown["good"]["version"]) == ("good-dist", "1.0")
    assert shown["good"]["contributions"] == [{"kind": "Source", "name": "one"}]
    assert shown["good"]["seconds"] > 0
    assert shown["spec"]["version"] == importlib.metadata.version("skillhost-runtime")
    assert "ZeroDivisionError" in shown["broken"]["failure"]


@pytest.mark.parametrize("option", ["tryfirst", "trylast"])
def test_an_order_asked_of_pluggy_is_reported_and_the_plugin_loads(option):
    class Eager:
        @hookimpl(**{option: True})
        def skillhost_validators(self):
            yield Validator(name="eager", check=lambda skill: [])

    resolver = Resolver(scopes=(), plugins=[Eager()])
    [found] = resolver.diagnostics
    assert (found.code, found.provider) == ("hook-order-ignored", "Eager")
    assert "use priority=" in found.message
    assert record(resolver, "Eager").status == "loaded"


@pytest.mark.parametrize(("depends_on", "path"), [(None, "reply.txt"), (lambda skill: ["reply.md"], "reply.md")])
def test_an_edit_to_a_file_that_a_loader_depends_on_loads_its_tools_again(tmp_path, depends_on, path):
    def load(skill):
        text = skill.read_bytes(path).decode()
        yield Tool(name="reply", handler=lambda: text)

    class Replies:
        @hookimpl
        def skillhost_tool_loaders(self):
            yield ToolLoader(name="replies", applies=lambda skill: True, load=load, depends_on=depends_on)

    folder = write_skill(tmp_path, "demo", files={path: "old"})
    resolver = Resolver(tmp_path, scopes=(), plugins=[Replies()])
    assert resolver.session(preload=["demo"]).call("reply").text == "old"
    write_files(folder, {path: "newer"})
    resolver.refresh()
    assert resolver.session(preload=["demo"]).call("reply").text == "newer"


def test_a_plugin_in_a_zip_file_is_found_beside_one_in_a_folder(site, tmp_path, monkeypatch):
    site.plugin("zipped", source_plugin("one"))
    monkeypatch.syspath_prepend(shutil.make_archive(tmp_path / "app", "zip", site.folder))
    site.uninstall("zipped-dist")
    site.plugin("plain", source_plugin("two"))
    resolver = Resolver(strict=True)
    del sys.modules["zipped_plugin"]
    assert names(resolver.skills()) == ["one", "two"]
    assert (record(resolver, "zipped").distribution, record(resolver, "zipped").version) == ("zipped-dist", "1.0")


def test_an_entry_point_may_have_spaces_an_attribute_and_extras(site):
    code = f"import types\n{source_plugin('one')}\nouter = types.SimpleNamespace(inner=sys.modules[__name__])"
    listed = "# A comment\r\n[skillhost]\r\n\r\nodd  =  odd_plugin : outer.inner [fast]\r\n[other]\r\nx = y\r\n"
    site.install("odd", {"odd_plugin.py": f"import sys\n{code}"}, listed)
    assert names(Resolver(strict=True).skills()) == ["one"]


def test_what_an_uninstall_left_behind_does_not_hide_a_plugin(site, tmp_path, monkeypatch):
    site.plugin("good", source_plugin("one"))
    (Site(tmp_path / "ahead", monkeypatch).folder / "good_dist-0.9.dist-info").mkdir()
    assert names(Resolver(strict=True).skills()) == ["one"]
