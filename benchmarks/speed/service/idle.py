"""What 50 associations cost a listener while they are open and send nothing."""

import time
from contextlib import ExitStack
from functools import partial
from statistics import median

import psutil

from benchmarks.speed.sites import Pacs, bare_listener, daemon
from benchmarks.speed.turns import take_turns
from tests.support.senders import ACCEPTED, RawSender, request
from worker.cli.common import print_table

ASSOCIATIONS, SECONDS = 50, 10


def cost(server, associations):
    """The server's processor use in percent of a core, and its resident memory in MB."""
    process = psutil.Process(server.process.pid)
    with ExitStack() as stack:
        for _ in range(associations):
            assert stack.enter_context(RawSender(server)).ask(request()) == ACCEPTED
        time.sleep(2)
        process.cpu_percent()
        time.sleep(SECONDS)
        return process.cpu_percent(), process.memory_info().rss / 1e6


def main(folder):
    """Print each listener's cost with no association, and with 50."""
    with bare_listener(folder) as bare, daemon(folder, Pacs(folder), command="listen") as ours:
        results = take_turns(
            {
                f"{name}, {count} associations": partial(cost, server, count)
                for name, server in (("bare pynetdicom", bare), ("wetread", ours))
                for count in (0, ASSOCIATIONS)
            }
        )
    rows = []
    for name, turns in results.items():
        percents, megabytes = zip(*turns, strict=True)
        rows.append((name, f"{median(percents):.1f}", f"{megabytes[0]:.0f}"))
    print_table(("", "% of a core", "MB in the first turn"), rows)
