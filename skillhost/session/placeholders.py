"""Filling a skill's placeholders, in one pass, so that what is filled in is never read as one."""

import re

from skillhost.skills.frontmatter import split_tools
from skillhost.skills.skill import Skill

_PLACEHOLDER = re.compile(
    r"""(?P<escape>\\?)\$(?P<name>
        \{(?:CLAUDE_)?SKILL_DIR\} | ARGUMENTS\[\d{1,4}\] | [A-Za-z_]\w*
        | \d(?!\w|[.,]\d)  # not $10 or $0.50, which are prices
    )""",
    re.ASCII | re.VERBOSE,
)
# Not shlex: an apostrophe within a word is no quote, and a backslash is part of a Windows path.
_WORD = re.compile(r""" "([^"]*)"(?!\S) | '([^']*)'(?!\S) | ((?:[^\s"]|"[^"]*"|")+) """, re.VERBOSE)


def fill(skill: Skill, body: str, folder: str | None, arguments: str | None) -> str:
    """`arguments` is None when the model loads the skill, or when its text is restored."""
    if "$" not in body:
        return body
    values = {} if arguments is None else _argument_values(skill, arguments)
    if folder is not None:
        values |= dict.fromkeys(("{SKILL_DIR}", "{CLAUDE_SKILL_DIR}", "CLAUDE_SKILL_DIR"), folder)

    def substitute(found: re.Match[str]) -> str:
        name = found["name"]
        not_given = "" if arguments is not None and name.startswith("ARGUMENTS[") else None
        if (value := values.get(name, not_given)) is None:
            return found[0]
        return f"${name}" if found["escape"] else value

    return _PLACEHOLDER.sub(substitute, body)


def _argument_values(skill: Skill, arguments: str) -> dict[str, str]:
    declared = split_tools(skill.frontmatter.get("arguments"))
    words = ["".join(groups) for groups in _WORD.findall(arguments)]
    words += [""] * (len(declared) - len(words))
    values = dict(zip(declared, words, strict=False))
    values |= {f"ARGUMENTS[{index}]": word for index, word in enumerate(words)}
    if declared or skill.frontmatter.get("argument-hint"):
        # Only where an argument was declared or given: any other "$5" is a price, or belongs to a shell.
        values |= {str(index): word for index, word in enumerate(words)}
    return values | {"ARGUMENTS": arguments}
