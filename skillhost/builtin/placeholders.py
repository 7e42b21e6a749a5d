"""The built-in renderer: it fills in variables and arguments in one pass, so no value is read as a placeholder."""

import re
from collections.abc import Iterator, Mapping

from skillhost.hooks.contributions import RenderContext, Renderer
from skillhost.hooks.specs import hookimpl
from skillhost.skills.frontmatter import split_tools

_PLACEHOLDER = r"""(?x)(?P<escape>\\?)(?P<whole>
    \$\{(?P<braced>\w+)(?::?-[^{}$\n]*)?\}
    | \$(?P<bare>ARGUMENTS\[\d{1,4}\] | [A-Za-z_]\w* | \d(?!\w|[.,]\d))  # not $10 or $0.50, which are prices
    | (?<!\$)\{(?P<openclaw>baseDir)\}
)"""
# Not shlex: an apostrophe within a word is no quote, and a backslash is part of a Windows path.
_WORD = r"""(?x) "([^"]*)"(?!\S) | '([^']*)'(?!\S) | ((?:[^\s"]|"[^"]*"|")+) """
# Scripts set shell variables of these names themselves.
_ONLY_IN_BRACES = ("SKILL_DIR", "PLUGIN_ROOT", "PLUGIN_DATA", "baseDir")


@hookimpl
def skillhost_renderers() -> Iterator[Renderer]:
    # Last, so that a template engine before it never evaluates an argument.
    yield Renderer(name="placeholders", render=fill, priority=-100, repeatable=True)


def fill(text: str, context: RenderContext) -> str:
    arguments = _argument_values(context)

    def substitute(found: re.Match[str]) -> str:
        bare = found["bare"]
        if bare is None:
            value = context.variables.get(found["braced"] or found["openclaw"])
        elif bare.startswith("ARGUMENTS["):
            value = arguments.get(bare, _not_given(bare) if context.arguments is None else "")
        else:
            value = arguments.get(bare, None if bare in _ONLY_IN_BRACES else context.variables.get(bare))
        if value is None:
            return found[0]
        return found["whole"] if found["escape"] else value

    return re.sub(_PLACEHOLDER, substitute, text, flags=re.ASCII) if "$" in text or "{baseDir}" in text else text


def _argument_values(context: RenderContext) -> Mapping[str, str]:
    frontmatter = context.skill.frontmatter
    declared = split_tools(frontmatter.get("arguments"))
    if context.arguments is None:
        values = {name: _not_given(name) for name in (*declared, "ARGUMENTS")}
        return values | {str(index): values[name] for index, name in enumerate(declared)}
    words = ["".join(groups) for groups in re.findall(_WORD, context.arguments)]
    words += [""] * (len(declared) - len(words))
    values = dict(zip(declared, words, strict=False))
    values |= {f"ARGUMENTS[{index}]": word for index, word in enumerate(words)}
    if declared or frontmatter.get("argument-hint"):
        # Only where an argument was declared or given: any other "$5" is a price, or belongs to a shell.
        values |= {str(index): word for index, word in enumerate(words)}
    return values | {"ARGUMENTS": context.arguments}


def _not_given(placeholder: str) -> str:
    what = "arguments" if placeholder.startswith("ARGUMENTS") else placeholder
    return f"[{what}: see the user's request]"
