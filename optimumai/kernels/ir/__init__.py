"""The typed IR: what front ends write, and all that the engines, the time model and the emitters read."""

from optimumai.kernels.ir.nodes import *  # noqa: F403
from optimumai.kernels.ir.readers import *  # noqa: F403
from optimumai.kernels.ir.statements import *  # noqa: F403
