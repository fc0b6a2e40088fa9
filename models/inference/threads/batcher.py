"""The batcher: it gathers the inputs that threads bring for one device, and runs them in batches.

A thread that has decoded an image hands it over and waits. So decoding, the network and writing overlap, and a GPU gets
full batches from studies of one film each.
"""

import threading
import time
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

import torch

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")


class BatchWork(ABC, Generic[Item, Outcome]):
    """Something that a device computes for several items at once."""

    size: int
    """The most items in one batch."""

    @abstractmethod
    def run(self, items: Sequence[Item]) -> Sequence[Outcome]:
        """Return an outcome for each item. No outcome may depend on the other items."""


@dataclass
class _Request:
    item: Any
    due: float
    """When its batch must start, full or not."""
    outcome: Future[Any] = field(default_factory=Future)


class Batcher:
    """The queue of one device, with the threads that run its batches."""

    def __init__(self, threads: int, wait_seconds: float) -> None:
        """So many batches run at a time. An item waits at most `wait_seconds` for others to fill its batch."""
        self._wait_seconds = wait_seconds
        self._queues: dict[BatchWork[Any, Any], deque[_Request]] = {}
        self._arrived = threading.Condition()
        for number in range(threads):
            threading.Thread(target=self._serve, name=f"network-{number}", daemon=True).start()

    def run(self, work: BatchWork[Item, Outcome], items: Sequence[Item]) -> list[Outcome]:
        """Wait for the outcome of each item. If one of these items fails, its error is raised here."""
        requests = [_Request(item, time.monotonic() + self._wait_seconds) for item in items]
        if requests:
            with self._arrived:
                self._queues.setdefault(work, deque()).extend(requests)
                self._arrived.notify(len(requests))
        return [request.outcome.result() for request in requests]

    def _serve(self) -> None:
        torch.set_num_threads(1)  # With more, the last digit of a score could depend on their number.
        while True:
            _fulfil(*self._next_batch())

    def _next_batch(self) -> tuple[BatchWork[Any, Any], list[_Request]]:
        """Wait for a batch that is full or due. The kinds of work take turns, so no film waits for a whole slide."""
        with self._arrived:
            while True:
                now = time.monotonic()
                for work, queue in self._queues.items():
                    if len(queue) >= work.size or queue[0].due <= now:
                        batch = [queue.popleft() for _ in range(min(work.size, len(queue)))]
                        del self._queues[work]
                        if queue:
                            self._queues[work] = queue
                        if self._queues:
                            self._arrived.notify()
                        return work, batch
                self._arrived.wait(min((queue[0].due - now for queue in self._queues.values()), default=None))


def _fulfil(work: BatchWork[Any, Any], requests: Sequence[_Request]) -> None:
    """Run a batch. After an error, each item is run alone, so that only the one at fault fails."""
    try:
        answered = list(zip(requests, work.run([request.item for request in requests]), strict=True))
    except Exception as error:
        if len(requests) == 1:
            requests[0].outcome.set_exception(error)
            return
    else:
        for request, outcome in answered:
            request.outcome.set_result(outcome)
        return
    for request in requests:
        _fulfil(work, [request])
