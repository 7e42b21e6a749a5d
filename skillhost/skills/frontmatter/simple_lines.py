"""A shortcut for the `key: text` lines with which nearly every frontmatter begins.

PyYAML builds several Python objects for each scalar, which is most of the time of a scan. These lines can mean only one
thing, so they are read directly. At the first line that is in any doubt, libyaml takes over.
"""

import re

_SIMPLE_LINE = re.compile(
    r"""([A-Za-z][\w-]{0,63}):\ +
    (?: "([^"\\\n]*)"\ * | '([^'\n]*)'\ * | ([^\s\-?:,\[\]{}\#&*!|>'"%@`].*) )
    \n+(?=[A-Za-z]|\Z)  # an indented line would continue the value
    """,
    re.ASCII | re.VERBOSE,
)


def read_simple_lines(text: str) -> tuple[dict[str, str], int]:
    """The keys and values of the simple lines at the start of a YAML text, and the offset at which the rest begins."""
    values: dict[str, str] = {}
    offset = 0
    while line := _SIMPLE_LINE.match(text, offset):
        key, double_quoted, single_quoted, plain = line.groups()
        if plain is None:
            value = double_quoted or single_quoted or ""
        elif ": " in plain or " #" in plain or plain[-1] == ":":
            break
        else:
            value = plain.rstrip(" ")
        if key in values or not value.isprintable():
            break
        values[key] = value
        offset = line.end()
    return values, offset
