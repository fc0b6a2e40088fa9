"""Pools of threads, in which each thread runs a whole step of the work.

This keeps the cores busier than torch's own threads do, which share out single operations.
"""

import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import copy_context
from functools import cache
from typing import TypeVar

import torch

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")

CORES = torch.get_num_threads()
"""The number of cores that this process may use. `OMP_NUM_THREADS` sets it."""
COUNT = min(CORES, 8)
"""The number of threads that compute. More than eight would mostly wait for Python's global interpreter lock."""
_NAME = "inference-step"


def in_order(step: Callable[[Item], Outcome], items: Iterable[Item], at_once: int | None = None) -> Iterator[Outcome]:
    """Run `step` on each item in a pool, and yield the outcomes in order, like `map`.

    The pool has a thread for each core, or `at_once` threads for steps that spend time waiting. It runs only a few
    items ahead of its consumer, which bounds memory. Called from a thread of a pool, it does the work in that thread,
    since waiting for the others could deadlock.
    """
    if threading.current_thread().name.startswith(_NAME):
        yield from map(step, items)
        return
    running: deque[Future[Outcome]] = deque()
    threads = at_once or COUNT
    for item in items:
        running.append(pool(threads).submit(copy_context().run, step, item))
        if len(running) > threads + COUNT:
            yield running.popleft().result()
    while running:
        yield running.popleft().result()


@cache
def pool(threads: int) -> ThreadPoolExecutor:
    """Return this process's pool of so many threads. torch uses no further threads in them."""
    # The network's thread needs the interpreter's lock between its steps, so the wait for that must be short.
    sys.setswitchinterval(0.0002)
    return ThreadPoolExecutor(threads, _NAME, initializer=torch.set_num_threads, initargs=(1,))


def beside() -> ThreadPoolExecutor:
    """A thread for one long job. As in the pool, torch uses no further threads there, so no score depends on them."""
    return ThreadPoolExecutor(1, initializer=torch.set_num_threads, initargs=(1,))
