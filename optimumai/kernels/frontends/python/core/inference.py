"""The end of a pass: check what it assumed about joins and inferred arrays, and record what it learned."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from optimumai.kernels.diagnostics.findings import Unsupported
from optimumai.kernels.frontends.python import errors
from optimumai.kernels.frontends.python.core.builder import Builder
from optimumai.kernels.frontends.python.core.dialect import unified
from optimumai.kernels.frontends.python.core.values import (
    FLOAT32,
    Array,
    Function,
    Scalar,
    ScalarType,
    Storage,
    Value,
    describe,
    is_container,
    leaves,
)
from optimumai.kernels.frontends.python.core.variables import Definition, Join

Web = list[Any]  # definitions and joins that are connected


def settle(b: Builder) -> bool:
    """Update `b.facts`. Returns whether this pass's IR is right as it stands."""
    joined: dict[Any, Any] = {}
    is_right = not b.variables.is_stale
    array_webs = []
    for web in _webs(b.variables.read_joins):
        reads = [member for member in web if isinstance(member, Join) and member.span]
        definitions = [member for member in web if isinstance(member, Definition)]
        _check_alike(b, web, reads, definitions)
        if isinstance(reads[0].value, Scalar):
            is_right &= _settle_scalars(b, web, reads, definitions, joined)
        elif isinstance(reads[0].value, Array):
            is_right &= _settle_arrays(b, web, reads, definitions, joined)
            array_webs.append((reads, definitions))
    for definition, error in b.variables.required:
        if not definition.is_read and definition.key not in joined:
            raise error
    b.facts.joined = joined
    for _ in array_webs:  # an array may be in several webs, so a type can need several rounds to spread
        for _, definitions in array_webs:
            _share_elements(b, [definition.value for definition in definitions])
    for storage in b.storages:
        element = storage.stored or ScalarType(FLOAT32)
        is_right &= b.facts.elements.get(storage.key) == element
        b.facts.elements[storage.key] = element
    if is_right:
        for reads, definitions in array_webs:
            if len({definition.value.dtype for definition in definitions}) > 1:
                raise _conflict(reads[0], "arrays of different dtypes")
    return is_right


def wrong_guess(b: Builder) -> Unsupported | None:
    """After a mistake: it may only come from having taken a name for None, which other paths give a value."""
    guessed = next((join for join in b.variables.read_joins if join.value is None), None)
    return _conflict(guessed, "None or another value") if guessed else None


def _webs(reads: list[Join]) -> list[Web]:
    web_of: dict[Any, Web] = {}
    for read in reads:
        if read in web_of:
            continue
        web = web_of[read] = [read]
        pending = [read]
        while pending:
            for source in pending.pop().sources:
                if source is None or is_container(source):
                    continue
                other = web_of.get(source)
                if other is None:
                    web_of[source] = web
                    web.append(source)
                    if isinstance(source, Join):
                        pending.append(source)
                elif other is not web:
                    small, web = sorted((web, other), key=len)
                    web += small
                    web_of.update(dict.fromkeys(small, web))
    return list({id(web): web for web in web_of.values()}.values())


def _conflict(read: Join, what: str) -> Unsupported:
    return errors.unsupported(
        read.span,
        f"`{read.name[1]}` may hold {what}, depending on the path that a thread took",
        "A variable in a kernel keeps one kind of value across branches and loops. "
        "Start it with a value of that kind (a number such as 0.0, not None), or use two variables.",
    )


def _check_alike(b: Builder, web: Web, reads: list[Join], definitions: list[Definition]) -> None:
    if any(is_container(source) for member in web if isinstance(member, Join) for source in member.sources):
        raise _conflict(reads[0], "tuples or lists of different forms, or none")
    if not definitions:
        raise errors.unset(reads[0].span, reads[0].name[1])
    first = definitions[0].value
    for value in [member.value for member in definitions + reads]:
        if not _alike(first, value):
            raise _conflict(reads[0], f"{describe(first)} or {describe(value)}")


def _alike(first: Value, second: Value) -> bool:
    if type(first) is not type(second):
        return False
    if isinstance(first, Array):
        return (first.ndim, first.storage.is_list) == (second.ndim, second.storage.is_list)
    return (
        first is second or isinstance(first, Scalar) or (not isinstance(first, Function) and first == second)
    )


