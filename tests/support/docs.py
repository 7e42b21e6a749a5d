"""Running the examples in the manual."""

import re
import shlex

from support.skills import REPOSITORY


def blocks(page, language="python"):
    """The code blocks of a page such as "docs/embedding.md", each padded so that tracebacks give its real lines."""
    text = (REPOSITORY / page).read_text(encoding="utf-8")
    found = re.finditer(rf"^```{language}\n(.*?)^```$", text, re.MULTILINE | re.DOTALL)
    return ["\n" * text.count("\n", 0, block.start(1)) + block[1] for block in found]


def run_page(page, **given):
    """Run every Python block in order, in one namespace that starts with `given`, and return that namespace."""
    namespace = {"__name__": "example", **given}
    examples = blocks(page)
    assert examples, f"{page} has no Python examples"
    for example in examples:
        exec(compile(example, str(REPOSITORY / page), "exec"), namespace)
    return namespace


def commands(page, holding):
    """The arguments of each `skillhost` command in the one shell block of a page that has the given text."""
    [block] = [block for block in blocks(page, "sh") if holding in block]
    lines = [shlex.split(line, comments=True) for line in block.splitlines()]
    return [words[1:] for words in lines if words[:1] == ["skillhost"]]
