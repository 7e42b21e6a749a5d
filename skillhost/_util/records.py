"""`attrs.frozen` for the classes that every start has to define.

attrs writes and compiles the source of `__eq__`, `__hash__` and `__repr__` for each class, and builds the class a
second time to give it slots. For twenty classes that is a tenth of a short program's run. Here all classes share one
slower version of those methods, so use it only for records that are few and seldom compared.
"""

from typing import TYPE_CHECKING, Any

import attrs

if TYPE_CHECKING:
    from attrs import frozen as frozen
else:

    def frozen(*, kw_only=False):
        def decorate(cls):
            cls.__eq__, cls.__hash__, cls.__repr__ = _equal, _hash, _repr
            return attrs.frozen(cls, kw_only=kw_only, eq=False, repr=False, slots=False)

        return decorate


def _compared_values(record: Any) -> tuple[object, ...]:
    return tuple(getattr(record, field.name) for field in attrs.fields(type(record)) if field.eq)


def _equal(record: Any, other: object) -> Any:
    return _compared_values(record) == _compared_values(other) if type(other) is type(record) else NotImplemented


def _hash(record: Any) -> int:
    return hash(_compared_values(record))


def _repr(record: Any) -> str:
    shown = (f"{field.name}={getattr(record, field.name)!r}" for field in attrs.fields(type(record)) if field.repr)
    return f"{type(record).__name__}({', '.join(shown)})"
