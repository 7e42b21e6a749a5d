"""The record of one plugin or skills pack, as `Resolver.plugins` lists it."""

from typing import Literal

from skillhost._util.records import frozen
from skillhost.hooks.contributions import Contribution
from skillhost.hooks.distributions import normalize


@frozen(kw_only=True)
class Plugin:
    """A plugin or a skills pack, with what it contributed or the reason why it was not loaded."""

    name: str
    """The name of its entry point, or of the object that the host passed in `plugins=`."""
    kind: Literal["plugin", "pack"] = "plugin"
    """A "plugin" implements hooks. A "pack" is a package that only holds skills."""
    distribution: str | None = None
    """The distribution that installed it. None for an object that the host passed."""
    version: str | None = None
    """That distribution's version."""
    status: Literal["loaded", "blocked", "failed"] = "loaded"
    """It is "blocked" if the config lists it in `plugins.blocked`."""
    contributions: tuple[Contribution, ...] = ()
    """The records that its hooks yielded."""
    seconds: float = 0.0
    """The time that importing it and calling its hooks took."""
    failure: str | None = None
    """Why it failed, if it did."""

    def __str__(self) -> str:
        return f"{self.name} ({self.distribution})" if self.distribution else self.name

    def answers_to(self, name: str) -> bool:
        """Whether `name` is the plugin's name or its distribution's, compared as pip compares names."""
        return any(own and normalize(own) == normalize(str(name)) for own in (self.name, self.distribution))
