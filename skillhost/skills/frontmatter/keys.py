"""The keys that skillhost reads. Each counts in any letter case, and with any separator between its words."""

import functools
import re
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

SPECIFICATION_KEYS = ("name", "description", "license", "compatibility", "metadata", "allowed-tools")

SWITCHES = {"disable-model-invocation": True, "user-invocable": False}
"""The keys that are true or false, each with the value that hides the skill. An unclear value counts as that one."""

NO_EFFECT_KEYS = frozenset(
    {
        *("hooks", "model", "effort", "paths", "agent", "background", "shell", "disallowed-tools"),
        *("command-dispatch", "command-tool", "command-arg-mode", "globs", "alwaysApply"),
    }
)
"""Keys that other hosts act on, and that we only keep."""

KNOWN_KEYS = frozenset(
    {
        *SPECIFICATION_KEYS,
        *SWITCHES,
        *("arguments", "argument-hint", "context"),
        *("when_to_use", "tags", "keywords", "triggers"),
    }
)
"""To read a further key anywhere in skillhost, add it here as other hosts write it."""

PACKAGE_KEYS = KNOWN_KEYS | {"main", "instructions"}
"""The keys of a skill.json."""

# Two character classes, since one that mixes ASCII with other characters takes far longer to compile.
_OPTIONAL_SEPARATOR = "(?:[-_. ]|[\u2010-\u2015]|)"
_WITHOUT_SEPARATORS = str.maketrans("", "", "-_. \u2010\u2011\u2012\u2013\u2014\u2015")
_LONGEST_KEY = 64
_BOOLEANS = {"true": True, "yes": True, "on": True, "1": True, "false": False, "no": False, "off": False, "0": False}


class KeyProblem(NamedTuple):
    """A problem with one key. It is reported at that key's line."""

    code: str
    key: str
    message: str


def as_boolean(value: object) -> bool | None:
    """What a switch's value means, or None if it is neither true nor false."""
    return _BOOLEANS.get(str(value).strip().lower())


def is_set(value: object) -> bool:
    """Whether a key has a value. A source that supplies frontmatter may give a real False or 0."""
    return bool(value) or value == 0


def standard_form(key: str, known: frozenset[str] = KNOWN_KEYS) -> str:
    """The known key that `key` is a variant of, or else `key` itself."""
    return key if key in known else _by_letters(known).get(letters(key), key)


def variants(fields: Mapping[str, Any], known: frozenset[str] = KNOWN_KEYS) -> dict[str, str]:
    """From each key that is a variant of a known key, such as `allowedTools`, to that known key."""
    if known.issuperset(fields):
        return {}
    return {key: standard for key in fields if key not in known and (standard := standard_form(key, known)) != key}


def renamable(fields: Mapping[str, Any], known: frozenset[str] = KNOWN_KEYS) -> dict[str, str]:
    """The `variants` that are their key's only form in `fields`, so that renaming them loses no value."""
    found = variants(fields, known)
    forms = _forms_by_key(fields, found)
    return {typed: standard for typed, standard in found.items() if len(forms[standard]) == 1}


def standardized(
    fields: dict[str, Any], problems: list[KeyProblem], known: frozenset[str] = KNOWN_KEYS
) -> dict[str, Any]:
    """The fields with each known key in its standard form. Each variant is added to `problems`."""
    found = variants(fields, known)
    if not found:
        return fields
    result = {}
    for key, forms in _forms_by_key(fields, found).items():
        chosen = _form_that_counts(key, forms, fields)
        result[key] = fields[chosen]
        if len(forms) > 1:
            other = next(form for form in forms if form != chosen)
            message = f"The keys {chosen!r} and {other!r} are one key; the value of {chosen!r} counts."
            problems.append(KeyProblem("duplicate-key", other, message))
        elif chosen != key:
            problems.append(variant_problem(chosen, key))
    return result


def variant_problem(typed: str, standard: str) -> KeyProblem:
    return KeyProblem("key-variant", typed, f"The key {typed!r} is read as {standard!r}; other hosts may ignore it.")


def pattern_for(keys: Iterable[str]) -> str:
    """A regular expression for these keys and their variants."""
    alternatives = (re.sub("[-_]", _OPTIONAL_SEPARATOR, key) for key in sorted(keys))
    return f"(?ai:{'|'.join(alternatives)})"


@functools.lru_cache(maxsize=1024)  # a library's skills share a few dozen keys
def letters(key: object) -> str:
    """A key in lower case and without separators, so that its variants are equal.

    A leading separator stays, since `_description` is how people switch a key off.
    """
    if not isinstance(key, str) or len(key) > _LONGEST_KEY:
        return ""
    return (key[:1] + key[1:].translate(_WITHOUT_SEPARATORS)).lower()


@functools.cache
def _by_letters(known: frozenset[str]) -> dict[str, str]:
    return {letters(key): key for key in known}


def _forms_by_key(fields: Mapping[str, Any], found: Mapping[str, str]) -> dict[str, list[str]]:
    forms: dict[str, list[str]] = {}
    for typed in fields:
        forms.setdefault(found.get(typed, typed), []).append(typed)
    return forms


def _form_that_counts(key: str, forms: list[str], fields: Mapping[str, Any]) -> str:
    """Which form of a key wins: of those with a value, one that hides the skill, the standard one, or the first."""
    candidates = [form for form in forms if is_set(fields[form])] or forms
    if key in SWITCHES:
        hiding = [form for form in candidates if as_boolean(fields[form]) in (SWITCHES[key], None)]
        candidates = hiding or candidates
    return key if key in candidates else candidates[0]
