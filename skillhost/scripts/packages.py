"""Which Python packages a run needs, from what its skill and its host declare. None is guessed from an import."""

import os
import re
import site
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from skillhost._util.text import quoted
from skillhost.errors import ToolError

_INLINE_METADATA = re.compile(r"(?m)^# /// script[ \t]*\n(?:#(?: .*)?\n)*?# ///")
_OPTION_WITH_FILE = re.compile(r"(?:-r|-c|--requirement|--constraint)[ =]*(\S+)")


class Packages(NamedTuple):
    """What to install for a run."""

    requirements: tuple[str, ...] = ()
    """The requirements from the host's `packages=` and from a pyproject.toml."""
    files: tuple[Path, ...] = ()
    """The paths of requirements.txt files."""
    script: Path | None = None
    """A script with inline metadata, which then replaces whatever else the skill declares."""
    may_build: bool = True
    """Whether packages may be built from source. If not, only wheels are installed."""

    def __bool__(self) -> bool:
        return bool(self.requirements or self.files or self.script)

    @property
    def fingerprint(self) -> str:
        """A hash that is equal for two sets that install the same packages, wherever their skills are."""
        import hashlib

        lines = [line for file in self.files for line in _lines(file)]
        if self.script:
            lock = self.script.with_name(f"{self.script.name}.lock")
            lines += [_inline_metadata(self.script), _text(lock) if lock.is_file() else ""]
        if any(re.search(r"(?:^|[ =])\.{1,2}(?:/|\[|$)|^[\w-]+/|\bpath *=", line) for line in lines):
            lines.append(repr([self.files, self.script]))  # it names a path within the skill
        described = [sys.executable, sys.version, self.requirements, lines, self.may_build]
        return hashlib.sha256(ascii(described).encode()).hexdigest()

    def are_in_the_hosts_python(self) -> bool:
        """Whether the host's Python has them all already, so that no environment is needed."""
        lines = [*self.requirements, *(line for file in self.files for line in _lines(file))]
        return not self.script and all(map(_is_installed, lines))


def packages_for(skill_folder: Path, script: Path | None, host_packages: Sequence[str], *, trusted: bool) -> Packages:
    """The packages for running a script, or a command if `script` is None.

    What an untrusted skill declares is ignored, since a requirement can fetch from any address and run build code.
    """
    if not trusted:
        return Packages(tuple(host_packages), may_build=False)
    if script and _inline_metadata(script):
        return Packages(tuple(host_packages), script=script)
    if script and script.is_relative_to(skill_folder):
        folders = [folder for folder in script.parents if folder.is_relative_to(skill_folder)]
    else:
        folders = [skill_folder / "scripts", skill_folder]
    files = [file for folder in folders if (file := folder / "requirements.txt").is_file() and any(_lines(file))]
    declared = [line for folder in folders for line in _project_dependencies(folder / "pyproject.toml")]
    return Packages((*host_packages, *declared), tuple(files))


def hosts_site_folders() -> list[str]:
    users = [site.getusersitepackages()] if site.ENABLE_USER_SITE else []
    return [folder for folder in [*users, *site.getsitepackages()] if os.path.isdir(folder)]


def _text(file: Path) -> str:
    data = file.read_bytes()
    encoding = "utf-16" if data.startswith((b"\xff\xfe", b"\xfe\xff")) else "utf-8-sig"  # PowerShell's `pip freeze >`
    return data.decode(encoding, errors="replace").replace("\r\n", "\n")


def _inline_metadata(script: Path) -> str:
    found = _INLINE_METADATA.search(_text(script)) if script.suffix in (".py", "") else None
    return found[0] if found else ""


def _lines(file: Path, within: tuple[Path, ...] = ()) -> Iterator[str]:
    """A requirements file without comments, and with the lines of the files that it includes."""
    for raw in _text(file).splitlines():
        if line := re.sub(r"(^|\s)#.*", "", raw).strip():
            yield line
        if option := _OPTION_WITH_FILE.fullmatch(line):
            included = (file.parent / option[1]).resolve()
            if included.is_file() and included not in within:
                yield from _lines(included, (*within, included))


def _project_dependencies(file: Path) -> list[str]:
    if not file.is_file():
        return []
    import tomllib

    try:
        return [str(line) for line in tomllib.loads(_text(file)).get("project", {}).get("dependencies", ())]
    except (ValueError, AttributeError, TypeError) as error:
        raise ToolError(f"The skill's {quoted(file.name)} cannot be read: {error}.") from None


def _is_installed(line: str) -> bool:
    """Whether the host's Python meets a requirement. It is False where only an installer could tell."""
    import importlib.metadata

    from packaging.requirements import InvalidRequirement, Requirement

    try:
        wanted = Requirement(line)
    except InvalidRequirement:
        return False
    if wanted.marker and not wanted.marker.evaluate():
        return True
    found = next(iter(importlib.metadata.distributions(name=wanted.name, path=hosts_site_folders())), None)
    if found is None or wanted.extras or wanted.url:
        return False
    return wanted.specifier.contains(found.version, prereleases=True)
