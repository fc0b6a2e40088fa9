"""Receiving by STOW-RS, beside hashing the same bytes and syncing each to a file."""

import hashlib
import os
import uuid
from functools import partial

from benchmarks.speed.features.gaps import gaps
from benchmarks.speed.features.sites import daemon_with_api
from benchmarks.speed.films import new_films
from benchmarks.speed.sites import Pacs
from benchmarks.speed.turns import TURNS
from tests.support.commands import CHEST_ONLY

_BOUNDARY = uuid.uuid4().hex
_HEADERS = {"Content-Type": f'multipart/related; type="application/dicom"; boundary={_BOUNDARY}'}


def request_body(contents):
    start = f"--{_BOUNDARY}\r\nContent-Type: application/dicom\r\n\r\n".encode()
    return b"".join([*(start + content + b"\r\n" for content in contents), f"--{_BOUNDARY}--\r\n".encode()])


def post_next(api, turns):
    """Post the requests of the next turn. Each turn has new objects, since a duplicate costs less."""
    for body in turns.pop():
        assert api.post("/dicom-web/studies", content=body, headers=_HEADERS).status_code == 200


def keep(folder, contents):
    for content in contents:
        with (folder / f"{hashlib.sha256(content).hexdigest()}{uuid.uuid4()}").open("wb") as stream:
            stream.write(content)
            stream.flush()
            os.fsync(stream.fileno())


def main(folder):
    """Yield the gaps."""

    def new(count, side):
        return [path.read_bytes() for path in new_films(folder / "films", count, side)]

    with daemon_with_api(folder, Pacs(folder), CHEST_ONLY, "listen") as site:
        for name, count, side in (("100 objects of 100 kB", 100, 224), ("10 films of 8 MB", 10, 2048)):
            together = [[request_body(new(count, side))] for _ in range(TURNS)]
            apart = [[request_body([one]) for one in new(count, side)] for _ in range(TURNS)]
            ways = {
                f"STOW-RS, {name} in one request": partial(post_next, site.api, together),
                f"STOW-RS, {name}, a request each": partial(post_next, site.api, apart),
            }
            yield from gaps(ways, "hashing and syncing", partial(keep, folder, new(count, side)))
