"""A pool with one thread for each core, in which each thread runs a whole step of the work.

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

COUNT = min(torch.get_num_threads(), 8)
"""The number of threads. More than eight would mostly wait for Python's global interpreter lock."""
_NAME = "inference-step"


def in_order(step: Callable[[Item], Outcome], items: Iterable[Item]) -> Iterator[Outcome]:
    """Run `step` on each item in the pool, and yield the outcomes in order, like `map`.

    It runs only a few items ahead of its consumer, which bounds memory. Called from a thread of the pool, it does the
    work in that thread, since waiting for the others could deadlock.
    """
    if threading.current_thread().name.startswith(_NAME):
        yield from map(step, items)
        return
    running: deque[Future[Outcome]] = deque()
    for item in items:
        running.append(_pool().submit(copy_context().run, step, item))
        if len(running) > 2 * COUNT:
            yield running.popleft().result()
    while running:
        yield running.popleft().result()


@cache
def _pool() -> ThreadPoolExecutor:
    # A network takes the interpreter's lock again after each of hundreds of operations, so the wait must be short.
    sys.setswitchinterval(0.0002)
    return ThreadPoolExecutor(COUNT, _NAME, initializer=torch.set_num_threads, initargs=(1,))


def beside() -> ThreadPoolExecutor:
    """A thread for one long job. As in the pool, torch uses no further threads there, so no score depends on them."""
    return ThreadPoolExecutor(1, initializer=torch.set_num_threads, initargs=(1,))
