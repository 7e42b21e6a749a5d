"""The exceptions that skillhost raises."""

from skillhost.diagnostics.diagnostic import Diagnostic


class SkillhostError(Exception):
    """The base of every exception that skillhost raises on purpose."""


class SkillError(SkillhostError, ValueError):
    """A skill cannot be read, or strict mode refuses the library. `diagnostics` has the causes."""

    def __init__(self, *diagnostics: Diagnostic) -> None:
        super().__init__(*diagnostics)
        self.diagnostics = diagnostics
        """The problems that caused it."""

    def __str__(self) -> str:
        more = len(self.diagnostics) - 5
        return "\n".join(map(str, self.diagnostics[:5])) + (f"\n... and {more} more" if more > 0 else "")


class ResourceError(SkillError, FileNotFoundError):
    """A path does not name one of a skill's files."""


class UnknownSkillError(SkillhostError, LookupError):
    """No enabled skill has that name."""


class SourceError(SkillhostError, ValueError):
    """A source that the host named cannot be opened or read."""


class MissingSourceError(SourceError, FileNotFoundError):
    """A source names a folder or package that is not there."""


class ConfigError(SkillhostError, ValueError):
    """An option or a config file is wrong, or a required plugin is missing."""


class StateError(SkillhostError, ValueError):
    """A session's state is damaged, or comes from a newer release."""


class ToolError(SkillhostError):
    """Raise it in a tool to give the model exactly this message as an error."""


class InvalidArgumentsError(ToolError):
    """A call's arguments do not fit the tool."""


class UnknownToolError(ToolError):
    """A call names a tool that the session or the skill does not have."""


class UntrustedCodeError(ToolError):
    """A call names a tool or script of a skill whose code is not trusted."""


class ToolTimeoutError(ToolError):
    """A call took longer than its limit. It may still be running."""


class CodeChangedError(ToolError):
    """A skill's code changed after a call was put up for approval, so the call did not run."""
