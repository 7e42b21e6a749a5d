"""Writing skills to disk, and running the command line."""

import textwrap
from pathlib import Path

from click.testing import CliRunner

from skillhost.cli import main

REPOSITORY = Path(__file__).parents[2]


def skill_text(name, description=None, body=None, extra=""):
    description = description or f"Helps with {name}. Use when asked about {name}."
    return f"---\nname: {name}\ndescription: {description}\n{extra}---\n{body or f'The rules of {name}.'}\n"


def write_files(folder, files):
    """Text is dedented; bytes are written as they are."""
    for path, content in files.items():
        file = Path(folder, path)
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content if isinstance(content, bytes) else textwrap.dedent(content).encode())
    return Path(folder)


def write_skill(root, name, description=None, body=None, *, extra="", files=None, folder=None):
    """`extra` is further frontmatter lines."""
    text = skill_text(name, description, body, extra).encode()
    return write_files(Path(root, folder or name), {"SKILL.md": text, **(files or {})})


def tool_file(name, returns='"done"'):
    return f'from skillhost import tool\n\n@tool\ndef {name}():\n    """Does {name}."""\n    return {returns}\n'


def names(skills):
    return [skill.name for skill in skills]


def codes(resolver):
    return [diagnostic.code for diagnostic in resolver.diagnostics]


def tool_names(session):
    return [spec.name for spec in session.tool_specs()]


def cli(*arguments, input=None):
    """The result has `exit_code`, `stdout` and `stderr`. A traceback fails the test."""
    return CliRunner().invoke(main, [str(argument) for argument in arguments], input=input, catch_exceptions=False)
