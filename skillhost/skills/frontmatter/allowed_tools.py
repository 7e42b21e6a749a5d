"""`allowed-tools`, in each of the ways that people write it."""

import re

_TOKEN = re.compile(r"[()]|[\s,]+|[^()\s,]+")


def split_tools(value: object) -> tuple[str, ...]:
    """From a list, or from text with commas or spaces; parentheses hold a rule together."""
    text = _as_text(value).strip()
    if text.startswith("[") and text.endswith("]"):
        text = text[1:-1]
    tools: list[list[str]] = []
    depth = 0
    after_separator = True
    for token in _TOKEN.findall(text):
        if depth == 0 and (token[0] == "," or token[0].isspace()):
            after_separator = True
            continue
        if not tools or (after_separator and token != "("):
            tools.append([])
        tools[-1].append(token)
        after_separator = False
        if token == "(":
            depth += 1
        elif token == ")" and depth:
            depth -= 1
    names = ("".join(tool).strip("\"'") for tool in tools)
    return tuple(name for name in names if name not in ("", "-"))


def _as_text(value: object) -> str:
    """YAML cuts `[Bash(a, b)]` at the comma and reads the item `Bash(git: x)` as a mapping; this undoes both."""
    if isinstance(value, list):
        return ", ".join(map(_as_text, value))
    if isinstance(value, dict):
        return ", ".join(f"{key}: {rest}" for key, rest in value.items() if "(" in key)
    return str(value or "")
