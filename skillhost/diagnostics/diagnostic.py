"""The `Diagnostic` record, and helpers that make one."""

import attrs

from skillhost._util.field_checks import is_one_of
from skillhost._util.text import as_sentence, one_line
from skillhost.diagnostics.codes import CODES, Severity


@attrs.frozen(kw_only=True)
class Diagnostic:
    """A problem or a note about a skill, a plugin or the config. An error about a skill keeps that skill out."""

    code: str
    """A short, stable name for the kind of problem, such as `no-description`."""
    message: str
    """What is wrong, in a sentence."""
    severity: Severity = attrs.field(default="error", validator=is_one_of("error", "warning", "info"))
    """One of "error", "warning" and "info"."""
    remedy: str = ""
    """What to do about it."""
    path: str | None = None
    """The file or folder that it is about."""
    line: int | None = None
    """The line in that file, counted from 1."""
    skill: str | None = None
    """The skill's name, or its folder's when it has none."""
    provider: str | None = None
    """The plugin that reported or caused it."""
    sensitive: bool = attrs.field(
        default=attrs.Factory(lambda self: self.code == "secret", takes_self=True), repr=False
    )
    """Whether its line holds a secret, which no command may quote. By default it is true only for the code `secret`."""
    exception: BaseException | None = attrs.field(default=None, eq=False, repr=False)
    """The exception, if the problem is that some code raised one."""

    def __str__(self) -> str:
        place = ":".join(str(part) for part in (self.path, self.line) if part)
        explanation = f"{as_sentence(str(self.message))} {self.remedy}" if self.remedy else self.message
        text = f"{self.code}: {explanation}"
        return one_line(f"{place}: {text}" if place else text)


def report(
    code: str,
    message: str,
    *,
    path: str | None = None,
    line: int | None = None,
    skill: str | None = None,
    provider: str | None = None,
) -> Diagnostic:
    """A diagnostic for one of skillhost's own codes, with that code's severity and remedy."""
    known = CODES[code]
    return Diagnostic(
        code=code,
        message=message,
        severity=known.severity,
        remedy=known.remedy,
        path=path,
        line=line,
        skill=skill,
        provider=provider,
    )


def fails_strict(diagnostic: Diagnostic) -> bool:
    """Whether strict mode raises for it."""
    return diagnostic.severity == "error" or (diagnostic.code in CODES and CODES[diagnostic.code].strict)


def describe(error: BaseException) -> str:
    """An exception's type and message, with no traceback."""
    return f"{type(error).__name__}: {error}" if str(error) else type(error).__name__
