"""What never leaves the server: its paths, its tool configuration, and code that the user has not trusted."""

import os
import re
import sys
import tempfile
from collections.abc import Collection
from pathlib import Path, PurePosixPath

from skillhost import Resolver, Result, Skill
from skillhost_mcp.declarations import TOOLS_FILE

# More than skillhost would run itself, since a client may run anything that it is given.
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


class Privacy:
    """Decides which of one skill's files, its own and shared ones, stay on the server."""

    def __init__(self, skill: Skill, resolver: Resolver) -> None:
        self._skill = skill
        self._resolver = resolver
        self._config = {self._real(path) for path in (TOOLS_FILE, *skill.mcp_config_files())} - {None}
        self._trusted: dict[bool, bool] = {}
        """What `is_trusted` has answered, by its argument `shared`."""

    def refusal(self, path: str) -> str | None:
        """Why a listed file stays here, or None if it may go out."""
        real = self._real(path)
        outside = real if real and self._skill.path and not real.is_relative_to(self._skill.path) else None
        # The servers run here, and their config often holds keys and paths.
        if path.lower() == TOOLS_FILE or real in self._config or (outside and outside.name.lower() == TOOLS_FILE):
            return "That file stays on the server."
        is_code = _is_code(path) or (outside and _is_code(Path(os.path.relpath(outside, self._skill.path)).as_posix()))
        if is_code and not self._is_trusted(shared=outside is not None):
            return "That file is code, which is withheld until the server's user trusts the skill."
        return None

    def keeps_any_back(self) -> bool:
        """Whether anything in the skill's folder or among its shared files stays here, a hidden file included."""
        listed = {self._skill.entry.manifest, *self._skill.files()}
        if not listed.issuperset(self._skill.contents(shared=False)):
            return True
        return any(map(self.refusal, [*listed, *self._resolver.shared_files(self._skill)]))

    def trust_is_unchanged(self) -> bool:
        answers = self._trusted.items()
        return all(self._resolver.is_trusted(self._skill, shared=shared) == trusted for shared, trusted in answers)

    def _is_trusted(self, *, shared: bool) -> bool:
        if shared not in self._trusted:
            self._trusted[shared] = self._resolver.is_trusted(self._skill, shared=shared)
        return self._trusted[shared]

    def _real(self, path: str) -> Path | None:
        """The path with links resolved, so that a link cannot serve a private file under another name."""
        return Path(os.path.realpath(self._skill.path / path)) if self._skill.path else None


def _is_code(path: str) -> bool:
    file = PurePosixPath(path.lower())
    folders = file.parts[:-1] if path.startswith("../") else file.parts[:-1][:1]
    return file.suffix in _CODE_SUFFIXES or any(folder in _CODE_FOLDERS for folder in folders)


def without_paths(text: str, skill: Skill | None = None) -> str:
    """A message with each absolute path taken out. The skill's own files keep their relative paths."""
    if skill and skill.path:
        text = text.replace(f"{skill.path}{os.sep}", "").replace(str(skill.path), ".")
        if skill.plugin_root:
            text = text.replace(str(skill.plugin_root), os.path.relpath(skill.plugin_root, skill.path))
    # The pattern ends a bare path at its first space, which these folders may well hold.
    for folder in (sys.prefix, tempfile.gettempdir(), os.path.expanduser("~")):
        text = text.replace(folder, folder.replace(" ", "_"))
    return _PATH.sub(_HIDDEN, text)


def public_instructions(result: Result, skill: Skill, labels: Collection[str]) -> str:
    """A loaded skill's text, without the paths in its origin and its tools' errors."""
    text = result.text
    for problem in sorted(result.problems, key=len, reverse=True):  # one may be the start of another
        text = text.replace(problem, without_paths(problem, skill))
    for label in sorted(labels, key=len, reverse=True):  # the skills that it requires came with it
        text = text.replace(f"comes from {label}", f"comes from {_public_label(label)}")
    return text.replace(skill.source, _public_label(skill.source)) if skill.remote else text


def public_listing(text: str, labels: Collection[str]) -> str:
    """A catalog or search result without the paths of archives and repositories that remote skills came from."""
    paths = [label for label in labels if _public_label(label) != label]
    for label in sorted(paths, key=len, reverse=True):
        text = text.replace(label, _HIDDEN)
    return without_paths(text) if paths else text  # a shortened line may end inside its label


def _public_label(label: str) -> str:
    return _HIDDEN if _PATH.search(label) else label
