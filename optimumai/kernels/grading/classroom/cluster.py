"""The same job on a Dask cluster. Its machines need this package, and none of the instructor's files.

A Dask worker hands each request to a process of ours, so a submission that has to be killed spares it.
"""

from __future__ import annotations

import uuid
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from typing import Any

from optimumai.kernels.grading.classroom.marking import Mark
from optimumai.kernels.grading.classroom.workers import MarkingPool, Request, Start, grader_digest
from optimumai.kernels.grading.errors import ChallengeError

_workers: dict[str, MarkingPool] = {}  # on a Dask worker, for each job that it serves


@contextmanager
def on_cluster(address: str, timeout: float) -> Iterator[Start]:
    try:
        from distributed import Client
    except ImportError:
        remedy = 'From a clone of optimumai: pip install ".[dask]"'
        raise ChallengeError(f"--scheduler needs Dask. {remedy}") from None
    try:
        client = Client(address, set_as_default=False)
    except (OSError, ValueError) as error:
        raise ChallengeError(f"cannot reach a Dask scheduler at {address}: {error}") from None
    job, digest = uuid.uuid4().hex, grader_digest()
    running: list[object] = []

    def start(request: Request) -> Future[Mark]:
        future: Future[Mark] = Future()
        remote = client.submit(_mark, job, digest, request, timeout, pure=False, priority=-len(running))
        remote.add_done_callback(lambda done: future.set_result(_outcome(done)))
        running.append(remote)
        return future

    with client:
        _check(client, digest)
        try:
            yield start
        finally:
            with suppress(Exception):  # the cluster may be gone, and its workers' processes with it
                client.cancel(running)
                client.run(_finish, job, on_error="ignore")


def _check(client: Any, digest: str) -> None:
    remedy = "Install the same optimumai on every machine of the cluster."
    try:
        digests = client.run(grader_digest)
    except Exception as error:
        raise ChallengeError(f"the cluster cannot load optimumai ({error}). {remedy}") from None
    if others := [address for address, theirs in digests.items() if theirs != digest]:
        raise ChallengeError(f"the Dask worker {others[0]} has another version of optimumai. {remedy}")


def _outcome(remote: Future[Mark]) -> Mark:
    try:
        return remote.result()
    except BaseException as error:  # a cancelled future raises no Exception
        return Mark.not_graded(f"the cluster lost it, with {type(error).__name__}")


def _mark(job: str, digest: str, request: Request, timeout: float) -> Mark:
    if digest != grader_digest():  # it joined after the check
        return Mark.not_graded("its Dask worker has another version of optimumai")
    return _workers.setdefault(job, MarkingPool()).mark(request, timeout)


def _finish(job: str) -> None:
    _workers.setdefault(job, MarkingPool()).close()
