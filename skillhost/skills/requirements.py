"""What a skill's frontmatter says that it needs, read into one record whichever vendor's keys it uses."""

import functools
import json
import re
import shlex
import shutil
import sys
from collections.abc import Container, Iterable, Iterator, Mapping
from typing import Any, Literal, NamedTuple

from skillhost._util.text import one_line, shorten
from skillhost.skills.frontmatter import keys

_VENDORS = ("openclaw", "clawdbot", "clawdis", "moltbot", "nanobot", "hermes")
"""The keys under `metadata` that hold a host's own section. The first four are OpenClaw's names over time."""

# Each path counts at the top level, under `metadata` and in each vendor's section.
_PROGRAMS = ("requires.bins", "requirements.binaries", "prerequisites.commands")
_ANY_PROGRAMS = ("requires.anyBins",)
_REQUIRED_VARIABLES = (
    *("requires.env", "requires.envVars", "requirements.env", "requirements.env_vars", "prerequisites.env_vars"),
    *("required_environment_variables", "requiredEnv", "requiredEnvVars", "requires_env", "config.requiredEnv"),
)
_OTHER_VARIABLES = (
    *("primaryEnv", "env", "envVars", "config.env", "credentials", "requires.credentials", "optional.env"),
    *("optionalEnv", "optionalEnvVars", "requires.optionalEnv", "config.optionalEnv", "requirements.env_optional"),
)
_SYSTEMS = ("os", "platforms")
_SKILLS = ("requires.skills",)
_HOST_TOOLS = ("include_tools", "adk_additional_tools", "requires_tools")
_INSTALL_STEPS = ("install",)

_SYSTEM_NAMES = {
    **dict.fromkeys(("darwin", "macos", "mac", "osx"), "macos"),
    **dict.fromkeys(("win32", "windows"), "windows"),
    **{name: name for name in ("linux", "freebsd", "openbsd")},
}
_INSTALLERS = {
    "brew": "brew install",
    "apt": "apt install",
    "dnf": "dnf install",
    "winget": "winget install",
    "node": "npm install -g",
    "npm": "npm install -g",
    "go": "go install",
    "uv": "uv tool install",
    "pip": "pip install",
    "python": "pip install",
}
_PACKAGE_KEYS = ("formula", "cask", "package", "packages", "module")
_HINT_CHARS = 300
_MOST_HINTS = 5

_PROGRAM = re.compile(r"(\w[\w.+-]{0,99})(?: ?[<>=~@].*)?", re.ASCII)
_VARIABLE = re.compile(r"[A-Za-z_]\w{0,199}", re.ASCII)
_NAME = re.compile(r"(\w[\w.:/-]{0,199})")
_EITHER_OR = re.compile(r"\b\w++(?: or \w++)+")
_JSON5_TOKEN = re.compile(
    r"""(?P<text>"(?:[^"\\]|\\.)*+"?)
    | '(?P<single_quoted>(?:[^'\\]|\\.)*+)'?
    | (?P<comment>//[^\n]*|/\*.*?(?:\*/|\Z))
    | (?P<word>[\w$.+-]+)""",
    re.VERBOSE | re.DOTALL,
)
_TRAILING_COMMA = re.compile(r'("(?:[^"\\]|\\.)*+"?)|,(?=\s*[]}])', re.DOTALL)


class Hint(NamedTuple):
    """What the author says about getting a program or a variable's value."""

    text: str
    """One line, often a command. It is the author's, so show it and never run it."""
    names: tuple[str, ...] = ()
    """The programs or the variable that it is about. Empty if the author does not say."""
    systems: tuple[str, ...] = ()
    """Where it applies. Empty for everywhere."""


class Unmet(NamedTuple):
    """One requirement that a machine does not meet."""

    kind: Literal["system", "program", "variable"]
    names: tuple[str, ...]
    """Any one of these would meet it."""
    hints: tuple[str, ...] = ()

    @property
    def message(self) -> str:
        """One sentence, which is safe in a prompt or a terminal. It leaves out the hints."""
        names = " or ".join(self.names)
        # "Asks for", since a frontmatter may list what the instructions go on to call optional.
        if self.kind == "system":
            return f"It asks for another operating system: {names}."
        if self.kind == "variable":
            return f"It asks for the environment variable {names}, which is not set."
        return f"It asks for the program {names}, which is not on PATH."


