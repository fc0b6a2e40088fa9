"""`wetread read` with both SRs and heat maps, after start-up: from the eighth film's line to the last."""

import os
import subprocess
import time
from functools import partial

from benchmarks.speed.films import new_films
from benchmarks.speed.sites import SCRIPT
from benchmarks.speed.turns import compare
from tests.support.commands import WETREAD

FILMS, WARM = 128, 8


def rate(command, **variables):
    """The films a second of a command that prints a line for each film."""
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=os.environ | variables) as process:
        times = [time.monotonic() for _ in process.stdout]
    assert (len(times), process.returncode) == (FILMS, 0)
    return (FILMS - WARM) / (times[-1] - times[WARM - 1])


def main(folder):
    """Print the rates of the script and of wetread."""
    films = folder / "films"
    new_films(films, FILMS)
    ours = [WETREAD, "read", films, "--model", "chest", "--out", folder, "--json"]
    contenders = {
        "script": partial(rate, [*SCRIPT, "read", films, folder]),
        "script, with ONNX Runtime": partial(rate, [*SCRIPT, "tuned", "read", films, folder]),
        "wetread": partial(rate, ours),
        "wetread, in float32": partial(rate, ours, WETREAD_WORKER__PRECISION="float32"),
    }
    compare("films a second", contenders, yardsticks=2)
