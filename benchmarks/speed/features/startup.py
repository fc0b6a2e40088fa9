"""Start-up: commands that do little, the daemon until its first SR, and `read` of one film."""

import subprocess
import time
from functools import partial
from statistics import median

from benchmarks.speed.features.gaps import LIBRARIES, Gap, command, gaps, python
from benchmarks.speed.films import new_films
from benchmarks.speed.sites import SCRIPT, Pacs, daemon, script, send
from benchmarks.speed.turns import take_turns
from tests.support.commands import CHEST_ONLY

_SCRIPT = "the site's script"


def until_ready(serving, pacs, folder):
    """The seconds from a server's start until it listens, and until the SR of a film that is sent then has arrived."""
    films, start = new_films(folder / "films", 1), time.monotonic()
    with serving() as site:
        listening = time.monotonic()
        send(site.port, films)
        return listening - start, pacs.await_reports(1)[0] - start


def main(folder):
    """Yield the gaps."""
    yield from gaps({"`--help`": command("--help")}, "importing typer and rich", python("import typer.rich_utils"), 5)

    libraries = python(f"import {LIBRARIES}")
    with daemon(folder, pacs := Pacs(folder), CHEST_ONLY) as site:
        send(site.port, new_films(folder / "films", 1))
        pacs.await_reports(1)
        config = folder / f"{site.port}.toml"
        listing = {f"`{name}`": command(name, "--config", config) for name in ("status", "jobs")}
        yield from gaps(listing, "importing its four libraries", libraries)

    servers = {"ours": partial(daemon, folder, pacs, CHEST_ONLY), _SCRIPT: partial(script, folder, pacs)}
    times = take_turns({name: partial(until_ready, serving, pacs, folder) for name, serving in servers.items()}, 2)
    ours, scripts = (map(median, zip(*each, strict=True)) for each in times.values())
    for event, seconds, floor in zip(("it listens", "its first SR"), ours, scripts, strict=True):
        yield Gap(f"A new daemon, until {event}", seconds, _SCRIPT, floor)

    read = {"`read` of one film": command("read", folder / "films", "--model", "chest", "--out", folder)}
    by_script = [*SCRIPT, "read", folder / "films", folder]
    yield from gaps(read, _SCRIPT, partial(subprocess.run, by_script, check=True, capture_output=True), 2)
