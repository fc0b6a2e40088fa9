"""Receiving alone, from DCMTK's storescu: large films that are a study each, and a series of small objects."""

import os
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import psutil
from pydicom.uid import generate_uid

from benchmarks.speed.films import new_films
from benchmarks.speed.sites import Pacs, bare_listener, daemon, send
from benchmarks.speed.turns import ratio, take_turns
from tests.support.servers import Orthanc
from worker.cli.common import print_table

TURNS = 7
LOADS = ((40, 2048, 1), (40, 2048, 4), (500, 224, 1), (500, 224, 4))
"""The number of files, the side of each image in pixels, and the number of associations that share them."""


def receive(server, called, paths, associations):
    """Send the files. Returns the files a second, and the receiver's processor milliseconds for each."""
    process = psutil.Process(server.process.pid)
    os.sync()
    start, used = time.monotonic(), sum(process.cpu_times()[:2])
    with ThreadPoolExecutor(associations) as pool:
        end = max(pool.map(lambda n: send(server.port, paths[n::associations], called), range(associations)))
    return len(paths) / (end - start), 1000 * (sum(process.cpu_times()[:2]) - used) / len(paths)


def measure(folder, count, side, associations):
    """Print one load's table. The receivers start empty, and every turn has new UIDs, so nothing is a duplicate."""
    paths = []

    def new_files():
        one_series = {"StudyInstanceUID": generate_uid(), "SeriesInstanceUID": generate_uid()}
        paths[:] = new_films(folder / "films", count, side, **(one_series if side < 1000 else {}))

    with (
        Orthanc(folder) as orthanc,
        bare_listener(folder) as bare,
        daemon(folder, Pacs(folder), command="listen", quiet=5) as ours,
    ):
        receivers = {"Orthanc": (orthanc, "PACS"), "bare pynetdicom": (bare, "PACS"), "wetread": (ours, "WETREAD")}
        contenders = {name: partial(receive, *where, paths, associations) for name, where in receivers.items()}
        results = take_turns(contenders, TURNS, before_each=new_files)
    rates = {name: [rate for rate, _ in turns] for name, turns in results.items()}
    rows = []
    for name, turns in results.items():
        cost = median(milliseconds for _, milliseconds in turns)
        rows.append((name, f"{median(rates[name]):.1f}", ratio(rates["wetread"], rates[name]), f"{cost:.1f}"))
    print(f"{count} files of {2 * side**2 / 1e6:.1f} MB, on {associations} association(s)")
    print_table(("", "files a second", "wetread's rate over it", "processor ms a file"), rows)


def main(folder):
    """Print a table for each load."""
    for load in LOADS:
        with TemporaryDirectory(dir=folder) as own:
            measure(Path(own), *load)
