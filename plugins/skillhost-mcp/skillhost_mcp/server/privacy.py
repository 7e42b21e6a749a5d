"""What never leaves the server: its paths, its tool configuration, and code that the user has not trusted."""

import os
import re
import sys
import tempfile
from collections.abc import Collection
from pathlib import PurePosixPath

from skillhost import Result, Skill
from skillhost_mcp.tools_file import TOOLS_FILE

# Wider than what skillhost would run itself, since a client may run anything that it is given.
_CODE_FOLDERS = ("scripts", "tools", "bin", "hooks")
_CODE_SUFFIXES = {
    *(".py", ".pyw", ".pyc", ".pyd", ".pyz", ".js", ".mjs", ".cjs", ".ts", ".mts", ".cts", ".rb", ".pl", ".php"),
    *(".sh", ".bash", ".zsh", ".fish", ".ps1", ".bat", ".cmd", ".vbs", ".lua", ".r"),
    *(".exe", ".dll", ".so", ".dylib", ".jar", ".wasm", ".whl"),
}

_ROOT = r"(?:file://|~?/(?=[^\s/]+/)|[A-Za-z]:[\\/]|\\\\)"
_PATH = re.compile(
    rf"""(?<=['"]){_ROOT}[^'"\n]{{0,4096}}(?=['"])"""  # in quotes, where it may hold spaces
    rf"""|(?<![\w./\\\]}}-]){_ROOT}[^\s'"()<>,;]*"""
)
_HIDDEN = "[path]"


def is_private(path: str) -> bool:
    """Its servers run here, and the file often holds keys and paths."""
    return path.lower() == TOOLS_FILE


def is_code(path: str) -> bool:
    file = PurePosixPath(path.lower())
    return file.suffix in _CODE_SUFFIXES or (len(file.parts) > 1 and file.parts[0] in _CODE_FOLDERS)


def without_paths(text: str, skill: Skill | None = None) -> str:
    """A message with each absolute path taken out. The skill's own files keep their relative paths."""
    if skill and skill.path:
        text = text.replace(f"{skill.path}{os.sep}", "").replace(str(skill.path), ".")
    # The pattern ends a bare path at its first space, which these folders may well hold.
    for folder in (sys.prefix, tempfile.gettempdir(), os.path.expanduser("~")):
        text = text.replace(folder, folder.replace(" ", "_"))
    return _PATH.sub(_HIDDEN, text)


def public_instructions(result: Result, skill: Skill) -> str:
    """The author's words stay as they are; the origin and the causes of failed tools lose their paths."""
    text = result.text
    for problem in sorted(result.problems, key=len, reverse=True):  # one may be the start of another
        text = text.replace(problem, without_paths(problem, skill))
    return text.replace(skill.source, _public_label(skill.source)) if skill.remote else text


def public_listing(text: str, labels: Collection[str]) -> str:
    """A catalog shows each remote skill's origin, which is a path for an archive or a repository on this machine."""
    paths = [label for label in labels if _public_label(label) != label]
    for label in sorted(paths, key=len, reverse=True):
        text = text.replace(label, _HIDDEN)
    return without_paths(text) if paths else text  # a shortened line may end inside its label


def _public_label(label: str) -> str:
    return _HIDDEN if _PATH.search(label) else label
