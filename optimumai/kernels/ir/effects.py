"""What a node does, in the terms that analyses ask about; and how a reader refuses a node that it does not know."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal, NamedTuple, NoReturn, TypeVar

import numpy as np

from optimumai.kernels.diagnostics.findings import AccessKind
from optimumai.kernels.diagnostics.spans import Span

if TYPE_CHECKING:
    from optimumai.kernels.ir.nodes import ArrayVar, Block, Element, Var

Jump = Literal["break", "continue", "return"]
LOOP_JUMPS: tuple[Jump, ...] = ("break", "continue")
Handler = TypeVar("Handler")


class MemoryAccess(NamedTuple):
    kind: AccessKind
    element: Element
    elements: int = 1  # neighbours, from `element` on


class Flops(NamedTuple):
    each: int  # for one thread
    dtype: np.dtype
    span: Span


class Effects(NamedTuple):
    assigns: tuple[Var | ArrayVar, ...] = ()
    access: MemoryAccess | None = None
    meets: Literal["warp", "block", "grid"] | None = None  # the threads that must be here together
    orders_memory: bool = False  # other threads' writes may show from here on
    blocks: tuple[Block, ...] = ()
    jump: Jump | None = None
    ends: tuple[Jump, ...] = ()  # the jumps inside `blocks` that go no further than this statement
    flops: Flops | None = None
    prints: bool = False
    may_fail: bool = False  # it can end the launch

    @property
    def write(self) -> MemoryAccess | None:
        return self.access if self.access and self.access.kind != "load" else None


NO_EFFECTS = Effects()


class UnknownNode(TypeError):
    def __init__(self, reader: str, kind: type) -> None:
        super().__init__(f"{reader} does not know the IR node `{kind.__name__}`")


class Handlers(dict[type, Handler]):
    """One reader's handler for each kind of node."""

    def __init__(self, reader: str, handlers: dict[type, Handler] | None = None) -> None:
        super().__init__(handlers or {})
        self.reader = reader

    def __missing__(self, kind: type) -> NoReturn:
        raise UnknownNode(self.reader, kind)
