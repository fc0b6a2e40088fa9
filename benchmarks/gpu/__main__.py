"""python -m benchmarks.gpu [cpu]

It runs the CUDA tests, and then measures the networks and the daemon. Where a backbone is not on the machine, seeded
weights take its place. With `cpu`, it measures the processor in the same way, and runs no tests.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

os.environ["HF_HUB_OFFLINE"] = "1"  # Before the hub's client is imported, so that it does not wait for a network.

from benchmarks.gpu import daemon, networks
from models.errors import ModelError
from models.inference import threads
from models.inference.runtime.devices import choose_device, device_name
from tests.support.data import SOURCES
from tests.support.needs import ROOT
from tests.support.seeded import shipped_or_seeded

TESTS = [sys.executable, "-m", "pytest", "-q", "-n0", "tests/models/inference/test_cuda.py"]

if sys.argv[1:] not in ([], ["cpu"]):
    sys.exit(__doc__)
try:
    device = choose_device("cpu" if sys.argv[1:] else "cuda")
except ModelError as error:
    sys.exit(f"{error}\n\n{__doc__}")
print(f"{device_name(device)}, {threads.CORES} cores", flush=True)
failed = device.type == "cuda" and subprocess.run(TESTS, cwd=ROOT).returncode
with tempfile.TemporaryDirectory() as folder:
    bundles = {model: shipped_or_seeded(model, Path(folder)) for model in SOURCES}
    films_a_second = networks.main(bundles, device)
    daemon.main(Path(folder), bundles["chest"], device, films_a_second)
sys.exit("The CUDA tests failed." if failed else 0)
