"""Packs and libraries as hatchling and setuptools really build them."""

import json

import pytest

from support.docs import blocks
from support.skills import skill_text, write_files

NEVER = "raise SystemExit('imported')"
BACKENDS = {"hatchling": "hatchling.build", "setuptools": "setuptools.build_meta"}
DATA = '[tool.setuptools.package-data]\n"*" = ["skills/**/*", ".agents/skills/**/*"]\n'

# By distribution: the back end, the package, its folder in the project, and the build settings.
LAYOUTS = {
    "hatch-flat": ("hatchling", "hatch_flat", "hatch_flat", ""),
    "hatch-exact": ("hatchling", "hatch_exact", "src/hatch_exact", "[tool.hatch.build]\ndev-mode-exact = true"),
    "hatch-space": ("hatchling", "corp.one", "src/corp/one", '[tool.hatch.build]\npackages = ["src/corp"]'),
    "setup-flat": ("setuptools", "setup_flat", "setup_flat", DATA),
    "setup-src": ("setuptools", "setup_src", "src/setup_src", DATA),
    "setup-space": ("setuptools", "corp.two", "corp/two", DATA + '[tool.setuptools]\npackages = ["corp.two"]'),
    "setup-moved": (
        "setuptools",
        "setup_moved",
        "lib",
        DATA + '[tool.setuptools]\npackages = ["setup_moved"]\npackage-dir = {setup_moved = "lib"}',
    ),
}

WATCH = """
import json, subprocess, sys
from skillhost import Resolver

resolver = Resolver()
for command in json.loads(sys.argv[1]):
    subprocess.run([sys.executable, "-m", "pip", *command], check=True, capture_output=True)
    changes = resolver.refresh()
    sources = [skill.source for skill in resolver.skills() if skill.name == "kit-a"]
    print(json.dumps([changes.added, changes.changed, changes.removed, sources]))
"""


def project(root, name, backend, package, folder, settings, version="1.0"):
    entry_point = f'[project.entry-points."skillhost.skills"]\n{name} = "{package}"\n'
    files = {
        "pyproject.toml": f'[build-system]\nrequires = ["{backend}"]\nbuild-backend = "{BACKENDS[backend]}"\n'
        f'[project]\nname = "{name}"\nversion = "{version}"\n{entry_point}{settings}\n',
        f"{folder}/__init__.py": NEVER,
        f"{folder}/skills/{name}-a/SKILL.md": skill_text(f"{name}-a", body=f"Version {version}: [more](more.txt)"),
        f"{folder}/skills/{name}-a/more.txt": "More.",
        f"{folder}/.agents/skills/{name}-b/SKILL.md": skill_text(f"{name}-b"),
    }
    return write_files(root / name, files)


def found(environment, *options):
    rows = environment.listing("list", *options)
    return {name: row for name, row in rows.items() if name.endswith(("-a", "-b"))}


@pytest.mark.parametrize("editable", [False, True], ids=["wheel", "editable"])
def test_every_layout_is_found_in_place(from_wheels, tmp_path, editable):
    projects = [project(tmp_path, name, *layout) for name, layout in LAYOUTS.items()]
    from_wheels.install(*(f"--editable={folder}" if editable else folder for folder in projects))
    packs, libraries = found(from_wheels), found(from_wheels, "--scope", "none", "-s", "pkg:*")
    from_wheels.uninstall(*LAYOUTS)

    assert {name: row["source"] for name, row in packs.items()} == {
        f"{name}-{skill}": f"{name} 1.0" for name in LAYOUTS for skill in "ab"
    }
    assert all(row["path"].startswith(str(tmp_path)) == editable for row in packs.values())
    assert set(libraries) == {f"{name}-b" for name in LAYOUTS}
    assert found(from_wheels) == {}


def test_a_running_resolver_follows_pip(from_wheels, tmp_path):
    first, second = (project(tmp_path / v, "kit", "hatchling", "kit", "kit", "", version=v) for v in ("1.0", "2.0"))
    checkout = project(tmp_path, "kit", "setuptools", "kit", "kit", DATA, version="3.0")
    commands = [
        ["install", "--no-index", str(from_wheels.build(first))],
        ["install", "--no-index", "--upgrade", str(from_wheels.build(second))],
        ["install", "--no-index", "--no-build-isolation", "--editable", str(checkout)],
        ["uninstall", "--yes", "kit"],
    ]
    lines = from_wheels.run("python", "-c", WATCH, json.dumps(commands)).stdout.splitlines()
    installed, upgraded, editable, uninstalled = map(json.loads, lines)
    assert installed == [["kit-a", "kit-b"], [], [], ["kit 1.0"]]
    assert ("kit-a" in upgraded[1], upgraded[3]) == (True, ["kit 2.0"])
    assert ("kit-a" in editable[1], editable[3]) == (True, ["kit 3.0"])
    assert uninstalled == [[], [], ["kit-a", "kit-b"], []]


@pytest.mark.parametrize(
    ("settings", "code"), [("", "no-skills"), (DATA.replace("**/*", "*/SKILL.md"), "missing-file")], ids=["all", "one"]
)
def test_checking_a_wheel_catches_what_setuptools_dropped(from_wheels, tmp_path, settings, code):
    wheel = from_wheels.build(project(tmp_path, "acme", "setuptools", "acme", "acme", settings))
    assert code in from_wheels.run("skillhost", "check", wheel, expect=1).stdout


@pytest.mark.parametrize("backend", BACKENDS)
def test_the_manuals_build_settings_ship_every_file(from_wheels, tmp_path, backend):
    [settings] = [block for block in blocks("docs/packs.md", "toml") if f"[tool.{backend[:5]}" in block]
    folder = project(tmp_path, "acme", backend, "acme", "src/acme", settings)
    wheel = from_wheels.build(write_files(folder, {".gitignore": "*.txt"}))
    assert "2 skills" in from_wheels.run("skillhost", "check", "--strict", wheel).stderr


def test_real_libraries_are_offered_only_when_named(from_wheels):
    libraries = {"fastapi", "sqlmodel", "typer"}
    from_wheels.install("--no-deps", *libraries)  # so that importing one would fail
    assert not libraries & set(from_wheels.listing("list"))
    assert libraries <= set(from_wheels.listing("list", "-s", "pkg:*"))
    [skill] = from_wheels.listing("list", "--scope", "none", "-s", "pkg:fastapi").values()
    assert (skill["name"], skill["source"].split()[0]) == ("fastapi", "fastapi")
