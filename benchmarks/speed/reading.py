"""`wetread read` with both SRs, after start-up: from the eighth film's line to the last."""

import os
import subprocess
import sys
import time
from functools import partial

from benchmarks.speed.films import new_films
from benchmarks.speed.turns import compare
from tests.support.commands import WETREAD

FILMS, WARM = 68, 8


def rate(command, **variables):
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=os.environ | variables) as process:
        times = [time.monotonic() for _ in process.stdout]
    assert (len(times), process.returncode) == (FILMS, 0)
    return (FILMS - WARM) / (times[-1] - times[WARM - 1])


def main(folder):
    new_films(films := folder / "films", FILMS)
    ours = [WETREAD, "read", films, "--model", "chest", "--out", folder, "--json"]
    contenders = {
        "script": partial(
            rate, [sys.executable, "-W", "ignore", "-m", "benchmarks.speed.script", "read", films, folder]
        ),
        "wetread, heat maps off": partial(rate, ours, WETREAD_WORKER__HEAT_MAPS="false"),
        "wetread, heat maps on": partial(rate, ours),
    }
    compare("films a second", contenders)
