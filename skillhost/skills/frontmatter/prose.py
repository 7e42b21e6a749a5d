"""Reading a value as plain text, for when YAML cannot parse it or takes it for something else."""

import re

from skillhost.skills.frontmatter.outline import BLOCK_INDICATOR, Field

YAML_COMMENT = re.compile(r"(?<!\S)#(?!\S).*")
# A description that is not valid YAML may well say "the # of items", so there a comment must be set off.
SET_OFF_COMMENT = re.compile(r"""(?:^|(?<=\s\s)|(?<=["'\]}]\s))#(?!\S).*""")


def as_text(field: Field, comment: re.Pattern[str]) -> tuple[str, list[str]]:
    """The value, and the comments that were in or under it."""
    comments = [line for line in field.lines[1:] if line.startswith("#")]
    rest = [line for line in field.lines[1:] if not line.startswith("#")]
    if block := BLOCK_INDICATOR.match(field.first):
        import textwrap

        after = field.first[block.end() :]
        if YAML_COMMENT.match(after):
            comments.insert(0, after)
            after = ""
        lines = [after, *textwrap.dedent("\n".join(rest)).split("\n")]
        return "\n".join(lines).strip() if block[1] == "|" else _fold(lines), comments
    lines = [field.first, *rest]
    first = field.first.strip()
    if any("#" in line for line in lines):
        comments = [found[0] for found in map(comment.search, lines) if found] + comments
        first = comment.sub("", field.first).strip()
        rest = [comment.sub("", line) for line in rest if not comment.match(line.lstrip())]
    if first[:1] == '"' == first[-1:] and first.count('"') == 2 and '"' not in "".join(rest):
        return _fold([_unquote(first), *rest]), comments
    return _unquote(_fold([first, *rest])), comments


def _fold(lines: list[str]) -> str:
    paragraphs = "\n".join(line.strip() for line in lines).strip().split("\n\n")
    return "\n".join(paragraph.replace("\n", " ").strip() for paragraph in paragraphs)


def _unquote(text: str) -> str:
    """Drop quotes that wrap the value or were left open; keep those around a phrase within it."""
    quote = text[:1]
    if quote not in ('"', "'"):
        return text
    if text.endswith(quote + ",") and text.count(quote) == 2:  # JSON's comma
        text = text[:-1]
    # Neither an escaped quote nor an apostrophe opens or closes anything.
    marks = re.compile(r'(?<!\\)"|"$' if quote == '"' else r"(?<!\w)'|'(?!\w)").finditer(text, 1)
    opens = [_opens_phrase(text, mark) for mark in marks]
    balanced = len(opens) % 2 == 1
    wrapped = len(text) > 1 and text.endswith(quote)
    begins_with_phrase = (any(opens) and not opens[0]) if wrapped else balanced
    if begins_with_phrase:
        return text
    ends_with_phrase = any(opens) and not balanced and quote == '"'
    inner = text[1:-1] if wrapped and not ends_with_phrase else text[1:]
    return inner.replace('\\"', '"') if quote == '"' else inner.replace("''", "'")


def _opens_phrase(text: str, mark: re.Match[str]) -> bool:
    before = text[mark.start() - 1]
    after = text[mark.end() : mark.end() + 1]
    return before in " \n([" and after.strip() != ""
