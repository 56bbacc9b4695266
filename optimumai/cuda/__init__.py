"""`from optimumai import cuda` stands in for `from numba import cuda`, and needs neither Numba nor a GPU.

The host side is in this package. What kernels can say is the cuda dialect, in `kernels/frontends/python/numba`.
Two names are not Numba's: `last_run()` gives the latest launch, and `settings()` sets launch options.
"""

from optimumai.cuda import config, cudadrv, random, types  # noqa: F401
from optimumai.cuda.api import *  # noqa: F403
from optimumai.cuda.args import In, InOut, Out  # noqa: F401
from optimumai.cuda.cudadrv import devicearray, devices, driver  # noqa: F401
from optimumai.cuda.decorators import jit  # noqa: F401
from optimumai.cuda.errors import CudaSupportError, KernelError, KernelWarning  # noqa: F401
from optimumai.cuda.reduction import Reduce
from optimumai.cuda.session import last_run, settings  # noqa: F401
from optimumai.cuda.unsupported import refuse_other_names
from optimumai.cuda.vectorizers import guvectorize, vectorize  # noqa: F401
from optimumai.kernels.frontends.python.numba.names import *  # noqa: F403

reduce = Reduce
__getattr__ = refuse_other_names(globals())
