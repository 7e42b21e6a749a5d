"""The clauses in which a description says what its skill is not for. Their words describe some other skill."""

import re

_SENTENCE_END = re.compile(r"(?<=[.!?;])\s+|\n")
_OTHER_SKILL = r"(?!this\b|it\b)(?:the )?[`'\"/]?(?:\w+[-:]\w|[\w`'\"]+ (?:skill|instead)\b)"
_REFERRAL = re.compile(
    rf"\W*(?:for|if|when|to)\b.{{1,300}}[,:—] ?(?:see (?!below\b)|(?:use|prefer) {_OTHER_SKILL})", re.IGNORECASE
)
"""As in "For signup flows, see signup." """
_REFUSAL = re.compile(
    r"(?:^|(?<=[(,:—-])|(?<=[,:—-] )|(?<=but ))"
    r"(?:(?:do not|don't|never) (?:use|trigger|invoke|activate)(?! any| without)|not (?:intended |meant )?for)\b",
    re.IGNORECASE,
)
"""As in "Do not use for spreadsheets." """


def without_disclaimers(description: str) -> str:
    """The description without those clauses, or the whole of it if nothing else would be left."""
    kept = []
    for sentence in _SENTENCE_END.split(description):
        if not _REFERRAL.match(sentence):
            refusal = _REFUSAL.search(sentence)
            kept.append(sentence[: refusal.start()] if refusal else sentence)
    return " ".join(kept).strip() or description
