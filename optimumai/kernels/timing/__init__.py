"""How long a launch would take on a GPU, and why. docs/timing.md describes the model and its measured error.

`estimating` runs three stages, and each imports only those before it. Read them in this order:

    sampling/   blocks, shapes, long_loops
    compiler/   instructions, numbering, expressions, statements, passes
    machine/    requests, caches, occupancy, prices, schedule, study, analytical, cycles

`gpus` reads the cards, `records` holds the result, and `wording` its words.
"""

from optimumai.kernels.timing.estimating import estimate, estimate_launch
from optimumai.kernels.timing.gpus import Gpu, gpu_named, gpu_names
from optimumai.kernels.timing.records import Estimate, Timeline
from optimumai.kernels.timing.sampling.shapes import NeedsData, Shape
from optimumai.kernels.timing.wording import BOUNDS, LEFT_OUT, STATES, duration

__all__ = [
    "BOUNDS",
    "LEFT_OUT",
    "STATES",
    "Estimate",
    "Gpu",
    "NeedsData",
    "Shape",
    "Timeline",
    "duration",
    "estimate",
    "estimate_launch",
    "gpu_named",
    "gpu_names",
]
