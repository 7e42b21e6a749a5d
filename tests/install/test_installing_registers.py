"""What `skillhost new` writes, installed beside skillhost from wheels and from a git URL."""

import json

from support.skills import write_files

HOOKS = ("source", "validator", "tool-loader", "pin-policy")

PROBE = """
import json, sys
from skillhost import Resolver

resolver = Resolver(sys.argv[1])
try:
    pinned = bool(resolver.session(pin="my-pin-policy"))
except ValueError:
    pinned = False
print(json.dumps({
    "source": "my-source" in [skill.name for skill in resolver.skills()],
    "validator": "my-validator" in [problem.code for problem in resolver.diagnostics],
    "tool-loader": not resolver.session(preload=["example"]).call("look_up_glossary", {"key": "SLA"}).is_error,
    "pin-policy": pinned,
}))
"""


def test_our_own_distributions_register(either):
    assert either.listing("list")["writing-skills"]["source"].startswith("skillhost-starter-skills ")
    assert either.listing("plugins")["lint"]["status"] == "loaded"


def test_install_a_pack_call_its_tool_and_uninstall(either, tmp_path):
    either.run("skillhost", "new", "pack", "my-pack", cwd=tmp_path)
    wheel = either.build(tmp_path / "my-pack")
    either.run("skillhost", "check", "--strict", "--fail-on-warning", wheel)

    either.pip("install", "--no-index", wheel)
    assert either.listing("list")["my-pack"]["source"] == "my-pack 0.1.0"
    assert either.run("skillhost", "call", "my-pack", "count_words", '{"text": "a b c"}').stdout.strip() == "3"

    either.pip("uninstall", "--yes", "my-pack")
    assert "my-pack" not in either.listing("list")


def test_four_plugins_each_change_the_resolver_by_installation_alone(either, tmp_path):
    def changed():
        return json.loads(either.run("python", "-c", PROBE, tmp_path / "my-tool-loader/skills").stdout)

    names = [f"my-{hook}" for hook in HOOKS]
    for name, hook in zip(names, HOOKS, strict=True):
        either.run("skillhost", "new", "plugin", name, "--hook", hook, cwd=tmp_path)
    either.install(*(tmp_path / name for name in names))
    assert changed() == dict.fromkeys(HOOKS, True)
    either.run("pytest", "-c", tmp_path / names[0] / "pyproject.toml", *(tmp_path / name / "tests" for name in names))

    either.uninstall(*names)
    assert changed() == dict.fromkeys(HOOKS, False)


def test_a_broken_plugin_is_named_and_survived(either, tmp_path):
    either.run("skillhost", "new", "plugin", "my-wreck", "--hook", "source", cwd=tmp_path)
    write_files(tmp_path, {"my-wreck/my_wreck/__init__.py": "import a_missing_dependency"})
    either.install(tmp_path / "my-wreck")
    wreck, skills = either.listing("plugins")["my-wreck"], either.listing("list")
    either.uninstall("my-wreck")
    assert (wreck["distribution"], wreck["version"], wreck["status"]) == ("my-wreck", "0.1.0", "failed")
    assert "a_missing_dependency" in wreck["failure"]
    assert "writing-skills" in skills


def test_scaffolds_pass_their_own_tests_before_they_are_installed(from_wheels, tmp_path):
    scaffolds = {
        "one": ["skill"],
        "two": ["pack"],
        "three": ["pack", "--from", "one"],
        "four_4": ["plugin", "--hook", "pin-policy"],
    }
    for name, kind in scaffolds.items():
        from_wheels.run("skillhost", "new", *kind, name, cwd=tmp_path)
        from_wheels.run("pytest", cwd=tmp_path / name)
