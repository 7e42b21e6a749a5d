"""Trusts skills that are signed by a publisher whom the user or the host has named."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from skillhost import HookContext, Validator, Verifier, hookimpl

if TYPE_CHECKING:
    from skillhost_signing.policy import Policy


@hookimpl
def skillhost_verifiers(context: HookContext) -> Iterator[Verifier]:
    """Let the code of a validly signed skill run."""
    if policy := _policy(context):
        yield Verifier(name="signature", applies=policy.applies, verify=policy.signed_paths)


@hookimpl
def skillhost_validators(context: HookContext) -> Iterator[Validator]:
    """Report bad signatures, and with `refuse_unsigned` keep out skills that lack a good one."""
    if policy := _policy(context):
        yield Validator(name="signature", check=policy.findings, advisory=not policy.refuses_unsigned)


def _policy(context: HookContext) -> "Policy | None":
    """Build the policy, or return None if the host does not use signatures and so needs no more imports."""
    settings = context.settings(publishers=None, refuse_unsigned=None)
    if not any(settings.values()):
        return None
    from skillhost_signing.policy import Policy

    return Policy(**settings)
