"""Measuring the time and the peak memory of one `wetread` command."""

import json
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

from tests.support.commands import peak_megabytes


def run_measured(*arguments):
    """Run `wetread` with `--json`. Return its lines of output, its seconds and its peak resident megabytes."""
    with tempfile.TemporaryFile() as output:
        start, command = time.monotonic(), [sys.executable, "-m", "worker", *arguments, "--json"]
        with subprocess.Popen(command, stdout=output) as process:
            while process.poll() is None:
                with suppress(TypeError):  # It has just ended.
                    megabytes = peak_megabytes(process.pid)
                time.sleep(0.05)
        output.seek(0)
        lines = list(map(json.loads, output))
    return SimpleNamespace(lines=lines, seconds=time.monotonic() - start, megabytes=megabytes)


def read_written(write):
    """Run `wetread read` on the file that `write` saves. Print the peak memory, and return the image's result."""
    with tempfile.TemporaryDirectory() as folder:
        write(Path(folder) / "large.dcm")
        read = run_measured("read", folder)
    print(f"Peak resident memory {read.megabytes / 1000:.2f} GB, in {read.seconds:.0f} s")
    return read.lines[0]["images"][0]
