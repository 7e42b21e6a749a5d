"""A script runner for skillhost that confines what it runs: `scripts="sandbox"`, or `scripts=Sandbox(...)`."""

import functools
from collections.abc import Iterator
from typing import TYPE_CHECKING

from skillhost import HookContext, Runner, hookimpl

if TYPE_CHECKING:
    from skillhost_sandbox.sandbox import Sandbox

__all__ = ["Sandbox"]


@hookimpl
def skillhost_script_runners(context: HookContext) -> Iterator[Runner]:
    packages = context.settings(packages=[])["packages"]

    @functools.cache
    def sandbox() -> "Sandbox":
        from skillhost_sandbox.sandbox import Sandbox

        return Sandbox(packages=packages)

    yield Runner(
        name="sandbox", confines=True, run=lambda run: sandbox().run(run), unmet=lambda skill: sandbox().unmet(skill)
    )


def __getattr__(name: str) -> object:
    """Import `Sandbox` on first use. Every resolver imports this module, and most of them run no script."""
    if name != "Sandbox":
        raise AttributeError(f"module 'skillhost_sandbox' has no attribute {name!r}")
    from skillhost_sandbox.sandbox import Sandbox

    return Sandbox
