"""All of dpfast's threads start here. Results come back in order, and no thread is left over."""

import math
import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache, partial
from pathlib import Path
from typing import TypeVar

from dpfast.runtime.cgroups import cpu_quotas

MOST_AHEAD = 8
_Result = TypeVar("_Result")


def usable_cores() -> int:
    """Return how many cores this process may run on, and has the quota to keep busy."""
    if hasattr(os, "sched_getaffinity"):
        return math.ceil(min(len(os.sched_getaffinity(0)), _quota()))
    return os.cpu_count() or 1


@cache
def _quota() -> float:
    """Read once, since every new generator asks."""
    return min(cpu_quotas(Path("/")), default=math.inf)


def run_all(tasks: Sequence[Callable[[], _Result]]) -> list[_Result]:
    """Run each task on a thread of its own, the first on the caller's.

    After an error or Ctrl-C, wait for the others before raising it.
    """
    if len(tasks) < 2:
        return [task() for task in tasks]
    with ThreadPoolExecutor(len(tasks) - 1, "dpfast") as pool:
        others = [pool.submit(task) for task in tasks[1:]]
        return [tasks[0](), *(other.result() for other in others)]


def share_out(work: Callable[[range], _Result], count: int, threads: int) -> list[_Result]:
    """Cut range(count) into one run for each thread, and return their results in order."""
    threads = max(1, min(threads, count))
    runs = [range(count * i // threads, count * (i + 1) // threads) for i in range(threads)]
    return run_all([partial(work, run) for run in runs])


def in_order(tasks: Iterator[Callable[[], _Result]], threads: int) -> Iterator[_Result]:
    """Run tasks ahead of the caller, who counts as a thread, but never far ahead."""
    if threads == 1:
        yield from (task() for task in tasks)
        return
    pending: deque[Future[_Result]] = deque()
    workers = min(threads, MOST_AHEAD)
    pool = ThreadPoolExecutor(workers, "dpfast")
    try:
        for task in tasks:
            pending.append(pool.submit(task))
            if len(pending) >= workers:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
