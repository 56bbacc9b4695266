"""All that is known of a launch before a GPU is named: the sample, the code, and the use of memory."""

from __future__ import annotations

from collections import Counter, defaultdict
from functools import cached_property
from itertools import count

import numpy as np

from optimumai.kernels import ir
from optimumai.kernels.sim.limits import shared_bytes
from optimumai.kernels.timing.compiler import instructions as isa
from optimumai.kernels.timing.compiler.instructions import BasicBlock, Instruction, MachineCode, MemoryRef
from optimumai.kernels.timing.compiler.statements import compile_for_timing
from optimumai.kernels.timing.gpus import Gpu
from optimumai.kernels.timing.machine.caches import Caches
from optimumai.kernels.timing.machine.prices import Price, Prices
from optimumai.kernels.timing.machine.requests import Requests
from optimumai.kernels.timing.machine.schedule import reorder
from optimumai.kernels.timing.records import Occupancy
from optimumai.kernels.timing.sampling.blocks import Sample


class Study:
    def __init__(self, kernel: ir.Kernel | None, sample: Sample) -> None:
        self.kernel, self.sample, self.geometry = kernel, sample, sample.geometry
        self.requests = [Requests(site, sample) for site in sample.patterns]
        self.caches = Caches(sample, self.requests)
        self.code = compile_for_timing(kernel, sample) if kernel else self._accesses_alone()
        self.shared_bytes = shared_bytes(kernel, self.geometry) if kernel else self.geometry.shared_bytes
        self.blocks = list(isa.blocks_in(self.code.body))
        self.work = np.zeros(sample.shape)  # instructions, by typical block and warp
        for block in self.blocks:
            reorder(block)
            counts = sample.count(block.trigger) / (self.code.copies[block.trigger] or 1)
            self.work += counts * len(block.instructions)
            block.runs, block.most_runs = float(counts.sum(axis=1).mean()), float(counts.max(axis=1).mean())

    def prices(self, gpu: Gpu, occupancy: Occupancy) -> dict[Instruction, Price]:
        prices = Prices(gpu, self.sample, self.requests, self.caches.misses(gpu, occupancy))
        return {each: prices.of(each, *counts) for each, counts in self._accesses.items()}

    @cached_property
    def _accesses(self) -> dict[Instruction, tuple[float, int]]:
        """How often a thread block issues each one's access, and how many copies of it are under way together."""
        issued: dict[ir.Node | None, float] = defaultdict(float)
        groups: dict[Instruction, tuple[ir.Node | None, BasicBlock, int]] = {}
        for block in self.blocks:
            loads_before: dict[Instruction, int] = {}
            least = 0
            for each in block.instructions:
                before = (loads_before.get(it, 0) + (it.kind == "load") for it in each.operands)
                loads_before[each] = max([least, *before])
                least = loads_before[each] if each.cost.branches else least
                groups[each] = each.access.node if each.access else None, block, loads_before[each]
                issued[groups[each][0]] += block.runs
        sizes = Counter(groups.values())
        return {each: (issued[group[0]] or 1, sizes[group]) for each, group in groups.items()}

    def _accesses_alone(self) -> MachineCode:
        """Without IR only the accesses are seen. Each is taken to be used at once."""
        body: isa.Body = []
        numbers, warps = count(), self.geometry.warps_per_block
        for requests in self.requests:
            site = requests.site
            place: ir.Node = site  # type: ignore[assignment]
            self.sample.counts[place] = self.sample.count(None) * requests.count / warps
            access = Instruction(site.kind, isa.PLAIN, [], site.span, next(numbers), site.kind)
            access.access = MemoryRef(place, place, requests.array.memory.space, site.size, True)
            waits_for = [access] if site.kind == "load" else []
            use = Instruction("use", isa.PLAIN.times(2), waits_for, site.span, next(numbers))
            body.append(BasicBlock(place, 0, [access, use]))
        return MachineCode(body, Counter(), 32)
