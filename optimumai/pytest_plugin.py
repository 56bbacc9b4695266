"""`pytest --optimumai` runs a project's `numba.cuda` tests on the simulator.

pytest loads this module in every project, so without the flag it imports nothing more and changes nothing.
"""

from __future__ import annotations

from argparse import Namespace
from contextlib import ExitStack

import pytest

_ACTIVE = pytest.StashKey[bool]()


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("optimumai", "running numba.cuda code without a GPU")
    group.addoption("--optimumai", action="store_true", help="Resolve numba.cuda to optimumai's simulator.")
    group.addoption(
        "--optimumai-no-checks",
        action="store_true",
        help="As --optimumai, without the checks for races and uninitialized values.",
    )
    group.addoption("--optimumai-max-steps", type=int, metavar="N", help="The step budget of each launch.")


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    """A conftest.py may import the project's kernels, so the aliases go in before any is read."""
    _activate(early_config, early_config.known_args_namespace)


def pytest_configure(config: pytest.Config) -> None:
    _activate(config, config.option)  # for a plugin that was registered too late for the hook above


def pytest_report_header(config: pytest.Config) -> list[str]:
    if _ACTIVE not in config.stash:
        return []
    checks = "off" if config.option.optimumai_no_checks else "on"
    return [f"optimumai: numba.cuda is simulated, with checks {checks}"]


def _activate(config: pytest.Config, options: Namespace) -> None:
    if _ACTIVE in config.stash or not (options.optimumai or options.optimumai_no_checks):
        return
    from optimumai.cuda.aliases import numba_on_simulator

    stack = ExitStack()
    checks, max_steps = not options.optimumai_no_checks, options.optimumai_max_steps
    stack.enter_context(numba_on_simulator(checks=checks, max_steps=max_steps))
    config.add_cleanup(stack.close)
    config.stash[_ACTIVE] = True
