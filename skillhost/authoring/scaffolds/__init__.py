"""What `skillhost new` writes. A scaffold is planned whole, and then written into a folder that did not exist."""

import json
import shutil
import string
from pathlib import Path

import yaml

from skillhost.authoring.scaffolds.existing import existing_skills as existing_skills
from skillhost.authoring.scaffolds.names import package_of

Plan = dict[str, str | Path]
"""The files of a scaffold by relative path: for each, its text or the file to copy."""

_TEMPLATES = Path(__file__).parent / "templates"
_TOOL_STEP = "3. Call `count_words` on your draft, and shorten it if it has more than 100 words.\n"


def skill(name: str, *, tools: bool = True) -> Plan:
    """A skill with a reference file, and with `tools` also a tool and its test."""
    plan = _skill(name, tools)
    if tools:
        plan[f"tests/test_{package_of(name)}.py"] = _render("test_tools.py", name, folder="")
    return plan


def pack(name: str, skills: Plan | None = None) -> Plan:
    """A distribution that holds these skills, or else one example."""
    package = package_of(name)
    skill_name = name.replace("_", "-")
    plan = _project(name, "pack", group='"skillhost.skills"', target=package) | {
        f"{package}/__init__.py": '"""A skills pack. Its skills are found in place, and it is never imported."""\n',
        f"tests/test_{package}.py": _render("test_pack.py", name),
    }
    if skills is None:
        skills = _under(skill_name, _skill(skill_name, tools=True))
        folder = f' / "{package}/skills/{skill_name}"'
        plan[f"tests/test_{package}_tools.py"] = _render("test_tools.py", name, folder=folder)
    return plan | _under(f"{package}/skills", skills)


def plugin(name: str, kind: str) -> Plan:
    """A distribution with one working hook or command, its tests, and a skill to try it on."""
    package = package_of(name)
    template = package_of(kind)
    if kind == "command":
        project = _project(name, "plugin", group='"skillhost.commands"', target=f"{package}:command")
    else:
        project = _project(name, "plugin", group="skillhost", target=package)
    return project | {
        f"{package}/__init__.py": _render(f"{template}.py", name),
        f"tests/test_{package}.py": _render(f"test_{template}.py", name),
        **_under("skills/example", _example_for(kind)),
    }


def write(plan: Plan, folder: Path) -> None:
    """Create the folder and its files, or on a failure nothing. Raises `FileExistsError` if the name is taken."""
    folder.mkdir(parents=True)
    try:
        for path, content in plan.items():
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            if isinstance(content, Path):
                shutil.copy(content, folder / path)
            else:
                (folder / path).write_bytes(content.encode())
    except BaseException:
        shutil.rmtree(folder, ignore_errors=True)
        raise


def _skill(name: str, tools: bool) -> Plan:
    # YAML would read a name such as 404 or null as something other than text.
    name_line = yaml.safe_dump({"name": name}, allow_unicode=True).strip()
    plan: Plan = {
        "SKILL.md": _render("SKILL.md", name, name_line=name_line) + (_TOOL_STEP if tools else ""),
        "references/style.md": _render("style.md", name),
    }
    return plan | {"tools/words.py": _render("words.py", name)} if tools else plan


def _example_for(kind: str) -> Plan:
    """A skill that has something for this kind of plugin to act on."""
    example = _skill("example", tools=False)
    step = ""
    if kind == "tool-loader":
        step = "3. Call `look_up_glossary` for a term in tables/glossary.json.\n"
        example["tables/glossary.json"] = json.dumps({"SLA": "service-level agreement"}) + "\n"
    elif kind == "renderer":
        step = "3. Sign it with the name {{company}}.\n"
    elif kind in ("script-runner", "verifier"):
        step = "3. Run scripts/today.py, and put the date that it prints at the top.\n"
        example["scripts/today.py"] = "import datetime\n\nprint(datetime.date.today())\n"
    return example | {"SKILL.md": f"{example['SKILL.md']}{step}"}


def _project(name: str, kind: str, *, group: str, target: str) -> Plan:
    """The files of a distribution whose one entry point, in `group`, names `target`."""
    description = "A skillhost plugin" if kind == "plugin" else "Agent Skills"
    return {
        "pyproject.toml": _render("pyproject.toml", name, group=group, target=target, description=description),
        "README.md": _render(f"README.{kind}.md", name),
    }


def _under(folder: str, plan: Plan) -> Plan:
    return {f"{folder}/{path}": content for path, content in plan.items()}


def _render(template: str, name: str, **values: str) -> str:
    text = (_TEMPLATES / f"{template}.tmpl").read_text(encoding="utf-8")
    return string.Template(text).substitute(name=name, package=package_of(name), skill=name.replace("_", "-"), **values)
