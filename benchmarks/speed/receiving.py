"""Receiving alone. Large files are a study each, and small ones a series. storescp neither syncs nor indexes."""

import os
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from pydicom.uid import generate_uid

from benchmarks.speed.films import new_films
from benchmarks.speed.sites import Pacs, daemon, send
from benchmarks.speed.turns import compare
from tests.support.servers import Orthanc, storescp


def one_series():
    return {"StudyInstanceUID": generate_uid(), "SeriesInstanceUID": generate_uid()}


def main(folder):
    with (
        Orthanc(folder) as orthanc,
        storescp("-od", folder) as dcmtk,
        daemon(folder, Pacs(folder), command="listen", quiet=5) as ours,
    ):
        for count, side, associations in ((100, 2048, 1), (100, 2048, 4), (1000, 224, 1), (1000, 224, 4)):
            paths = []

            def rate(port, called, count=count, side=side, associations=associations, paths=paths):
                if port == orthanc.port:  # A turn begins.
                    paths[:] = new_films(folder / "films", count, side, **({} if side > 1000 else one_series()))
                os.sync()
                start = time.monotonic()
                with ThreadPoolExecutor(associations) as pool:
                    ends = pool.map(lambda n: send(port, paths[n::associations], called), range(associations))
                    return count / (max(ends) - start)

            print(f"{count} files of {2 * side**2 / 1e6:.1f} MB, on {associations} association(s)")
            receivers = {
                "Orthanc": (orthanc.port, "PACS"),
                "storescp": (dcmtk, "PACS"),
                "wetread": (ours.port, "WETREAD"),
            }
            compare("files a second", {name: partial(rate, *where) for name, where in receivers.items()})
