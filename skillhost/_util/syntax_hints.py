"""Naming the likely cause when a JSON or TOML file does not parse, since the parsers only name a position."""

import re

_COMMON = {
    r"\A\s*\Z": "The file is empty.",
    r"\A\s*```": "Remove the Markdown code fence (```) around it.",
    r"(?m)[:=,\[{][ \t]*[\u201c\u201d]|^[ \t]*[\u201c\u201d]": "Use straight quotes, not curly ones.",
    r"(?m)[:=,\[{] ?\xa0|\xa0 ?[:=]|^ *\xa0": "Replace its no-break spaces with ordinary ones.",
}
_JSON_ONLY = {
    r"(?m)^[ \t]*(//|/\*|#)": "JSON allows no comments.",
    r",\s*[\]}]": "JSON allows no comma after the last item.",
}


def syntax_hint(text: str, *, is_json: bool) -> str:
    """A sentence to append to the parser's message, with a leading space. Empty if no common mistake is found."""
    hints = _COMMON | _JSON_ONLY if is_json else _COMMON
    return next((f" {hint}" for pattern, hint in hints.items() if re.search(pattern, text)), "")
