"""Prints the API reference as Markdown, for the cog blocks in docs/reference/.

griffe reads the source without importing it, so no framework has to be installed.
"""

import fnmatch
import functools
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import griffe

REPOSITORY = Path(__file__).parents[2]
SIGNATURE_WIDTH = 88
UNINFORMATIVE_BASES = {"ABC", "Contribution", "Generic", "NamedTuple", "Protocol", "SharedOptions"}


def document(module: str, *names: str, hide: Sequence[str] = (), constructor: bool = True) -> None:
    """Print an entry for each of these classes, functions or constants.

    Args:
        module: The module that users import the names from.
        *names: The names to document. With none, everything in the module's `__all__`.
        hide: Patterns for the members of a class that users should not call, although they have no leading underscore.
        constructor: Whether to show how a class is constructed. Pass False if only skillhost does that.
    """
    parent = _load(module)
    for name in names or parent.exports:
        item = parent[name].final_target if parent[name].is_alias else parent[name]
        blocks = [f"### {name}"]
        if item.is_class:
            blocks += _class(item, hide, constructor)
        elif item.is_function:
            blocks += [_signature(name, item), *_docstring(item)]
        else:
            blocks += _docstring(item)
        entry = "\n\n".join(filter(None, blocks))
        print(re.sub(r"(?<=\]\])\]", " ]", entry), end="\n\n")  # three closing brackets in a row are cog's marker


@functools.cache
def _load_package(package: str) -> griffe.Module:
    search_paths = [REPOSITORY, *REPOSITORY.glob("plugins/*")]
    return griffe.load(package, search_paths=search_paths, allow_inspection=False)


def _load(module: str) -> griffe.Module:
    package, _, submodule = module.partition(".")
    return _load_package(package)[submodule] if submodule else _load_package(package)


def _class(cls: griffe.Class, hide: Sequence[str], constructor: bool) -> Iterator[str]:
    initializer = cls.members.get("__init__") if constructor else None
    if initializer:
        yield _signature(cls.name, initializer)
    yield from _docstring(cls)
    if initializer:
        yield from _docstring(initializer)
    base_names = [str(base).partition("[")[0] for base in cls.bases]
    if bases := [name for name in base_names if name not in UNINFORMATIVE_BASES]:
        yield f"It derives from {' and '.join(f'`{base}`' for base in bases)}."

    hidden = {name for pattern in ("_*", *hide) for name in fnmatch.filter(cls.members, pattern)}
    members = [member for name, member in cls.members.items() if name not in hidden and _is_documented(member)]
    if attributes := [_attribute(member) for member in members if member.is_attribute]:
        yield "Attributes:"
        yield "\n".join(attributes)
    for method in members:
        if method.is_function:
            yield f"#### {cls.name}.{method.name}"
            yield _signature(method.name, method)
            yield from _docstring(method)


def _is_documented(member: griffe.Object) -> bool:
    """A member without a docstring is not for users, unless it is a property or a field of a record."""
    is_field = member.is_attribute and "__init__" not in member.parent.members
    return bool(member.docstring) or is_field or "property" in member.labels


def _attribute(attribute: griffe.Attribute) -> str:
    declaration = attribute.name
    if attribute.annotation:
        declaration += f": {attribute.annotation}"
    if "class-attribute" in attribute.labels and (default := _default(attribute.value)):
        declaration += f" = {default}"
    return _list_item(declaration, attribute.docstring.value if attribute.docstring else "")


def _default(value: griffe.Expr | str | None) -> str | None:
    """The default of a field, which may be declared with `attrs.field`. A computed default is not shown."""
    if isinstance(value, griffe.ExprCall) and str(value.function) == "attrs.field":
        keywords = {argument.name: argument.value for argument in value.arguments}
        value = keywords.get("default")
    return None if value is None or isinstance(value, griffe.ExprCall) else _value(value)


def _value(default: griffe.Expr | str) -> str:
    """Show a default that names one of skillhost's constants as that constant's value."""
    if isinstance(default, griffe.ExprAttribute) and default.canonical_path.startswith("skillhost."):
        return str(_load(default.canonical_path).value)
    return str(default)


def _signature(name: str, function: griffe.Function) -> str:
    Kind = griffe.ParameterKind
    parameters = []
    for parameter in function.parameters:
        if parameter.name in ("self", "cls"):
            continue
        if parameter.kind is Kind.keyword_only and not any(written.startswith("*") for written in parameters):
            parameters.append("*")
        written = {Kind.var_positional: "*", Kind.var_keyword: "**"}.get(parameter.kind, "") + parameter.name
        if parameter.annotation:
            written += f": {parameter.annotation}"
        if parameter.default and not written.startswith("*"):
            written += f" = {_value(parameter.default)}"
        parameters.append(written)

    start = f"async {name}(" if "async" in function.labels else f"{name}("
    end = f") -> {function.returns}" if function.returns and function.name != "__init__" else ")"
    signature = start + ", ".join(parameters) + end
    if len(signature) > SIGNATURE_WIDTH:
        signature = "\n".join([start, *(f"    {parameter}," for parameter in parameters), end])
    decorator = "@classmethod\n" if "classmethod" in function.labels else ""
    return f"```py\n{decorator}{signature}\n```"


def _docstring(item: griffe.Object) -> Iterator[str]:
    """The paragraphs of a docstring, with each Google-style section as a list."""
    if not item.docstring:
        return
    Kind = griffe.DocstringSectionKind
    for section in item.docstring.parse("google", warnings=False):
        if section.kind is Kind.text:
            yield section.value
        elif section.kind in (Kind.parameters, Kind.other_parameters, Kind.attributes):
            yield "Attributes:" if section.kind is Kind.attributes else "Arguments:"
            yield "\n".join(_list_item(entry.name, entry.description) for entry in section.value)
        elif section.kind is Kind.raises:
            yield "Raises:"
            yield "\n".join(_list_item(str(entry.annotation), entry.description) for entry in section.value)
        elif section.kind is Kind.returns:
            yield "Returns: " + " ".join(entry.description for entry in section.value)
        else:
            raise ValueError(
                f"The docstring of {item.path} has a {section.kind.value} section, which is not supported."
            )


def _list_item(code: str, description: str) -> str:
    return f"- `{code}`: {' '.join(description.split())}" if description else f"- `{code}`"
