"""Problems as data, and the catalog of our own codes."""

from typing import Literal, NamedTuple

import attrs

from skillhost.text import one_line

Severity = Literal["error", "warning", "info"]


@attrs.frozen(kw_only=True)
class Diagnostic:
    """Something wrong or worth knowing. An error about a skill keeps that skill out."""

    code: str
    message: str
    severity: Severity = attrs.field(default="error", validator=attrs.validators.in_(("error", "warning", "info")))
    remedy: str = ""
    path: str | None = None
    line: int | None = None
    skill: str | None = None
    """The skill's name, or its folder's when it has none."""
    provider: str | None = None
    """The plugin that reported or caused it."""
    exception: BaseException | None = attrs.field(default=None, eq=False, repr=False)
    """What was raised, when code failed."""

    def __str__(self) -> str:
        place = ":".join(str(part) for part in (self.path, self.line) if part)
        return one_line(f"{place}{': ' if place else ''}{self.code} {self.message} {self.remedy}")


class Code(NamedTuple):
    severity: Severity
    remedy: str
    strict: bool = False
    """Whether strict mode refuses it."""


CODES: dict[str, Code] = {
    # Reading a skill
    "unreadable": Code("error", "Make it a regular, readable file inside the skill's folder.", True),
    "not-utf8": Code("error", "Save the file as UTF-8.", True),
    "too-large": Code("error", "Make it smaller, or move material into separate files or skills.", True),
    "no-frontmatter": Code("error", "Begin the file with a --- line, name and description, and another ---.", True),
    "unclosed-frontmatter": Code("error", "End the frontmatter with a line holding only ---.", True),
    "no-description": Code("error", "Add a description that says what the skill does and when to use it.", True),
    "bad-manifest": Code("error", "Give skill.json a JSON object with name and main.", True),
    "yaml-recovered": Code("warning", "Quote the value, or run skillhost check --fix.", True),
    "stray-text": Code("warning", "Move it below the closing ---, or indent it under a key.", True),
    "duplicate-key": Code("warning", "Keep one of them.", True),
    "hash-in-description": Code("warning", "Quote the description, or run skillhost check --fix."),
    "not-boolean": Code("warning", "Write true or false."),
    "no-name": Code("warning", "Add a name equal to the folder's.", True),
    "unsafe-name": Code("warning", "Use lowercase letters, digits and hyphens.", True),
    # The specification
    "name-format": Code("warning", "Use up to 64 lowercase letters, digits and single inner hyphens.", True),
    "name-mismatch": Code("warning", "Rename the skill or its folder.", True),
    "description-length": Code("warning", "Shorten it, and move the detail into the body.", True),
    "field-format": Code("warning", "Write the field as the specification describes it.", True),
    "unknown-key": Code("warning", "Move it under metadata.", True),
    "yaml-style": Code("warning", "Write it in plain block style, one key or list item to a line.", True),
    "file-name-case": Code("warning", "Rename the file to SKILL.md; other hosts miss it on Linux."),
    # Discovery
    "shadowed": Code("warning", "Rename or remove one of the two if both are wanted."),
    "dangling-link": Code("warning", "Mend or remove the link."),
    "link-not-followed": Code("warning", "Point the link at a skill, or at a folder of skills."),
    "depth-limit": Code("warning", "Move the skills up, or name the deeper folder as a source."),
    "misplaced-skill": Code("warning", "Move it into a folder of its own."),
    "nested-skill": Code("info", "Move it beside its parent, or name its folder as a source."),
    "marketplace": Code("info", "Name the plugin or the folder as a source to load it."),
    "source-failed": Code("error", "Check the source, then refresh.", True),
    "source-not-opened": Code("warning", "Name it with -s, in Resolver(...) or in your user config."),
    # skillhost check
    "no-skills": Code("error", "Check the path. For a wheel, have the build include the skills' files as data."),
    "missing-file": Code("error", "Have the build include the file as data, or mend the link."),
    "fix-failed": Code("error", "Make the file and its folder writable."),
    "bad-wheel": Code("error", "Build the wheel again."),
    # Code
    "code-withheld": Code("warning", "Review it with skillhost trust NAME, or pass trust=."),
    "tool-failed": Code("warning", "Mend the file; skillhost check --import-tools shows the result."),
    "bad-trust-store": Code("warning", "Mend or delete the file, then trust the skills again."),
    # Plugins and config
    "plugin-failed": Code("error", "Upgrade or uninstall the plugin, or list it in plugins.blocked.", True),
    "plugin-clash": Code("error", "Uninstall one of the two, or list it in plugins.blocked.", True),
    "bad-distribution": Code("warning", "Reinstall the distribution.", True),
    "validator-crashed": Code("error", "Report it to the plugin's authors, or list it in plugins.blocked.", True),
    "unknown-setting": Code("warning", "Correct or remove the key."),
    "setting-ignored": Code("warning", "Move it to your user config or the host's."),
}


def report(
    code: str,
    message: str,
    *,
    path: str | None = None,
    line: int | None = None,
    skill: str | None = None,
    provider: str | None = None,
) -> Diagnostic:
    """A diagnostic for one of our own codes."""
    severity, remedy, _ = CODES[code]
    return Diagnostic(
        code=code,
        message=message,
        severity=severity,
        remedy=remedy,
        path=path,
        line=line,
        skill=skill,
        provider=provider,
    )


def fails_strict(diagnostic: Diagnostic) -> bool:
    return diagnostic.severity == "error" or (diagnostic.code in CODES and CODES[diagnostic.code].strict)


def describe(error: BaseException) -> str:
    """An exception's type and message, with no traceback."""
    return f"{type(error).__name__}: {error}" if str(error) else type(error).__name__
