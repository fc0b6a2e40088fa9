"""A decoding process. It is a program, which answers its parent's requests until the parent is gone."""

import os
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from multiprocessing.connection import Connection
from pathlib import Path

import numpy as np

from models.bundle.manifest import Preprocessing
from worker.inference.decoding.renderings import renderings


def answer(parent: Connection, path: Path, how: Preprocessing, shared: Path) -> None:
    """Write an image's first picture into the shared memory, and send all else about it. After an error, send None."""
    try:
        decoded = next(renderings(path, how))
        with shared.open("wb") as memory:
            np.save(memory, decoded.picture)
        parent.send(replace(decoded, picture=np.empty(0, np.float32)))
    except Exception:
        parent.send(None)


def main() -> None:
    """The main thread only listens, so the process ends with its parent even if a codec hangs."""
    parent, decoding = Connection(int(sys.argv[1])), ThreadPoolExecutor(1)
    try:
        while True:
            decoding.submit(answer, parent, *parent.recv())
    finally:
        os._exit(0)


if __name__ == "__main__":
    main()
