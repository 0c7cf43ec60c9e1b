"""Parses many raw files on all cores, in order and in bounded memory."""

import collections
import itertools
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from typing import TypeVar

from thct_jax.errors import UserError
from thct_jax.formats.archives import RawFile
from thct_jax.progress import Progress

Parsed = TypeVar("Parsed")
_MIN_BYTES = 32 * 2**20  # Less than this is parsed before workers would start.
_BYTES_IN_TASK = 4 * 2**20
_BYTES_AT_ONCE = 2**30  # Of raw text, in all workers together.
_parse_task: Callable[[range], list]  # Set in each worker.


def parse_all(parse: Callable[[bytes, str], Parsed], files: Sequence[RawFile]) -> Iterator[Parsed]:
    """Yields `parse(content, source)` of each file, and shows the progress."""

    def parse_task(indices: range) -> list[Parsed]:
        return [parse(files[index].read(), files[index].source) for index in indices]

    largest = max((file.size for file in files), default=0) + 1
    step = max(_BYTES_IN_TASK // largest, 1)
    tasks = (range(len(files))[start : start + step] for start in range(0, len(files), step))
    workers = min(_cores(), _BYTES_AT_ONCE // (step * largest))
    parallel = workers > 1 and sum(file.size for file in files) >= _MIN_BYTES
    with Progress("Reading", len(files), "files") as progress:
        for parsed in _map(parse_task, tasks, workers) if parallel else map(parse_task, tasks):
            yield from parsed
            progress.advance(len(parsed))


def _cores() -> int:
    """Those that a scheduler or `taskset` allows."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _map(function: Callable[[range], list], tasks: Iterator[range], workers: int) -> Iterator[list]:
    # Forked workers inherit the list of files, and do not import the main program again.
    context = multiprocessing.get_context("fork")
    pool = ProcessPoolExecutor(workers, context, _start_worker, (function,))
    submitted = (pool.submit(_run, task) for task in tasks)
    try:
        pending: collections.deque[Future] = collections.deque()
        pending.extend(itertools.islice(submitted, 2 * workers))
        while pending:
            yield pending.popleft().result()
            pending.extend(itertools.islice(submitted, 1))
    except BrokenProcessPool as error:
        raise UserError(
            "A process that read raw files was killed, most likely for lack of memory. "
            "Allow more memory, or fewer cores."
        ) from error
    finally:
        pool.shutdown(cancel_futures=True)


def _start_worker(function: Callable[[range], list]) -> None:
    global _parse_task
    _parse_task = function
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent answers Ctrl-C.
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    """An orphan would wait for ever, and hold the lock on the data set."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _run(task: range) -> list:
    return _parse_task(task)
