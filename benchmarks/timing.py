"""Times contenders in processes of their own, taking turns so that noise falls on all alike."""

import itertools
import multiprocessing
import os
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from typing import Any, NamedTuple
from unittest import mock

from benchmarks.contenders import Contender, Ours, Problem, Torch
from thct_jax.huge_pages import HUGE_PAGES

TIMINGS = 3  # Of each job. The best counts.


class Job(NamedTuple):
    size: str
    task: str
    library: str
    form: str


Results = dict[Job, dict[str, float]]


def time_call(
    call: Callable[[], Any], contender: Contender, seconds: float, each_waits: bool = False
) -> float:
    """The mean time of a call over about `seconds`, after one that warms memory and caches."""

    def run(count: int) -> float:
        start = time.perf_counter()
        for _ in range(count):
            result = call()
            if each_waits:
                contender.wait(result)
        contender.wait(result)
        return (time.perf_counter() - start) / count

    run(1)
    first = run(1)
    return run(int(seconds / first)) if 2 * first < seconds else first


def process(huge_pages: bool = True) -> ProcessPoolExecutor:
    """A new process, by default with the memory setting that `thct` gives itself."""
    pool = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
    with mock.patch.dict(os.environ, HUGE_PAGES if huge_pages else {}):
        pool.submit(int)  # Starts the process while the variables are set.
    return pool


def in_new_process(function: Callable[..., Any], *arguments: Any) -> Any:
    with process() as pool:
        return pool.submit(function, *arguments).result()


def measure(jobs: Sequence[Job], batch: int, rounds: int) -> Results:
    """Compiles every job, then times one at a time, in `rounds` turns."""
    pools, results = {}, {}
    for job in jobs:
        pools[job] = process(huge_pages=job.form != "plain")
        results[job] = {"compile": pools[job].submit(_Worker.start, job, batch).result()}
    for turns_left, job in itertools.product(reversed(range(rounds)), jobs):
        results[job] |= pools[job].submit(_Worker.take_turn, TIMINGS // rounds).result()
        if not turns_left:
            pools[job].shutdown()
            print(*job, {key: round(value, 5) for key, value in results[job].items()}, flush=True)
    return results


class _Worker:
    """The compiled job that a worker process holds between its turns."""

    current: "_Worker"

    def __init__(self, job: Job, batch: int):
        kind = Ours if job.library == "jax" else Torch
        self.contender: Contender = kind(Problem.of(job.size, batch), job.form)
        start = time.perf_counter()
        self.call = self.contender.compile(job.task)
        self.compile_seconds = time.perf_counter() - start
        self.each_waits = job.task == "latency"
        self.steps = self.contender.steps_per_call if job.task == "train" else 1
        self.times: list[float] = []

    @classmethod
    def start(cls, job: Job, batch: int) -> float:
        cls.current = cls(job, batch)
        return cls.current.compile_seconds

    @classmethod
    def take_turn(cls, count: int) -> dict[str, float]:
        worker = cls.current
        for _ in range(count):
            seconds = time_call(worker.call, worker.contender, 0.2, worker.each_waits)
            worker.times.append(seconds / worker.steps)
        return {"seconds": min(worker.times), "gigabytes": worker.contender.peak_bytes() / 1e9}
