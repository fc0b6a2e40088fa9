"""The peak memory of `wetread read` on one large file."""

import json
import os
import subprocess
import sys
import tempfile
import time
from multiprocessing import get_context
from pathlib import Path


def read_written(write):
    """Prints the peak, and returns what `read` says of the image that `write` saves."""
    with tempfile.TemporaryDirectory() as folder:
        # In a process of its own: a child's peak starts from its parent's size.
        writer = get_context("spawn").Process(target=write, args=[Path(folder) / "large.dcm"])
        writer.start()
        writer.join()
        start, command = time.monotonic(), [sys.executable, "-m", "worker", "read", folder, "--json"]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as read:
            result, (*_, usage) = json.load(read.stdout), os.wait4(read.pid, 0)
    print(f"Peak resident memory {usage.ru_maxrss * 1024 / 1e9:.2f} GB, in {time.monotonic() - start:.0f} s")
    return result["images"][0]
