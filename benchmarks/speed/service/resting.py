"""One `serve` with all five models: a film beside a slide or a recording, its memory, and what it uses when idle."""

import time
from statistics import median

import psutil
from pydicom.uid import DermoscopicPhotographyImageStorage

from benchmarks.speed import large
from benchmarks.speed.films import new_films
from benchmarks.speed.sites import Pacs, child_of, daemon, send
from tests.support.commands import peak_megabytes
from tests.support.data import examples, pixels
from tests.support.films import film, saved

FILMS, IDLE_SECONDS = 10, 20


def main(folder):
    """Print a film's wait beside other work, then the peak memory and the idle use of the processor."""
    with daemon(folder, pacs := Pacs(folder)) as site:
        lesion = film(
            pixels(examples("skin", "isic2016.zip", "train")[0]),
            8,
            "RGB",
            SOPClassUID=DermoscopicPhotographyImageStorage,
            Modality="DMS",
        )
        send(site.port, [saved(lesion, folder), *new_films(folder / "films", 1)])
        pacs.await_reports(2)
        for beside, path in {
            "nothing": None,
            "a slide": large.slide(folder, 2000),
            "a recording": large.recording(folder, 5000),
        }.items():
            waits, films = [], new_films(folder / "films", FILMS)
            if path:
                send(site.port, [path], options=["--propose-jpeg8"])
            for one in films:
                time.sleep(0.8)
                sent = send(site.port, [one])
                arrived, bundle = pacs.await_reports(1)
                assert bundle == "chest.nih", f"{beside} ended first: {bundle}"
                waits.append(arrived - sent)
            print(f"A film's SR, beside {beside}: median {median(waits):.2f} s, longest {max(waits):.2f} s")
            if path:
                print(f"  That went on for {pacs.await_reports(1)[0] - arrived:.0f} s more.")
        family = [psutil.Process(site.process.pid), child_of(site, "console"), child_of(site, "work")]
        peaks = (peak_megabytes(one.pid) for one in family)
        print("Peak memory: listener {} MB, console {} MB, worker {} MB".format(*peaks))
        time.sleep(2)
        for one in family:
            one.cpu_percent()
        time.sleep(IDLE_SECONDS)
        print(f"Idle: {sum(one.cpu_percent() for one in family):.1f}% of a core")
