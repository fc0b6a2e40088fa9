"""The processes that decode images for a worker with spare cores, as one beside a GPU has.

The worker's threads share Python's global interpreter lock, and the processes do not. They are plain subprocesses,
since `multiprocessing` refuses to start one from a Celery worker.
"""

import os
import queue
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cache
from itertools import islice
from multiprocessing import Pipe
from pathlib import Path

import numpy as np

from dicom_node.imaging.pixels import Decoded
from models.bundle.manifest import Preprocessing
from worker.inference.decoding.renderings import renderings

_MOST = 8
_COMMAND = (sys.executable, "-P", "-m", "worker.inference.decoding.decoder")


class DecoderProcess:
    """One decoding process, which takes one image at a time."""

    def __init__(self) -> None:
        self._connection, theirs = Pipe()
        with theirs:  # Its output is dropped: a library's warning could quote a header.
            self.process = subprocess.Popen(
                [*_COMMAND, str(theirs.fileno())], pass_fds=[theirs.fileno()], stderr=subprocess.DEVNULL
            )

    def first_rendering(self, path: Path, how: Preprocessing) -> Decoded | None:
        """The image's likeliest picture, or None if it cannot be decoded. The pixels come through shared memory."""
        with os.fdopen(os.memfd_create("picture"), "rb") as memory:
            shared = Path(f"/proc/{os.getpid()}/fd/{memory.fileno()}")
            self._connection.send((path.absolute(), how, shared))
            decoded: Decoded | None = self._connection.recv()
            return decoded and replace(decoded, picture=np.asarray(np.load(shared, mmap_mode="c")))


class Decoders:
    """Up to so many decoding processes. One is started only when images have to be decoded side by side."""

    def __init__(self, count: int) -> None:
        self._here = threading.Lock()
        """Held by a thread that decodes in this process."""
        self._idle: queue.LifoQueue[DecoderProcess | None] = queue.LifoQueue()
        for _ in range(count):
            self._idle.put(None)

    def renderings(self, path: Path, how: Preprocessing) -> Iterator[Decoded]:
        """The same pictures and the same errors as `renderings`. The rare alternatives are decoded in this thread."""
        own = renderings(path, how)
        if self._here.acquire(blocking=False):
            try:
                first = next(own)
            finally:
                self._here.release()
        elif elsewhere := self._in_a_process(path, how):
            first, own = elsewhere, islice(own, 1, None)
        else:
            first = next(own)
        yield first
        yield from own

    def _in_a_process(self, path: Path, how: Preprocessing) -> Decoded | None:
        """None if no process is free, or if it fails. One that has died is replaced when it is next needed."""
        try:
            decoder = self._idle.get_nowait()
        except queue.Empty:
            return None
        alive = decoded = None
        with suppress(OSError, EOFError):
            decoder = decoder or DecoderProcess()
            decoded, alive = decoder.first_rendering(path, how), decoder
        self._idle.put(alive)
        return decoded


@cache
def decoders(spare_cores: int) -> Decoders:
    """The decoders of this process. The shared memory needs Linux."""
    return Decoders(min(spare_cores, _MOST) if sys.platform == "linux" else 0)
