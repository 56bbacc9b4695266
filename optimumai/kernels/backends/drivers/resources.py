"""What a compiled kernel takes from a multiprocessor, and so how many of its threads can be there at once."""

from __future__ import annotations

from dataclasses import dataclass

from optimumai.kernels.backends.drivers import driver
from optimumai.kernels.geometry import WARP_SIZE


@dataclass(frozen=True)
class Resources:
    registers: int  # for each thread
    shared_bytes: int  # for each block, static and dynamic
    local_bytes: int  # for each thread: arrays that could not stay in registers, and spills
    spill_bytes: int
    blocks_per_multiprocessor: int | None = None  # known only on a GPU
    occupancy: float | None = None  # resident warps, as a share of the most that a multiprocessor holds

    @classmethod
    def of(cls, function: int, block_size: int, dynamic_bytes: int, spill_bytes: int) -> Resources:
        """Ask the driver about a loaded function."""
        launch = function, block_size, dynamic_bytes
        blocks = driver.call("cuOccupancyMaxActiveBlocksPerMultiprocessor", *launch)
        threads = blocks * -(-block_size // WARP_SIZE) * WARP_SIZE
        return cls(
            driver.function_attribute(function, "NUM_REGS"),
            driver.function_attribute(function, "SHARED_SIZE_BYTES") + dynamic_bytes,
            driver.function_attribute(function, "LOCAL_SIZE_BYTES"),
            spill_bytes,
            blocks,
            threads / driver.device().threads_per_multiprocessor,
        )

    @property
    def warning(self) -> str:
        if not self.spill_bytes:
            return ""
        return (
            f"each thread needs more than its {self.registers} registers and spills {self.spill_bytes:,} bytes to "
            "memory. Give each thread less to hold, or the block fewer threads."
        )

    def __str__(self) -> str:
        parts = [f"{self.registers} registers", f"{self.shared_bytes:,} B shared"]
        parts += [f"{self.local_bytes:,} B local"] if self.local_bytes else []
        parts += [f"{self.spill_bytes:,} B spilled"] if self.spill_bytes else []
        parts += [f"{self.occupancy:.0%} occupancy"] if self.occupancy is not None else []
        return ", ".join(parts)
