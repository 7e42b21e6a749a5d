"""The manual's tables of records, made from their source."""

import ast
import inspect
import itertools
import re


def record_table(record):
    """A heading, the docstring's first paragraph, and a row for each annotated field of the class's own."""
    body = ast.parse(inspect.getsource(record)).body[0].body
    lines = [f"### {record.__name__}", "", inspect.getdoc(record).partition("\n\n")[0], ""]
    lines += ["| Field | Type | Default | Notes |", "|---|---|---|---|"]
    for field, following in itertools.pairwise([*body, None]):
        if isinstance(field, ast.AnnAssign):
            notes = ast.literal_eval(following.value) if isinstance(following, ast.Expr) else ""
            name = f"`{field.target.id.lstrip('_')}`"  # a property gives a private field
            cells = [name, *map(_code, (field.annotation, _default(field.value))), re.sub(r"\s+", " ", notes)]
            lines.append("| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |")
    return "\n".join([*lines, ""])


def _default(value):
    if isinstance(value, ast.Call):
        return next((keyword.value for keyword in value.keywords if keyword.arg == "default"), None)
    return value


def _code(node):
    return f"`{ast.unparse(node)}`" if node else ""
