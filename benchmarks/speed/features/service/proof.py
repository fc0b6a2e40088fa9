"""Verifying and exporting the audit chain, by command and by the API. tests/support/year.py makes the sites."""

import hashlib
import sqlite3
import zlib
from contextlib import closing
from functools import partial
from zipfile import ZipFile

from benchmarks.speed.features.gaps import LIBRARIES, after_importing, command, gaps, until
from benchmarks.speed.features.sites import console_api
from benchmarks.speed.films import new_films
from models.bundle.digests import file_sha256
from tests.support.year import SimulatedSite, stand_ins, year_settings

_PERIOD = {"since": "2024-12-31", "until": "2025-01-03"}


def build(folder, small, large):
    """A site that has read so many tiny films, and so many of 8 MB."""
    with stand_ins():
        site = SimulatedSite(year_settings(folder / f"data{small}", 30, 30), findings=None)
        site.live_through(0, small)
        site.process(*(path.read_bytes() for path in new_films(folder / "films", large)))
    return site


def records_of(site):
    with closing(sqlite3.connect(site.database.file)) as database:
        return [body.encode() for (body,) in database.execute("SELECT body FROM audit_events")]


def hash_all(site):
    for record in records_of(site):
        hashlib.sha256(record).digest()
    for kind in ("spool", "reports", "documents", "bundles", "backbones"):
        for path in (site.folder.root / kind).glob("**/*.*"):
            file_sha256(path)


def zip_all(site):
    content = b"".join(records_of(site))
    return hashlib.sha256(content).digest(), zlib.compress(content, 1)


def unzip_all(path):
    with ZipFile(path) as archive:
        return [hashlib.sha256(archive.read(name)).digest() for name in archive.namelist()]


def verify_by(api):
    api.post("/api/audit/verification").raise_for_status()
    until(lambda: api.get("/api/audit/verification").json()["ended_at"])
    assert not any(map(api.get("/api/audit/verification").json().get, ("problem_count", "error")))


def export_by(api):
    api.post("/api/audit/export", json=_PERIOD).raise_for_status()


def by_both(name, size, run, ask, floor, bare):
    """The gaps of a command, and of the same job by the API."""
    yield from gaps({f"`audit {name}`, {size}": run}, f"imports, {floor}", after_importing(LIBRARIES, bare))
    if ask:
        yield from gaps({f"{name.capitalize()} by API, {size}": ask}, floor, bare)


def main(folder):
    """Yield the gaps."""
    for size, small, large in (("20 studies", 20, 0), ("1,000 studies", 1000, 0), ("60 films of 8 MB", 0, 60)):
        with closing(build(folder, small, large)) as site, console_api(site) as api:
            audit, out = partial(command, "audit", WETREAD_DATA_DIR=site.folder.root), folder / "export.zip"
            verify, export = audit("verify"), audit("export", "--since", _PERIOD["since"], "--out", out)
            yield from by_both("verify", size, verify, partial(verify_by, api), "hashing", partial(hash_all, site))
            if small:
                yield from by_both("export", size, export, partial(export_by, api), "zipping", partial(zip_all, site))
                check = audit("verify", "--export", out)
                yield from by_both("verify --export", size, check, None, "unzipping", partial(unzip_all, out))
