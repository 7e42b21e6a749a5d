"""Which names make a scaffold that works on every system."""

import keyword
import re
import sys
import unicodedata

from skillhost._util.text import quoted
from skillhost.builtin import PLUGINS
from skillhost.builtin.spec import is_valid_name

_WINDOWS_DEVICE = re.compile(r"con|prn|aux|nul|(com|lpt)\d")
# Installing a package of such a name would break skillhost, or the tools that build and test the scaffold.
_NEEDED = {
    *("skillhost", "skillhost_runtime", "attr", "attrs", "click", "docstring_parser", "filelock", "importlib_metadata"),
    *("markdown_it", "platformdirs", "pluggy", "pydantic", "pyromark", "pyyaml", "rich", "structlog", "tomlkit"),
    *("hatchling", "packaging", "pip", "pytest", "setuptools", "test", "tests", "yaml"),
}


def package_of(name: str) -> str:
    """The import name for a distribution of this name."""
    return name.replace("-", "_")


def objection_to(name: str, kind: str) -> str | None:
    """Why a skill, a pack or a plugin cannot have this name, or None if it can."""
    if kind == "skill":
        rule = "lowercase letters, digits and single hyphens between them"
        plain = unicodedata.is_normalized("NFKC", name) and is_valid_name(name)
    else:
        rule = "a to z, digits and single hyphens between them, beginning with a letter"
        plain = bool(re.fullmatch(r"[a-z][a-z0-9]*([-_][a-z0-9]+)*", name))
    if not plain or len(name) > 64:
        near = "-".join(re.findall(r"[a-z0-9]+", name.lower()))
        hint = f" Try {quoted(near)}." if near and near != name and not objection_to(near, kind) else ""
        return f"{quoted(name)} is not a name for a {kind}. Use up to 64 of: {rule}.{hint}"
    if _WINDOWS_DEVICE.fullmatch(name):
        return f"{quoted(name)} cannot be a folder's name on Windows."
    if kind != "skill" and (owner := _owner(name)):
        return f"{quoted(name)} is taken by {owner}. Try {quoted(f'{name}-{kind}')}."
    return None


def _owner(name: str) -> str | None:
    package = package_of(name)
    if keyword.iskeyword(package) or package in sys.stdlib_module_names:
        return "Python"
    if package in _NEEDED or name in (*PLUGINS, "blocked", "required"):
        return "skillhost or a package that it needs"
    return None
