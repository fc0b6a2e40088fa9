"""python stand_in_workers.py SETTINGS COUNT

Runs so many built-in workers whose network only sleeps, as if a GPU ran it, and prints a line when they are ready.
It runs on today's code or on that of release 0.1.0, whichever is on the path. The workers are forked, to save memory.
"""

import multiprocessing
import os
import signal
import sys
import time
from importlib.util import find_spec
from pathlib import Path

import torch

NETWORK_SECONDS = 0.05


def today():
    """How today's code reads its settings and runs a worker, with the stand-in in place of every model."""
    from tests.support.year import StandInClassifier
    from worker.inference.model_cache import ModelCache
    from worker.processes.workers import assembly, builtin_worker  # noqa: F401
    from worker.processes.workers.startup import run_worker
    from worker.settings.loading import load_settings

    class StandIn(StandInClassifier):
        def read(self, *arguments, **options):
            time.sleep(NETWORK_SECONDS)
            return super().read(*arguments, **options)

    ModelCache._load = lambda *_: StandIn(None)
    return load_settings, run_worker


def release():
    """The same for release 0.1.0. Its modules are gone from today's code, so they are imported by name."""
    from importlib import import_module

    reader, shelf = import_module("models.reader"), import_module("worker.shelf")
    import_module("worker.builtin_worker")

    class StandIn(reader.Reader):
        device_name, precision = "stand-in", "float32"

        def __init__(self, bundle):
            self.bundle, self.manifest = bundle, bundle.manifest

        def at(self, _precision):
            return self

        def read(self, _picture, _explain=()):
            time.sleep(NETWORK_SECONDS)
            return reader.Verdict((0.001,) * len(self.manifest.labels), None, 1.0, "0" * 64)

    shelf.Shelf._load = lambda own, digest: StandIn(own._folder.bundle(digest))
    return import_module("worker.settings.loading").load_settings, import_module("worker.working").run_worker


def main(config, count):
    """Run the workers until SIGTERM."""
    torch.set_num_threads(1)
    load_settings, run_worker = release() if find_spec("worker.shelf") else today()
    forking, settings = multiprocessing.get_context("fork"), load_settings(Path(config))
    ready = forking.Semaphore(0)
    workers = [forking.Process(target=run_worker, args=(settings, ["chest"], ready.release)) for _ in range(int(count))]
    for worker in workers:
        worker.start()
        assert ready.acquire(timeout=120)
    signal.signal(signal.SIGTERM, lambda *_: [os.kill(worker.pid, signal.SIGKILL) for worker in workers])
    print("ready", flush=True)
    for worker in workers:
        worker.join()


if __name__ == "__main__":
    main(*sys.argv[1:])
