"""Validators for attrs fields. Importing `attrs.validators` for these few would add 3 ms to every start."""

from collections.abc import Callable
from typing import Any

import attrs

_Validator = Callable[[object, "attrs.Attribute[Any]", object], None]


def is_callable(instance: object, field: "attrs.Attribute[Any]", value: object) -> None:
    if not callable(value):
        raise TypeError(f"{field.name} must be callable, not {value!r:.80}")


def is_whole_number(instance: object, field: "attrs.Attribute[Any]", value: object) -> None:
    if not isinstance(value, int):
        raise TypeError(f"{field.name} must be a whole number, not {value!r:.80}")


def is_one_line(instance: object, field: "attrs.Attribute[Any]", value: object) -> None:
    if not isinstance(value, str):
        raise TypeError(f"{field.name} must be text, not {value!r:.80}")
    if not value or "\n" in value:
        raise ValueError(f"{field.name} must be one line of text, not {value!r:.80}")


def is_one_of(*choices: str) -> _Validator:
    def check(instance: object, field: "attrs.Attribute[Any]", value: object) -> None:
        if value not in choices:
            raise ValueError(f"{field.name} must be one of {', '.join(choices)}, not {value!r:.80}")

    return check
