"""Tuples, lists and dicts, which only group values: walking them, and making others of the same form."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, NamedTuple, TypeGuard, TypeVar

T = TypeVar("T")


def is_container(value: object) -> TypeGuard[tuple | dict]:
    return isinstance(value, (tuple, dict))


def is_record(kind: object) -> TypeGuard[type[NamedTuple]]:
    return isinstance(kind, type) and issubclass(kind, tuple) and hasattr(kind, "_fields")


def parts_of(container: Sequence[object] | dict) -> list[tuple[Hashable, object]]:
    return list(container.items() if isinstance(container, dict) else enumerate(container))


def one_or_many(value: object) -> tuple[object, ...]:
    """A shape or an index, which for one axis need not be a tuple."""
    return value if isinstance(value, tuple) else (value,)


def rebuilt(container: tuple | list | dict, parts: list[object]) -> Any:
    """A container of the same kind and keys, with other contents."""
    if isinstance(container, dict):
        return dict(zip(container, parts, strict=True))
    return parts if isinstance(container, list) else tuple.__new__(type(container), parts)


def mapped(value: T, change: Callable[..., Any]) -> T:
    if isinstance(value, (tuple, list, dict)):
        return rebuilt(value, [mapped(part, change) for _, part in parts_of(value)])
    return change(value)


def leaves(value: object, kind: type[T]) -> Iterator[T]:
    """All of this `kind` that it holds, however deep."""
    if is_container(value):
        for _, part in parts_of(value):
            yield from leaves(part, kind)
    elif isinstance(value, kind):
        yield value
