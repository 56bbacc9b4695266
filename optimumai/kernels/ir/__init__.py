"""The typed IR: what front ends write, and all that the engines, the time model and the emitters read."""

from optimumai.kernels.ir.effects import Effects as Effects
from optimumai.kernels.ir.effects import Handlers as Handlers
from optimumai.kernels.ir.effects import UnknownNode as UnknownNode
from optimumai.kernels.ir.nodes import *  # noqa: F403