def _settle_scalars(
    b: Builder, web: Web, reads: list[Join], definitions: list[Definition], joined: dict
) -> bool:
    """Types flow from definitions to the joins that they reach; the need for each type flows back."""
    sources = {x: [y for y in x.sources if y is not None] for x in web if isinstance(x, Join)}
    users: dict[Any, list[Join]] = {member: [] for member in web}
    for join, inputs in sources.items():
        for source in inputs:
            users[source].append(join)
    kinds: dict[Any, Any] = dict.fromkeys(web)
    for kind, starts in _grouped(definitions, lambda x: x.value.type):
        for member in _reached(starts, users):
            kinds[member] = unified(b.dialect, kinds[member], kind)
    for dtype in {kind.dtype for kind in kinds.values() if kind and kind.dtype.kind in "iu"}:
        narrow = ScalarType(dtype)
        for wide, starts in _grouped(definitions, lambda x: b.dialect.holding(narrow, x.value)):  # noqa: B023
            for member in _reached(starts, users) if wide != narrow else ():
                kinds[member] = wide if kinds[member] == narrow else kinds[member]
    joined.update((member.key, kinds[member] if member in sources else []) for member in web)
    if unset := [read for read in reads if kinds[read] is None]:
        raise errors.unset(unset[0].span, unset[0].name[1])
    for dtype, ends in _grouped(reads, lambda read: kinds[read].dtype):
        for member in _reached(ends, sources):
            if isinstance(member, Definition):
                joined[member.key].append(dtype)
    is_written = all(dtype in x.written for x in definitions for dtype in joined[x.key])
    return is_written and all(read.value.type == kinds[read] for read in reads)


def _grouped(members: list[Any], key: Callable[[Any], Any]) -> list[tuple[Any, list[Any]]]:
    groups: dict[Any, list[Any]] = {}
    for member in members:
        groups.setdefault(key(member), []).append(member)
    return list(groups.items())


def _reached(starts: list[Any], edges: dict[Any, list[Any]]) -> set[Any]:
    found, pending = set(starts), list(starts)
    while pending:
        fresh = [x for x in edges.get(pending.pop(), ()) if x not in found]
        found.update(fresh)
        pending += fresh
    return found


def _settle_arrays(
    b: Builder, web: Web, reads: list[Join], definitions: list[Definition], joined: dict
) -> bool:
    is_ragged = len({definition.value.shape for definition in definitions}) > 1
    joined.update((member.key, "ragged" if is_ragged else "array") for member in web)
    is_right = all(definition.written for definition in definitions)
    is_right &= not is_ragged or all(read.value.shape is None for read in reads)
    for head in web:
        if not isinstance(head, Join) or not head.loop:
            continue
        if head.key in b.facts.carried:
            _check_unshared(head, reads[0], b.facts.joined)
        elif head.outlives_round and any(head.loop in storage.loops for storage in _storages(head)):
            b.facts.carried.add(head.key)
            is_right = False
    return is_right


def _storages(binding: Any) -> set[Storage]:
    """Every array that a binding may stand for."""
    found, seen, pending = set(), set(), [binding]
    while pending:
        member = pending.pop()
        if isinstance(member, Join | Definition) and member not in seen:
            seen.add(member)
            if isinstance(member, Join):
                pending += member.sources
            elif isinstance(member.value, Array):
                found.add(member.value.storage)
                pending.append(member.value.join)
    return found


def _check_unshared(head: Join, read: Join, joined: dict) -> None:
    """A list that outlives its round is moved to memory of its own, which no other name may notice."""
    own = _storages(head)
    for binding in leaves(head.loop.bindings):
        is_used = binding.is_read if isinstance(binding, Definition) else binding.key in joined
        if binding is not head and is_used and own & _storages(binding):
            raise errors.unsupported(
                read.span,
                f"`{head.name[1]}` and `{binding.name[1]}` may be one list, and a loop makes that list anew",
                "Make each list once, before the loop, and assign to its elements.",
            )


def _share_elements(b: Builder, arrays: list[Array]) -> None:
    """Arrays that one variable may stand for get one element type."""
    storages = {storage for array in arrays for storage in (array.storage, *_storages(array.join))}
    kind = None
    for storage in storages:
        kind = unified(b.dialect, kind, storage.stored)
    kind = next((storage.element for storage in storages if storage.key is None), kind)
    for storage in storages:
        if storage.key is not None:
            storage.stored = kind
