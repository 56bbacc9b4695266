"""How long a launch would take on a GPU, and why. docs/timing.md describes the model and its measured error.

Read in this order: sampling; compiler (with values, expressions, tidying); requests and caches; prices; schedule;
analytical; cycles.
"""

from optimumai.kernels.timing.estimating import estimate, estimate_launch
from optimumai.kernels.timing.gpus import Gpu, gpu_named, gpu_names
from optimumai.kernels.timing.records import BOUNDS, STATES, Estimate, Timeline
from optimumai.kernels.timing.sampling.shapes import NeedsData, Shape
from optimumai.kernels.timing.wording import LEFT_OUT, duration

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
