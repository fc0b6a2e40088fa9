"""From C-STORE to the results in a folder, with `wetread serve` and the chest classifier, and what limits that."""

import os
import subprocess
import sys
import time

import numpy as np
import psutil

from tests.support.commands import Installation
from tests.support.films import film, saved
from tests.support.seeded import drawn_pictures
from tests.support.servers import HOST
from worker.cli.common import print_table

SENDERS, WARM, FILMS = 4, 2, 40
"""So many modalities send side by side. Each sends a few films to warm up, and then the films that are timed."""


def send(site, count):
    """Send new films of 8 MB from each sender. Returns when they began to arrive, and when the last had."""
    pixels = [np.uint16(4095 * picture) for picture in drawn_pictures(8, 2048, False)]
    folders = [site.folder / f"films-{count}-{sender}" for sender in range(SENDERS)]
    for folder in folders:
        folder.mkdir()
        for number in range(count):
            saved(film(pixels[number % len(pixels)]), folder)
    command = [sys.executable, "-m", "pynetdicom", "storescu", "-aec", "WETREAD", "-cx", HOST, str(site.port)]
    senders = [subprocess.Popen([*command, folder]) for folder in folders]
    assert [sender.wait() for sender in senders] == [0] * SENDERS
    ended = time.time()
    arrived = sorted(path.stat().st_mtime for path in (site.folder / "data" / "spool").rglob("*.dcm"))
    return arrived[-count * SENDERS], ended


def processor_seconds(daemon):
    """The processor time of the listener's process, and that of its children, which is nearly all the worker's."""
    listener = psutil.Process(daemon.pid)
    return np.array([sum(sum(one.cpu_times()[:2]) for one in part) for part in ([listener], listener.children(True))])


def main(folder, bundle, device, films_a_second):
    """Print the rate of each stage. `films_a_second` is that of the network, from decoded pixels."""
    top = f'routes = [{{ name = "all", model = "{bundle.folder}" }}]\nworker.device = "{device}"'
    with Installation(folder, top) as site:
        daemon = site.start("serve", env=os.environ | {"WETREAD_LOG_LEVEL": "warning"})
        send(site, WARM)
        site.settled(WARM * SENDERS)
        before = processor_seconds(daemon)
        began, received = send(site, FILMS)
        jobs = site.settled((WARM + FILMS) * SENDERS)
        assert {job["status"] for job in jobs} == {"done"}
        ended = max(path.stat().st_mtime for path in (folder / "data" / "results").rglob("*.dcm"))
        listener, worker = 1000 * (processor_seconds(daemon) - before) / (FILMS * SENDERS)
    receiving, whole = (FILMS * SENDERS / (end - began) for end in (received, ended))
    rows = [
        ("receiving", f"{receiving:.1f}", f"{listener:.0f}"),
        ("the network, from decoded pixels", f"{films_a_second:.1f}", ""),
        ("C-STORE to results", f"{whole:.1f}", f"{listener + worker:.0f}"),
    ]
    print_table(("stage", "films a second", "processor ms a film"), rows)
    slowest, name = min((receiving, "receiving"), (films_a_second, "the network"))
    print(
        f"The bottleneck is {name if whole > 0.8 * slowest else 'the work around the network: decoding and writing'}."
    )
