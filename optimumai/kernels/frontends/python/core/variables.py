"""Variables, and the inference of their types.

Each assignment is a `Definition`. Where paths meet, a name is bound to a `Join` of them. A join that is
read has a type that holds all its definitions, and each of them writes the name's IR variable of that type; a
join that nobody reads is free. The type may be known only later in the text (`acc = 0.0` before a loop), so
the kernel is translated again with the `Facts` that the last pass found, until a pass finds nothing new.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from optimumai.kernels import ir
from optimumai.kernels.diagnostics.spans import Span
from optimumai.kernels.frontends.python import errors
from optimumai.kernels.frontends.python.core.dialect import unified
from optimumai.kernels.frontends.python.core.values import (
    UNKNOWN,
    Array,
    Frame,
    Scalar,
    ScalarType,
    Value,
    is_container,
    mapped,
    parts_of,
    rebuilt,
)

if TYPE_CHECKING:
    from optimumai.kernels.frontends.python.core.builder import Builder

Name = tuple[Any, ...]  # a frame's key and a name, then the keys that lead into a tuple or dict
Bindings = dict[Name, Any]  # each a Definition, a Join, or a tuple or dict of them


@dataclass
class Facts:
    """What one pass tells the next, by `Builder.key`."""

    joined: dict[Any, Any] = field(default_factory=dict)  # a join's type; the dtypes of a definition's joins
    elements: dict[Any, ScalarType] = field(default_factory=dict)  # the inferred types of arrays
    read_alone: set[Any] = field(default_factory=set)  # definitions that are also read before they are joined
    carried: set[Any] = field(default_factory=set)  # lists that outlive the round of the loop that made them
    layouts: dict[Any, Any] = field(default_factory=dict)  # of tuples that a loop is the first to assign
    specialised: bool = False  # a size depends on control flow, so decide whatever the launch decides
    mixes_none: bool = False  # a helper gives a value on some paths and None on others
    unrolled: set[Any] = field(default_factory=set)  # comprehensions that cannot fill an array


@dataclass(slots=True, eq=False)
class Definition:
    name: Name
    key: Any
    value: Value  # what a read gives if nothing else reaches it
    written: tuple[Any, ...] = ()  # the dtypes or array types of the variables that it was assigned to
    meaning: Any = None
    is_missing: bool = False  # only the shared variable was written, so `value` cannot be read
    is_read: bool = False


@dataclass(slots=True, eq=False)
class Join:
    name: Name
    sources: list[Any]  # None where the name is unset
    loop: Any = None  # set at the head of a loop, whose end adds more sources
    key: Any = None
    value: Value = None  # what reading it gave
    span: Span | None = None  # where it was first read
    is_merged: bool = False  # it is a source of a later join
    outlives_round: bool = False  # at a loop's head: the last round's value matters while the next one runs


class Variables:
    def __init__(self, b: Builder) -> None:
        self.b = b
        self.bindings: Bindings = {}
        self.reachable = True
        self.read_joins: list[Join] = []
        self.required: list[tuple[Definition, Exception]] = []
        self.is_stale = False  # this pass wrote something that it has since found to be wrong
        self._unknown_layouts: dict[Join, Any] = {}
        self._spellings: dict[Name, dict[Any, str]] = {}

    def hidden(self, name: str) -> Name:
        """A variable that the learner did not write."""
        return self.b.key(name), name

    def spelling(self, name: Name, kind: Any) -> str:
        """The IR's name for a variable while it holds this dtype or array type."""
        spellings = self._spellings.setdefault(name[:2], {})
        if (name[2:], kind) not in spellings:
            own = name[0] == self.b.calls[0][0].key
            spellings[name[2:], kind] = self.b.unique("_".join(map(str, name[1:])), own)
        return spellings[name[2:], kind]

    def spellings(self, name: Name) -> set[str]:
        return set(self._spellings.get(name, {}).values())

    def will_join(self, name: Name) -> bool:
        """Whether the next definition of `name` shares its variable with another."""
        return self.b.next_key(name) in self.b.facts.joined

    # Assigning

    def define(self, name: Name, value: Value, lasting: bool = False) -> None:
        """Bind a name. A `lasting` value does not change while the name is bound to it, so needs no copy."""
        self.bindings[name] = self._define(name, value, lasting)

    def _define(self, name: Name, value: Value, lasting: bool) -> Any:
        self.b.spend(1)
        if is_container(value):
            return rebuilt(
                value, [self._define((*name, key), part, lasting) for key, part in parts_of(value)]
            )
        definition = Definition(name, self.b.key(name), value)
        if isinstance(value, Scalar):
            self._assign(definition, lasting)
        elif isinstance(value, Array):
            self._bind(definition, lasting)
        else:
            definition.value = self.b.freeze(value)
        return definition

    def _assign(self, definition: Definition, lasting: bool) -> None:
        b, value = self.b, definition.value
        joined = b.facts.joined.get(definition.key)
        dtypes = joined if isinstance(joined, list) else []
        if not (isinstance(value.expr, ir.Const) or lasting and isinstance(value.expr, ir.Var | ir.Id)):
            definition.meaning = value.expr
            if len(dtypes) != 1 or dtypes == [value.dtype] or definition.key in b.facts.read_alone:
                value = definition.value = Scalar(self._write(definition, value, value.dtype), value.weak)
            else:
                definition.is_missing = True
        for dtype in dtypes:
            if dtype not in definition.written:
                self._write(definition, value, dtype)

    def _write(self, definition: Definition, value: Scalar, dtype: Any) -> ir.Var:
        variable = ir.Var(self.spelling(definition.name, dtype), dtype)
        self.b.emit(ir.Assign(variable, self.b.cast(value, dtype), self.b.span))
        definition.written += (dtype,)
        return variable

    def _bind(self, definition: Definition, lasting: bool) -> None:
        array = definition.value
        is_lasting = array.fixed or lasting and isinstance(array.base, ir.ArrayVar)
        if is_lasting:
            array = definition.value = self.b.freeze(array) if array.prefix else array
        if not is_lasting or definition.key in self.b.facts.joined:
            expr = array.expr
            variable = ir.ArrayVar(self.spelling(definition.name, expr.type), expr.type)
            self.b.emit(ir.Bind(variable, expr, self.b.span))
            definition.written = (expr.type,)
            if not is_lasting:
                definition.meaning = expr
                definition.value = Array(variable, array.storage, array.shape, join=array.join)

    def require_read(self, name: Name, error: Exception) -> None:
        """Raise `error` at the end of the pass, unless the number just assigned to `name` is ever used."""
        self.required.append((self.bindings[name], error))

    def forget(self, frame: Frame) -> None:
        """Drop a finished call's variables, so that later branches need not merge them."""
        if not frame.captured:
            for name in frame.names:
                self.bindings.pop((frame.key, name), None)

    def unset_again(self, position: int, first_read: int, owns: Callable[[Name], bool]) -> None:
        """Code from `position` on may run many times, and what one run sets must not seem set in the next.
        `owns` picks its own variables, among the joins read from `first_read` on."""
        reads: dict[str, list[Join]] = {}
        for join in self.read_joins[first_read:]:
            if owns(join.name) and isinstance(join.value, Scalar | Array):
                variable: Any = join.value.expr
                reads.setdefault(variable.name, []).append(join)
        self.b.statements[position:position] = [
            ir.Forget(joins[0].value.expr, self.b.span) for joins in reads.values() if _may_be_unset(joins)
        ]

    # Reading

    def read(self, name: Name) -> Value:
        return mapped(self.bindings[name], self._read)

    def _read(self, binding: Definition | Join) -> Value:
        self.b.spend(1)
        if isinstance(binding, Join):
            if binding.span is None:
                binding.value, binding.span = self._resolve(binding), self.b.span
                self.read_joins.append(binding)
            value = binding.value
            if isinstance(value, Scalar) and isinstance(value.expr, ir.Var):
                return Scalar(ir.Var(value.expr.name, value.dtype, self.b.span), value.weak)
            return value
        value, binding.is_read = binding.value, True
        if binding.meaning is None:
            return value
        if isinstance(value, Array):
            value = replace(value, base=replace(value.base))
            self.b.meanings[value.base] = binding.meaning
            return value
        self.b.facts.read_alone.add(binding.key)
        self.is_stale |= binding.is_missing
        variable = ir.Var(self.spelling(binding.name, value.dtype), value.dtype, self.b.span)
        self.b.meanings[variable] = binding.meaning
        return Scalar(variable, value.weak)

    def _resolve(self, join: Join) -> Value:
        """The best guess at a join's value from the sources seen so far. `inference` checks it afterwards."""
        facts, kind, others = self.b.facts, None, []
        pending: list[Any] = [join]
        seen: set[Any] = {join}
        while pending:
            binding = pending.pop()
            if isinstance(shared := facts.joined.get(binding.key), ScalarType):
                kind = unified(self.b.dialect, kind, shared)
            if isinstance(binding, Join) and binding.span is None:
                fresh = [x for x in binding.sources if isinstance(x, Definition | Join) and x not in seen]
                seen.update(fresh)
                pending += reversed(fresh)
            elif isinstance(binding.value, Scalar):
                kind = unified(self.b.dialect, kind, binding.value.type)
            else:
                others.append(binding.value)
        self._learn_layout([x for x in seen if isinstance(x, Join)])
        arrays = [value for value in others if isinstance(value, Array)]
        if arrays:
            first = arrays[0]
            array_type = ir.ArrayType(first.dtype, first.ndim)
            is_same_shape = facts.joined.get(join.key) != "ragged" and all(
                x.shape == first.shape for x in arrays
            )
            variable = ir.ArrayVar(self.spelling(join.name, array_type), array_type)
            return Array(variable, first.storage, first.shape if is_same_shape else None, join=join)
        if others and kind is None:
            return others[0]
        dtype, weak = kind or UNKNOWN
        return Scalar(ir.Var(self.spelling(join.name, dtype), dtype), weak)

    def _learn_layout(self, joins: list[Join]) -> None:
        """A name that was unset before a loop may turn out to be a tuple, which needs a join for each item."""
        keys = [self._unknown_layouts[join] for join in joins if join in self._unknown_layouts]
        tuples = [source for join in joins for source in join.sources if is_container(source)]
        if keys and tuples:
            self.b.facts.layouts.update(dict.fromkeys(keys, mapped(tuples[0], lambda _: None)))
            raise errors.Restart

    # Where paths part and meet

    def snapshot(self) -> Bindings | None:
        return dict(self.bindings) if self.reachable else None

    def resume(self, *paths: Bindings | None) -> None:
        """Go on from wherever any of these snapshots was taken."""
        live = [path for path in paths if path is not None]
        self.reachable = bool(live)
        if live:
            self.bindings = merged = dict(live[0])
            self.b.spend(len(merged) * len(live) // 64)
            if len(live) > 1:
                for name in {name: None for path in live for name in path}:
                    first = merged.get(name)
                    if any(path.get(name) is not first for path in live):
                        merged[name] = self._merge(name, [path.get(name) for path in live])

    def _merge(self, name: Name, sources: list[Any]) -> Any:
        first = next(source for source in sources if source is not None)
        if is_container(first) and all(source is None or _same_layout(first, source) for source in sources):
            parts = [self._merge((*name, key), [x and x[key] for x in sources]) for key, _ in parts_of(first)]
            return rebuilt(first, parts)
        return self._join(name, sources)

    def _join(self, name: Name, sources: list[Any], loop: Any = None) -> Join:
        for source in sources:
            if isinstance(source, Join):
                source.is_merged = True
        return Join(name, sources, loop, self.b.key(("head" if loop else "join", name)))

    def open_loop(self, names: list[Name], loop: Any) -> Bindings:
        """Bind each name that a loop assigns to a join of its value so far and, later, the last round's."""

        def head(name: Name, entry: Any) -> Any:
            if is_container(entry):
                return rebuilt(entry, [head((*name, key), part) for key, part in parts_of(entry)])
            return self._join(name, [entry], loop)

        heads = {}
        for name in names:
            key = self.b.key(("layout", name))
            heads[name] = head(name, self.bindings.get(name, self.b.facts.layouts.get(key)))
            if name not in self.bindings and key not in self.b.facts.layouts:
                self._unknown_layouts[heads[name]] = key
        self.bindings.update(heads)
        return heads

    def close_loop(self, heads: Bindings, ends: list[Bindings | None]) -> None:
        def close(head: Any, end: Any) -> None:
            if isinstance(head, Join):
                head.sources.append(end)
                head.outlives_round |= bool(head.span or head.is_merged or end is head or head.loop.breaks)
            else:
                matches = _same_layout(head, end)
                for key, part in parts_of(head):
                    close(part, end[key] if matches else ())

        for end in ends:
            if end is not None:
                for name, head in heads.items():
                    close(head, end[name])


def _may_be_unset(joins: list[Join]) -> bool:
    seen, pending = set(joins), list(joins)
    while pending:
        for source in pending.pop().sources:
            if source is None:
                return True
            if isinstance(source, Join) and source not in seen:
                seen.add(source)
                pending.append(source)
    return False


def _same_layout(first: Any, second: Any) -> bool:
    if type(first) is not type(second):
        return False
    return list(first) == list(second) if isinstance(first, dict) else len(first) == len(second)
