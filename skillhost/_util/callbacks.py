"""Calling a host's function with what it asks for."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, TypeVar

T = TypeVar("T")


def with_deps(function: Callable[..., T], deps: Any) -> Callable[..., T]:
    """The function, with `deps` filled in if it has a parameter of that name."""
    try:
        parameter = inspect.signature(function).parameters.get("deps")
    except ValueError:  # a built-in may have no signature
        return function
    if parameter is None or (deps is None and parameter.default is not parameter.empty):
        return function
    return functools.partial(function, deps=deps)