class Requirements(NamedTuple):
    """What a skill declares that it needs. Each field keeps the author's order, without repeats."""

    programs: tuple[str, ...] = ()
    """All of these must be on PATH."""
    any_programs: tuple[str, ...] = ()
    """One of these must be on PATH."""
    variables: tuple[str, ...] = ()
    """Environment variables that must be set."""
    systems: tuple[str, ...] = ()
    """It runs only on these, such as `linux`, `macos` or `windows`. Empty for any."""
    skills: tuple[str, ...] = ()
    """The names of the skills that are loaded together with it."""
    host_tools: tuple[str, ...] = ()
    """The names of the host's own tools that it uses."""
    optional_variables: tuple[str, ...] = ()
    """Environment variables that it uses if they are set."""
    variable_choices: tuple[tuple[str, ...], ...] = ()
    """Groups among `variables` of which one is enough, because `compatibility` says "A or B"."""
    install_hints: tuple[Hint, ...] = ()
    """The author's advice on installing the programs."""
    variable_hints: tuple[Hint, ...] = ()
    """The author's advice on getting a value for each variable."""
    unreadable: bool = False
    """Whether `metadata` holds requirements in text that is neither JSON nor JSON5, so that these may be incomplete."""

    def unmet(self, path: str | None, variables: Container[str], platform: str = sys.platform) -> list[Unmet]:
        """What a machine lacks, given its PATH (None for this process's) and the names of its set variables."""
        system = _SYSTEM_NAMES.get(platform) or platform.rstrip("0123456789")
        found = []
        if self.systems and system not in self.systems:
            found.append(Unmet("system", self.systems))
        choices: list[tuple[str, ...]] = [(program,) for program in self.programs]
        if self.any_programs:
            choices.append(self.any_programs)
        for names in choices:
            if not any(shutil.which(name, path=path) for name in names):
                found.append(Unmet("program", names, _hints_for(names, self.install_hints, system)))
        group_of = {name: group for group in self.variable_choices for name in group}
        for names in dict.fromkeys(group_of.get(name, (name,)) for name in self.variables):
            if not any(name in variables for name in names):
                found.append(Unmet("variable", names, _hints_for(names, self.variable_hints, system)))
        return found


class _Variable(NamedTuple):
    """One mention of an environment variable."""

    name: str
    required: bool | None
    """None if the mention does not say, so that the key which lists it decides."""
    help: str


def read_requirements(frontmatter: Mapping[str, Any]) -> Requirements:
    """A skill's requirements. It never raises: a value of an unknown shape, or prose for a name, is ignored."""
    top_level = _index(frontmatter)
    metadata = top_level.get(("metadata",))
    under_metadata = _index(_as_mapping(metadata))
    of_vendors = [under_metadata[vendor,] for vendor in _VENDORS if (vendor,) in under_metadata]
    sections = [top_level, under_metadata, *(_index(_as_mapping(section)) for section in of_vendors)]
    unreadable = any(map(_is_unreadable, [metadata, *of_vendors]))
    if all(_ALL_PATHS.isdisjoint(section) for section in sections):  # as in most skills
        return Requirements(unreadable=unreadable)

    def values(paths: Iterable[str]) -> list[Any]:
        return [value for section in sections for path in paths if (value := section.get(_normal_path(path)))]

    listed_as_required = list(_variables(values(_REQUIRED_VARIABLES)))
    mentioned = [*listed_as_required, *_variables(values(_OTHER_VARIABLES))]
    optional = {variable.name for variable in mentioned if variable.required is False}
    required = dict.fromkeys(variable.name for variable in listed_as_required if variable.name not in optional)
    required |= dict.fromkeys(variable.name for variable in mentioned if variable.required)

    # At the top level, a list under `requires` names skills. Elsewhere it is prose.
    bare_list = top_level.get(("requires",))
    skills = [*values(_SKILLS), bare_list] if isinstance(bare_list, list) else values(_SKILLS)

    return Requirements(
        programs=_names(values(_PROGRAMS), _PROGRAM),
        any_programs=_names(values(_ANY_PROGRAMS)[:1], _PROGRAM),
        variables=tuple(required),
        systems=_systems(values(_SYSTEMS)),
        skills=_names(skills, _NAME),
        host_tools=_names(values(_HOST_TOOLS), _NAME),
        optional_variables=_unique(variable.name for variable in mentioned if variable.name not in required),
        variable_choices=tuple(_choices(frontmatter.get("compatibility"), required)),
        install_hints=tuple(_install_hints(values(_INSTALL_STEPS))),
        variable_hints=tuple(Hint(variable.help, (variable.name,)) for variable in mentioned if variable.help),
        unreadable=unreadable,
    )


def _index(section: Mapping[str, Any] | None) -> dict[tuple[str, ...], Any]:
    """A section's values, two levels deep, by the `_normal_path` of each. Of two forms of a key, the first counts."""
    index: dict[tuple[str, ...], Any] = {}
    for key, value in (section or {}).items():
        outer = keys.letters(key)
        if (outer,) not in index:
            index[outer,] = value
            for inner, item in value.items() if isinstance(value, Mapping) else ():
                index.setdefault((outer, keys.letters(inner)), item)
    return index


@functools.cache
def _normal_path(path: str) -> tuple[str, ...]:
    """A dotted path in the form in which its keys count in any letter case and with any separator."""
    return tuple(map(keys.letters, path.split(".")))


_ALL_PATHS = frozenset(
    _normal_path(path)
    for path in (
        *("requires", *_PROGRAMS, *_ANY_PROGRAMS, *_REQUIRED_VARIABLES, *_OTHER_VARIABLES),
        *(*_SYSTEMS, *_SKILLS, *_HOST_TOOLS, *_INSTALL_STEPS),
    )
)


