"""Problems as data."""

import attrs

from skillhost._util.field_checks import is_one_of
from skillhost._util.text import one_line
from skillhost.diagnostics.codes import CODES, Severity


@attrs.frozen(kw_only=True)
class Diagnostic:
    """Something wrong or worth knowing. An error about a skill keeps that skill out."""

    code: str
    message: str
    severity: Severity = attrs.field(default="error", validator=is_one_of("error", "warning", "info"))
    remedy: str = ""
    path: str | None = None
    line: int | None = None
    skill: str | None = None
    """The skill's name, or its folder's when it has none."""
    provider: str | None = None
    """The plugin that reported or caused it."""
    sensitive: bool = attrs.field(
        default=attrs.Factory(lambda self: self.code == "secret", takes_self=True), repr=False
    )
    """Whether its line holds a secret, which no command may quote. By default only the code `secret` does."""
    exception: BaseException | None = attrs.field(default=None, eq=False, repr=False)
    """What was raised, when code failed."""

    def __str__(self) -> str:
        place = ":".join(str(part) for part in (self.path, self.line) if part)
        text = f"{self.code}: {self.message} {self.remedy}"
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
    """A diagnostic for one of our own codes."""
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
    return diagnostic.severity == "error" or (diagnostic.code in CODES and CODES[diagnostic.code].strict)


def describe(error: BaseException) -> str:
    """An exception's type and message, with no traceback."""
    return f"{type(error).__name__}: {error}" if str(error) else type(error).__name__
