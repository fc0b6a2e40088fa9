"""python -m benchmarks.speed [PART...]

The parts are receiving, idle, reading, pipeline, models, scaling, resting and agreement. The default is all of them.
A ratio is the median over the turns, with the lowest and the highest. Keep the machine otherwise idle.
"""

import sys
import tempfile
from importlib import import_module
from pathlib import Path

PARTS = {
    "receiving": "service.receiving",
    "idle": "service.idle",
    "reading": "inference.reading",
    "pipeline": "service.pipeline",
    "models": "inference.models",
    "scaling": "service.scaling",
    "resting": "service.resting",
    "agreement": "inference.agreement",
}

if not set(sys.argv[1:]) <= set(PARTS):
    sys.exit(__doc__)
for part in sys.argv[1:] or PARTS:
    print(f"\n{part}", flush=True)
    with tempfile.TemporaryDirectory() as folder:
        import_module(f"benchmarks.speed.{PARTS[part]}").main(Path(folder))
