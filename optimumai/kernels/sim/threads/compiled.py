"""Run a kernel's IR, one generated Python function to a thread."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any
from weakref import WeakKeyDictionary

from optimumai.kernels import ir
from optimumai.kernels.diagnostics.spans import Span
from optimumai.kernels.ir.analysis import facts_of
from optimumai.kernels.sim.lanes import Chunk
from optimumai.kernels.sim.machine import Machine, static_bytes
from optimumai.kernels.sim.memory.allocations import Array
from optimumai.kernels.sim.threads.hangs import Loop
from optimumai.kernels.sim.threads.places import Moment, Place
from optimumai.kernels.sim.threads.residency import Residency
from optimumai.kernels.sim.threads.scheduler import ChunkCode, run_launch
from optimumai.kernels.sim.threads.translate import Translation, Translator, WhileLoop
from optimumai.kernels.sim.threads.views import ThreadView

# What steers a loop depends on which arguments overlap, so there is a translation for each way that they do.
_TRANSLATIONS: WeakKeyDictionary[ir.Kernel, dict[Hashable, Translation]] = WeakKeyDictionary()


def run(machine: Machine, first_blocks: Sequence[int] = ()) -> None:
    """Run the whole launch, beginning with the blocks in which lockstep met something that it could not
    judge."""
    kernel = machine.kernel
    assert kernel is not None
    translation = _translate(kernel, machine)
    syncs_grid = facts_of(kernel).syncs_grid
    steering = [machine.arguments.get(root) for loop in translation.loops for root in loop.steering_roots]
    residency = Residency(
        machine,
        first_blocks,
        static_bytes(kernel, "shared") + machine.geometry.shared_bytes,
        static_bytes(kernel, "local"),
        syncs_grid or any(array is not None and array.memory.mutable for array in steering),
        syncs_grid,
    )
    run_launch(machine, residency, lambda chunk: _bind(translation, machine, chunk), kernel.span)


def _translate(kernel: ir.Kernel, machine: Machine) -> Translation:
    first_name: dict[Hashable, str] = {}
    storage = {
        name: first_name.setdefault(array.memory, name)
        for name, array in machine.arguments.items()
        if isinstance(array, Array)
    }
    storage.update(
        {
            a.variable.name: first_name.setdefault("dynamic", a.variable.name)
            for a in kernel.allocations
            if a.shape is None
        }
    )
    translations, key = _TRANSLATIONS.setdefault(kernel, {}), tuple(storage.items())
    if key not in translations:
        translations[key] = Translator(kernel, lambda root: storage.get(root, root)).translate()
    return translations[key]


def _bind(translation: Translation, machine: Machine, chunk: Chunk) -> ChunkCode:
    bound = machine.arguments | machine.allocate(chunk)
    arguments = [bound[name] for name in translation.argument_names]
    namespace: dict[str, Any] = translation.namespace | {
        "arguments": [ThreadView(value.view()) if isinstance(value, Array) else value for value in arguments],
        "loops": [_over_memory(loop, bound) for loop in translation.loops],
    }
    exec(translation.code, namespace)

    def blame(moment: Moment, place: Place) -> Span:
        """Of the loops around this place, a `while` before a `for`, and then the one that has gone round
        most."""
        loops = [
            (translation.places[number], laps) for number, laps in zip(moment[::2], moment[1::2], strict=True)
        ]
        return max(loops, key=lambda loop: (loop[0].open_ended and loop[1] > 0, loop[1]))[0].span

    # Popped, or the function and its namespace would keep each other, and the chunk's memory, alive.
    return ChunkCode(namespace.pop("thread"), blame, translation.works, translation.work_prices)


def _over_memory(loop: WhileLoop, arrays: dict[str, Array]) -> Loop:
    steered_by = frozenset(memory for root in loop.steering_roots if (memory := arrays[root].memory).mutable)
    written = frozenset(
        memory for root in loop.written_roots if (memory := arrays[root].memory).space != "local"
    )
    return Loop(loop.place, steered_by, written - steered_by)
