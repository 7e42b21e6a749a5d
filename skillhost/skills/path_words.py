"""Finding the words in a text that may be paths, and replacing them. Only the disk can tell which really are."""

import re
from collections.abc import Iterable, Mapping

_PATH = re.compile(r"""(?:[\w~./\\%+@-]+|\$\{[^{}\s]{1,80}\}"?|\{baseDir\}|\$)+""")
_QUOTED_PATH = re.compile(r"""[`<"'(]((?:\.\.|\$\{?\w+\}?|\{baseDir\})[/\\][^`<>"'()\n#]{1,200})(?=[`>"')#])""")
"""A path in quotes or brackets that starts with `..` or a variable. Only such a path may have spaces."""
_FULL_STOP = re.compile(r"\.(?=\s)")
_PYTHON_IMPORT = re.compile(r"(?m)^[ \t]*(?:from +\.?(?P<package>[\w.]*) +)?import +\(?(?P<names>[\w., ]+)")
_JAVASCRIPT_SUFFIXES = (".js", ".mjs", ".cjs", ".ts")


def written_in(text: str) -> set[str]:
    """The words of a text that may be paths: those with a slash or an inner dot, apart from web addresses."""
    # Once the full stops are gone, few lines have a dot or a slash, and only those need to be split into words.
    lines = _FULL_STOP.sub("", text).split("\n")
    words = " ".join([line for line in lines if "." in line or "/" in line]).split()
    likely = {word for word in words if ("." in word or "/" in word) and "://" not in word}
    runs = map(_trimmed, _PATH.findall(" ".join(likely)))
    return {path for path in runs if "." in path[1:] or "/" in path} | _quoted_with_spaces(text)


def _quoted_with_spaces(text: str) -> set[str]:
    if not (".." in text or "$" in text or "{baseDir}" in text):  # far quicker than the pattern
        return set()
    return {path for path in _QUOTED_PATH.findall(text) if " " in path}


def in_file(path: str, text: str, *, with_bare_names: bool = True) -> set[str]:
    """As `written_in`, together with the files that a script's imports may stand for.

    Without `with_bare_names`, words that have no slash in any form may be left out, which is twice as fast.
    """
    if not (with_bare_names or path.endswith((".py", *_JAVASCRIPT_SUFFIXES))):
        lines = _with_a_slash(text.split("\n"))
        return set(_with_a_slash(written_in("\n".join(lines))))
    words = written_in(text)
    if path.endswith(_JAVASCRIPT_SUFFIXES):
        relative = [word for word in words if word.startswith(".")]
        return words | {word + ending for word in relative for ending in (".js", ".ts", "/index.js")}
    return words | _python_imports(text) if path.endswith(".py") else words


def _with_a_slash(texts: Iterable[str]) -> list[str]:
    """Those that have a slash or a backslash, or may have one as a percent escape."""
    return [text for text in texts if "/" in text or "\\" in text or "%" in text]


def _python_imports(code: str) -> set[str]:
    modules = set()
    for statement in _PYTHON_IMPORT.finditer(code):
        package = statement["package"] or ""
        for name in statement["names"].split(","):
            module, _, _alias = name.strip().partition(" ")
            modules |= {package, f"{package}.{module}".strip(".")}
    stems = [module.replace(".", "/") for module in modules if module]
    return {stem + ending for stem in stems for ending in (".py", "/__init__.py")}


def replaced(data: bytes, new_paths: Mapping[str, str]) -> bytes:
    """A file with each written path in `new_paths` replaced. Web addresses, and bytes that are not UTF-8, are kept."""
    if not new_paths:
        return data

    def replace(found: re.Match[str]) -> str:
        written = _trimmed(found[0])
        return found[0].replace(written, new_paths[written], 1) if written in new_paths else found[0]

    with_spaces = "".join(f"{re.escape(written)}|" for written in new_paths if " " in written)
    pattern = re.compile(rf"\w+://\S+|{with_spaces}{_PATH.pattern}")
    lines = data.decode(errors="surrogateescape").split("\n")
    for number, line in enumerate(lines):
        if ("." in line or "/" in line) and any(written in line for written in new_paths):
            lines[number] = pattern.sub(replace, line)
    return "\n".join(lines).encode(errors="surrogateescape")


def _trimmed(run: str) -> str:
    """A path without the full stop of its sentence, or the @ with which Claude Code attaches a file."""
    return run.removeprefix("@").rstrip(".\\")
