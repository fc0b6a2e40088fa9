"""From C-STORE to the SR in the PACS, with the chest classifier, heat maps and no quiet time."""

import time
from contextlib import ExitStack
from functools import partial

import numpy as np

from benchmarks.speed.films import new_films
from benchmarks.speed.sites import Pacs, daemon, script, send
from benchmarks.speed.turns import compare
from tests.support.commands import CHEST_ONLY
from worker.cli.common import print_table

FILMS, SINGLY = 60, 100


def main(folder):
    """Print the rate of a batch of studies, and the wait for a single one."""
    pacs = Pacs(folder)

    def rate(server, count=FILMS):
        paths, start = new_films(folder / "films", count), time.monotonic()
        send(server.port, paths)
        return count / (pacs.await_reports(count)[0] - start)

    def latency(server, path):
        """The seconds from the end of the sender's association to the SR."""
        sent = send(server.port, [path])
        return pacs.await_reports(1)[0] - sent

    with ExitStack() as stack:
        servers = {
            "script": stack.enter_context(script(folder, pacs)),
            "script, with ONNX Runtime": stack.enter_context(script(folder, pacs, "tuned")),
            "wetread": stack.enter_context(daemon(folder, pacs, CHEST_ONLY)),
            "wetread, in float32": stack.enter_context(
                daemon(folder, pacs, f'{CHEST_ONLY}worker.precision = "float32"')
            ),
        }
        for server in servers.values():
            rate(server, 4)
        compare("studies a second", {name: partial(rate, server) for name, server in servers.items()}, yardsticks=2)
        waits = [[latency(server, path) for server in servers.values()] for path in new_films(folder / "films", SINGLY)]
    rows = zip(servers, *(1000 * np.percentile(waits, [50, 99], axis=0)).round().astype(int), strict=True)
    print_table(("one study at a time", "median, ms", "99th percentile"), rows)
