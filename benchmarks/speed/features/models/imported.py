"""A site's own ONNX model: importing it, and reading with it. Its network is tiny, so all else shows."""

from functools import partial

from benchmarks.speed.features.gaps import command, gaps, python
from benchmarks.speed.features.sites import send_next
from benchmarks.speed.films import new_films
from benchmarks.speed.sites import Pacs, daemon
from tests.support.own_models import tiny_onnx, write_card

_SCRIPT = """
import os, pathlib
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy, onnxruntime, pydicom, PIL.Image
session = onnxruntime.InferenceSession({network!r})
for path in pathlib.Path({films!r}).glob("*.dcm"):
    picture = PIL.Image.fromarray(pydicom.dcmread(path).pixel_array.astype("float32")).resize((224, 224))
    session.run(None, {{"picture": numpy.asarray(picture)[None, None]}})
"""
_FLOOR = "pydicom and ONNX Runtime"


def main(folder):
    """Yield the gaps."""
    card = write_card(folder / "own", network=tiny_onnx(size=(224, 224)), input={"size": [224, 224]})

    def bare(films):
        return python(_SCRIPT.format(network=str(card.with_name("net.onnx")), films=str(films)))

    bundle = folder / "bundle"
    importing = {"`models import`": command("models", "import", card, "--out", bundle)}
    yield from gaps(importing, _FLOOR, bare(card.parent), 1)
    for count in (1, 40):
        new_films(films := folder / str(count), count)
        read = command("read", films, "--model", bundle, "--out", folder)
        yield from gaps({f"An imported model, `read` of {count} film(s)": read}, _FLOOR, bare(films), 2)
    with daemon(folder, pacs := Pacs(folder), f'routes = [{{ name = "all", model = "{bundle}" }}]') as site:
        turns = [new_films(films, count), new_films(folder / "first", 1)]
        send_next(site, pacs, turns)
        way = {f"An imported model, C-STORE to SR, {count} films": partial(send_next, site, pacs, turns)}
        yield from gaps(way, _FLOOR, bare(films), 1)
