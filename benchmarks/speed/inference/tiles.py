"""`wetread read` on a slide and on a recording, beside release 0.1.0. Decoding counts, and start-up does not."""

import json
import os
import subprocess
import sys
from functools import partial

from benchmarks.speed import large
from benchmarks.speed.turns import compare
from tests.support.needs import ROOT
from tests.support.release import unpacked_release

TILES, FRAMES = 400, 2000


def rate(code, path, model, count):
    """The tiles or frames a second of the code in a folder, by the time that its result records."""
    command = [sys.executable, "-P", "-m", "worker", "read", path, "--model", model, "--json"]
    run = subprocess.run(command, capture_output=True, check=True, env=os.environ | {"PYTHONPATH": str(code)})
    result = json.loads(run.stdout)
    assert result["status"] == "done", result["reason"]
    return count / result["seconds"]["model"]


def main(folder):
    """Print a table for each. The release's bundles are smaller than today's, so today's code runs those too."""
    release = unpacked_release(folder / "release")
    inputs = {"colon.ebhi": (large.slide, TILES, "tiles"), "capsule.bleedgen": (large.recording, FRAMES, "frames")}
    for bundle, (make, count, unit) in inputs.items():
        path, its_bundle = make(folder, count), release / "models" / "shipped" / bundle
        contenders = {
            "release 0.1.0": partial(rate, release, path, its_bundle, count),
            "today, with the release's bundle": partial(rate, ROOT, path, its_bundle, count),
            "today": partial(rate, ROOT, path, bundle, count),
        }
        compare(f"{unit} a second", contenders)
