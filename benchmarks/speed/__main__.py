"""python -m benchmarks.speed [PART...]

The parts are receiving, reading, pipeline, models, scaling, resting and agreement. The default is all of them.
A ratio is the median over the turns, with the lowest and the highest. Keep the machine otherwise idle.
"""

import sys
import tempfile
from importlib import import_module
from pathlib import Path

for part in sys.argv[1:] or ("receiving", "reading", "pipeline", "models", "scaling", "resting", "agreement"):
    print(f"\n{part}", flush=True)
    with tempfile.TemporaryDirectory() as folder:
        import_module(f"benchmarks.speed.{part}").main(Path(folder))
