"""Checking a call against a tool's own JSON Schema, so that nobody is asked to approve an invalid call."""

import itertools
from collections.abc import Mapping
from typing import Any

import jsonschema
import referencing

from skillhost._util.log import logger
from skillhost._util.text import shorten
from skillhost.errors import InvalidArgumentsError

_PROBLEMS_SHOWN = 10


def check_against(schema: Mapping[str, Any], arguments: Mapping[str, Any]) -> None:
    """Raise `InvalidArgumentsError` unless the arguments fit.

    If the schema is broken, the check is left to the tool.
    """
    try:
        kind = jsonschema.validators.validator_for(schema, default=jsonschema.Draft202012Validator)
        validator = kind(dict(schema), registry=referencing.Registry())  # an empty one, so no $ref is downloaded
        errors = list(itertools.islice(validator.iter_errors(arguments), _PROBLEMS_SHOWN))
    except Exception as error:
        logger.debug("schema cannot be applied", cause=str(error))
        return
    if errors:
        problems = [
            f"{'.'.join(map(str, error.path)) or 'arguments'}: {shorten(error.message, 200)}" for error in errors
        ]
        raise InvalidArgumentsError(f"Invalid arguments. {'; '.join(problems)}.")
