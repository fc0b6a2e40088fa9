"""Replaying chest films: by command and by the API beside a running daemon, and by command with none."""

from functools import partial

from benchmarks.speed.features.gaps import LIBRARIES, after_importing, command, gaps, until
from benchmarks.speed.features.models.bare import FLOOR, bare_model
from benchmarks.speed.features.sites import daemon_with_api
from benchmarks.speed.films import new_films
from benchmarks.speed.sites import Pacs, send
from tests.support.commands import CHEST_ONLY
from worker.admin.bundles.pictures import load_picture


def replay_by(api, accession):
    address = (
        f"/api/replays/{api.post('/api/replays', json={'accession': accession}).raise_for_status().json()['replay']}"
    )
    until(lambda: api.get(address).json()["ended_at"])
    assert not api.get(address).json()["differences"]


def main(folder):
    """Yield the gaps."""
    with daemon_with_api(folder, pacs := Pacs(folder), CHEST_ONLY) as site:
        for count in (1, 40):
            send(site.port, films := new_films(folder / "films", count, AccessionNumber=f"A{count}"))
            pacs.await_reports(count)
            bare = bare_model("chest", "auto", [load_picture(path, False, True) for path in films])
            replay = command("replay", "--accession", f"A{count}", "--config", site.config)
            way = {f"Replay by API, {count} film(s)": partial(replay_by, site.api, f"A{count}")}
            yield from gaps(way, FLOOR, bare, 2)
            floor = f"imports, {FLOOR}"
            yield from gaps({f"`replay`, {count} film(s)": replay}, floor, after_importing(LIBRARIES, bare), 2)
    way = {f"`replay` with no daemon, {count} films": replay}
    yield from gaps(way, floor, after_importing(f"{LIBRARIES}, torch", bare), 1)
