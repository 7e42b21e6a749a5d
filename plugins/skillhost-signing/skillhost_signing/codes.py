"""The codes of this plugin's diagnostics."""

from typing import NamedTuple

from skillhost import Diagnostic


class Code(NamedTuple):
    """One kind of finding: what it means and how to fix it."""

    meaning: str
    remedy: str


CODES = {
    "signature-mismatch": Code(
        "A file was changed, added or removed after a named publisher signed the skill.",
        "Get the skill from its publisher again, or have it signed again.",
    ),
    "unknown-signer": Code(
        "The signature is not that of any named publisher.",
        "If you trust its signer, add the certificate or public key to plugins.signing.publishers.",
    ),
    "bad-signature": Code("The signature cannot be read or checked.", "Have the skill signed again."),
    "unsigned": Code(
        "The skill has no signature, and `refuse_unsigned` is set.",
        "Have a named publisher sign it, with skillhost sign.",
    ),
    "unsigned-shared-file": Code(
        "The skill uses a shared file, which its signature cannot cover, and `refuse_unsigned` is set.",
        "Have its publisher sign what skillhost export --folders writes.",
    ),
    "bad-signing-setting": Code(
        "A setting is wrong, or a publisher's file is unusable.", "Fix the table plugins.signing in your config."
    ),
}


def finding(code: str, message: str) -> Diagnostic:
    """Make an error. The core turns it into a warning unless unsigned skills are refused."""
    return Diagnostic(code=code, message=message, remedy=CODES[code].remedy)
