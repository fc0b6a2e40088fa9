"""Python runs this first in each of the daemon's processes, if the fault run asks for a hook."""

import os
import signal
import sys

HOOKS = os.environ["FAULT_HOOKS"].split()

if "poison" in HOOKS:
    from dicom_node.imaging import pixels

    check = pixels._check

    def crash_like_a_decoder(dataset):
        if dataset.get("ImageComments") == "poison":
            os.kill(os.getpid(), signal.SIGKILL)
        check(dataset)

    pixels._check = crash_like_a_decoder

if "lease-check" in HOOKS:
    from worker.jobs.queue import leases

    leases.still_held = lambda session, claimed: session.get(type(claimed), claimed.id)

if "requeueing" in HOOKS:
    from worker.jobs.queue import transitions

    transitions.interrupt = lambda *_: None

if "cuda-error" in HOOKS and not sys.orig_argv[1].endswith("wetread"):  # Only the command's children run models.
    from pathlib import Path

    from models.inference.runtime.engines.compiled import OpenVinoEngine

    run, failed = OpenVinoEngine.run, []

    def fail_like_cuda(engine, items):
        """From when the file exists, for as long as the process does."""
        if failed or Path(os.environ["FAULT_CUDA_FILE"]).exists():
            failed.append(True)
            raise RuntimeError("CUDA error: unspecified launch failure")
        return run(engine, items)

    OpenVinoEngine.run = fail_like_cuda
