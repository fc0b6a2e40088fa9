"""A thread for each core, each running a whole step. That keeps cores busier than torch's own threads do."""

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
"""More would mostly wait for the interpreter's lock."""
_NAME = "lane"


def in_order(step: Callable[[Item], Outcome], items: Iterable[Item]) -> Iterator[Outcome]:
    """Like `map`, and never far ahead of its consumer. Within a lane, it stays there."""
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
    sys.setswitchinterval(0.0002)  # A network takes the interpreter's lock again after each of hundreds of operations.
    return ThreadPoolExecutor(COUNT, _NAME, torch.set_num_threads, (1,))
