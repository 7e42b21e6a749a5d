"""Trusts a skill whose signature is that of a publisher whom the user or the host has named."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from skillhost import HookContext, Validator, Verifier, hookimpl

if TYPE_CHECKING:
    from skillhost_signing.policy import Policy


@hookimpl
def skillhost_verifiers(context: HookContext) -> Iterator[Verifier]:
    if policy := _policy(context):
        yield Verifier(name="signature", applies=policy.applies, verify=policy.signed_paths)


@hookimpl
def skillhost_validators(context: HookContext) -> Iterator[Validator]:
    if policy := _policy(context):
        yield Validator(name="signature", check=policy.findings, advisory=not policy.refuses_unsigned)


def _policy(context: HookContext) -> "Policy | None":
    """None for a host that does not use signatures, which then imports no more of us."""
    settings = context.settings(publishers=None, refuse_unsigned=None)
    if not any(settings.values()):
        return None
    from skillhost_signing.policy import Policy

    return Policy(**settings)
