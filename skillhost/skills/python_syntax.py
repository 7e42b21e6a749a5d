"""Telling from a Python file's syntax, without running it, whether it defines tools."""

import ast
import contextlib
import re

_FRAMEWORK = re.compile(r"(skillhost|timbal|langchain\w*)(\.|$)")
_IMPORTS_FRAMEWORK = re.compile(rb"(?m)^[ \t]*(from|import) +(skillhost|timbal|langchain)")
# Timbal takes its agents and workflows for tools, and both frameworks keep ready-made tool classes under `tools`.
_MAKES_TOOL = re.compile(
    r".*(\.tool|Tool)(\.from_function)?|timbal\.(.*\.)?(Agent|Workflow)|(timbal|langchain\w*)\.tools\.(.*\.)?[A-Z]\w*"
)
_NOT_A_TOOL = re.compile(r".*(Exception|Error|Runtime|Arg|Id|State|Store)")
_PARSE_RETRIES = 50


def parse(source: bytes, file: str = "<unknown>") -> ast.Module:
    """Early releases of Python 3.11 and 3.12 raise SystemError if another thread parses at the same time."""
    for _ in range(_PARSE_RETRIES):
        with contextlib.suppress(SystemError):
            return ast.parse(source, file)
    return ast.parse(source, file)


def defined_tools(source: bytes) -> list[str] | None:
    """The tool names that the file spells out, or None if it uses no `Tool` or `tool` of a framework or a sibling."""
    if b"ool" not in source and b"timbal" not in source:
        return None
    try:
        nodes = list(ast.walk(parse(source)))
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return [] if _IMPORTS_FRAMEWORK.search(source) else None  # importing it reports the error, with its line
    imported = _imported_names(nodes)

    def makes_tool(expression: ast.expr) -> bool:
        name = _full_name(expression.func if isinstance(expression, ast.Call) else expression, imported)
        return bool(_MAKES_TOOL.fullmatch(name) and not _NOT_A_TOOL.fullmatch(name))

    names: list[str | None] = []
    for node in nodes:
        if isinstance(node, ast.Call) and makes_tool(node):
            names.append(_given_name(node))
        elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            names += [_given_name(use) or node.name for use in node.decorator_list if makes_tool(use)]
        elif isinstance(node, ast.ClassDef):
            names += [None for base in node.bases if makes_tool(base)]
    return list(dict.fromkeys(filter(None, names))) if names else None


def _imported_names(nodes: list[ast.AST]) -> dict[str, str]:
    """From each local name to its dotted name, for what comes from a framework or by a relative import."""
    imported = {}
    for node in nodes:
        if isinstance(node, ast.ImportFrom) and (node.level or _FRAMEWORK.match(node.module or "")):
            for alias in node.names:
                for name in ("Tool", "tool") if alias.name == "*" else (alias.name,):
                    imported[alias.asname or name] = f"{node.module}.{name}"
        elif isinstance(node, ast.Import):
            for alias in node.names:
                if framework := _FRAMEWORK.match(alias.name):
                    imported[alias.asname or framework[1]] = alias.name if alias.asname else framework[1]
    return imported


def _full_name(expression: ast.expr, imported: dict[str, str]) -> str:
    attributes: list[str] = []
    while isinstance(expression, ast.Attribute):
        attributes.append(expression.attr)
        expression = expression.value
    if isinstance(expression, ast.Name) and expression.id in imported:
        return ".".join([imported[expression.id], *reversed(attributes)])
    return ""


def _given_name(use: ast.expr) -> str | None:
    if not isinstance(use, ast.Call):
        return None
    keywords = {keyword.arg: keyword.value for keyword in use.keywords}
    value = keywords.get("name") or keywords.get("handler") or keywords.get("func") or next(iter(use.args), None)
    if isinstance(value, ast.Name):
        return None if "name" in keywords else value.id
    return value.value if isinstance(value, ast.Constant) and isinstance(value.value, str) else None
