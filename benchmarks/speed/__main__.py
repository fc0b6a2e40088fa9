"""python -m benchmarks.speed [PART...]

The default is all parts. Keep the machine otherwise idle.

The parts of the pipeline are receiving, idle, reading, pipeline, models, scaling, resting, lock, transactions and
tiles. In these, a ratio is the median over the turns, with the lowest and the highest.

The parts of the other features are startup, syntaxes, frames, stow, messages, console, proof, replay, imported,
evaluation and training, or together `features`. They set each time beside a floor, the least that the job needs.
"""

import sys
import tempfile
from importlib import import_module
from pathlib import Path

from benchmarks.speed.features.gaps import print_gaps, worst

PARTS = {
    "receiving": "service.receiving",
    "idle": "service.idle",
    "reading": "inference.reading",
    "pipeline": "service.pipeline",
    "models": "inference.models",
    "scaling": "service.scaling",
    "resting": "service.resting",
    "lock": "service.database.lock",
    "transactions": "service.database.transactions",
    "tiles": "inference.tiles",
}
FEATURES = {
    "startup": "features.startup",
    "syntaxes": "features.images.syntaxes",
    "frames": "features.images.frames",
    "stow": "features.service.stow",
    "messages": "features.service.messages",
    "console": "features.service.console",
    "proof": "features.service.proof",
    "replay": "features.service.replay",
    "imported": "features.models.imported",
    "evaluation": "features.models.evaluation",
    "training": "features.models.training",
}
"""The `main` of each of these yields its gaps. That of any other part prints its own tables."""

if not set(sys.argv[1:]) <= {*PARTS, *FEATURES, "features"}:
    sys.exit(__doc__)
asked = [one for part in sys.argv[1:] or [*PARTS, *FEATURES] for one in (FEATURES if part == "features" else [part])]
every_gap = []
for part in asked:
    print(f"\n{part}", flush=True)
    with tempfile.TemporaryDirectory() as folder:
        outcome = import_module(f"benchmarks.speed.{(PARTS | FEATURES)[part]}").main(Path(folder))
        if part in FEATURES:
            print_gaps(found := list(outcome))
            every_gap += found
if len(FEATURES.keys() & asked) > 1:
    print("\nThe worst gaps")
    print_gaps(worst(every_gap))