def _as_mapping(value: Any) -> Mapping[str, Any] | None:
    """The specification allows only text under `metadata`, so authors also put a section's JSON or JSON5 in quotes."""
    if isinstance(value, str) and value.lstrip().startswith("{"):
        as_json = _TRAILING_COMMA.sub(r"\1", _JSON5_TOKEN.sub(_json_token, value.lstrip()))
        try:
            value, _ = json.JSONDecoder(strict=False).raw_decode(as_json)
        except (ValueError, RecursionError):
            return None
    return value if isinstance(value, Mapping) else None


def _json_token(token: re.Match[str]) -> str:
    """Bare words become text, as every scalar of a frontmatter is."""
    if token["text"]:
        return token["text"]
    if token["comment"]:
        return " "
    return json.dumps(token["word"] or token["single_quoted"].replace("\\'", "'"))


def _is_unreadable(value: Any) -> bool:
    return isinstance(value, str) and value.lstrip().startswith("{") and "requires" in value and not _as_mapping(value)


def _unique(names: Iterable[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(names))


def _items(value: Any) -> list[Any]:
    """A list's items, or the words of a text."""
    if isinstance(value, str):
        return re.findall(r"""[^\s,"'\[\]]+""", value)
    return list(value) if isinstance(value, list | tuple) else []


def _names(values: Iterable[Any], pattern: re.Pattern[str]) -> tuple[str, ...]:
    names = []
    for value in values:
        for item in _items(value):
            name = (item.get("name") or item.get("skill")) if isinstance(item, Mapping) else item
            if isinstance(name, str) and (match := pattern.fullmatch(name.strip())):
                names.append(match[1])
    return _unique(names)


def _systems(values: Iterable[Any]) -> tuple[str, ...]:
    """The first list of operating systems. One with any other word, such as `all` or `ios`, is ignored."""
    for value in values:
        names = [str(item).lower() for item in _items(value)]
        if names and all(name in _SYSTEM_NAMES for name in names):
            return _unique(_SYSTEM_NAMES[name] for name in names)
    return ()


def _variables(values: Iterable[Any]) -> Iterator[_Variable]:
    """The variables in lists of names, lists of mappings with a `name`, and mappings by name."""
    for value in values:
        if isinstance(value, str) and not value.isupper():
            continue  # prose, such as "none needed"
        if isinstance(value, Mapping):
            described = list(value.items())
        else:
            described = [
                (item.get("name"), item) if isinstance(item, Mapping) else (item, {}) for item in _items(value)
            ]
        for name, details in described:
            if isinstance(name, str) and _VARIABLE.fullmatch(name):
                yield _variable(name, details if isinstance(details, Mapping) else {"description": details})


def _variable(name: str, details: Mapping[str, Any]) -> _Variable:
    description = _line(details.get("description") or details.get("prompt"))
    required = keys.as_boolean(details.get("required"))
    if details.get("default") or keys.as_boolean(details.get("optional")) or description.lower().startswith("optional"):
        required = False
    return _Variable(name, required, _line(details.get("help")) or description)


def _choices(compatibility: Any, required: Container[str]) -> Iterator[tuple[str, ...]]:
    """OpenClaw has no key for "one of these variables", so authors list them all and explain in prose."""
    if required and isinstance(compatibility, str):
        for phrase in _EITHER_OR.findall(one_line(compatibility).replace("`", "")):
            names = tuple(phrase.split(" or "))
            if all(name in required for name in names):
                yield names


def _install_hints(values: Iterable[Any]) -> Iterator[Hint]:
    for value in values:
        for step in value if isinstance(value, list) else [value]:
            details = step if isinstance(step, Mapping) else {"command": step}
            if text := _line(_install_text(details)):
                yield Hint(text, _names([details.get("bins")], _PROGRAM), _systems([details.get("os")]))


def _install_text(step: Mapping[str, Any]) -> Any:
    """The command that OpenClaw would run for the step, or else what its author wrote."""
    installer = _INSTALLERS.get(str(step.get("kind") or step.get("type")))
    packages = [package for key in _PACKAGE_KEYS for package in _items(step.get(key))]
    if installer and packages:
        return f"{installer} {shlex.join(map(str, packages))}"
    return step.get("command") or ": ".join(filter(None, [_line(step.get("label")), _line(step.get("url"))]))


def _line(value: Any) -> str:
    return shorten(one_line(value), _HINT_CHARS) if isinstance(value, str) else ""


def _hints_for(names: tuple[str, ...], hints: Iterable[Hint], system: str) -> tuple[str, ...]:
    """The hints that are about one of `names`, or else those that do not say what they are about."""
    here = [hint for hint in hints if not hint.systems or system in hint.systems]
    specific = [hint for hint in here if any(name in hint.names for name in names)]
    return _unique(hint.text for hint in specific or [hint for hint in here if not hint.names])[:_MOST_HINTS]
