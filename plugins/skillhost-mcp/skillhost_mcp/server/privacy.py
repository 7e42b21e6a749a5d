"""What never leaves the server: its paths, its tool configuration, and code that the user has not trusted."""

import os
import posixpath
import re
import sys
import tempfile
from collections.abc import Collection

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
        self._folder = skill.entry.folder
        self._config = self._real_config_files()
        self._trusted: dict[bool, bool] = {}
        """What `is_trusted` has answered, by its argument `shared`."""

    def refusal(self, path: str) -> str | None:
        """Why a listed file stays here, or None if it may go out."""
        real = self._real(path)
        outside = self._path_if_outside(real)
        names = [path, posixpath.basename(outside)] if outside else [path]
        # The servers run here, and their config often holds keys and paths.
        if real in self._config or any(name.lower() == TOOLS_FILE for name in names):
            return "That file stays on the server."
        is_code = _is_code(path) or (outside and _is_code(outside))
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

    def _real(self, path: str) -> str | None:
        """The absolute path with links resolved, so that a link cannot serve a private file under another name."""
        return os.path.realpath(os.path.join(self._folder, path)) if self._folder else None

    def _real_config_files(self) -> set[str | None]:
        folder = self._folder
        paths = (TOOLS_FILE, *self._skill.mcp_config_files())
        return {self._real(path) for path in paths if folder and os.path.exists(os.path.join(folder, path))}

    def _path_if_outside(self, real: str | None) -> str | None:
        """The path from the skill's folder to a file that lies outside it."""
        if not (real and self._folder) or real.startswith(self._folder + os.sep):
            return None
        return os.path.relpath(real, self._folder).replace(os.sep, "/")


def _is_code(path: str) -> bool:
    """By its suffix or its folder: the top one of the skill's own, or any on the way to a shared file."""
    *folders, name = posixpath.normpath(path).lower().split("/")
    if not path.startswith("../"):
        folders = folders[:1]
    return posixpath.splitext(name)[1] in _CODE_SUFFIXES or any(folder in _CODE_FOLDERS for folder in folders)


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
