import signal

import pytest
from hypothesis import HealthCheck, settings

from optimumai.kernels.frontends import compiling

compiling.TRUSTED = ()  # so the verifier sees the IR of every kernel in every test

# A background job ignores Ctrl-C, and so would the programs that the tests start and interrupt.
if signal.getsignal(signal.SIGINT) == signal.SIG_IGN:
    signal.signal(signal.SIGINT, signal.default_int_handler)

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(params=["lockstep", "threads"])
def engine(request):
    return request.param
