"""A site's life under release 0.1.0. This runs on that release's code and test helpers, and not on today's.

Its argument is JSON: the settings, and files for the other models.
"""

import json
import sys
from functools import cache
from pathlib import Path

import numpy as np
from models.bundles import MANIFEST, find_bundle
from models.loading import load
from models.networks import choose_device
from pydicom import Dataset, dcmread
from worker.default_routes import DEFAULT_ROUTES

import worker
from models import backbones
from tests.support.films import LEG, again, beside, chest, corrupt, film
from tests.support.site import Site
from worker.settings import Settings


@cache
def reader(model):
    bundle = find_bundle(model)
    return load(bundle, backbones.verified(bundle.manifest.backbone), choose_device("cpu"))


def candidate():
    """The shipped classifier under another digest."""
    folder = Path("candidate").absolute()
    folder.mkdir()
    for file in find_bundle("chest").folder.iterdir():
        (folder / file.name).write_bytes(file.read_bytes() + b"\n" * (file.name == MANIFEST))
    return str(folder)


def named(accession, pixels=None, **tags):
    """A film that the test can find again."""
    return film(pixels, AccessionNumber=accession, **tags)


def universal_issuer():
    issuer = Dataset()
    issuer.UniversalEntityID, issuer.UniversalEntityIDType = "1.2.3", "ISO"
    return [issuer]


def live_through(site, others):
    site.process(named("PRUNED"))
    site.command("prune", "--older-than", 0, "--yes")
    site.process(named("ERASED", PatientID="LEFT"))
    site.command("erase", "--patient-id", "LEFT", "--yes")

    site.process(named("PLAIN"), named("ISSUED", PatientID="7", IssuerOfPatientIDQualifiersSequence=universal_issuer()))
    site.process(named("BORDERED", np.pad(chest(), 60)), named("TURNED", PatientOrientation=["R", "F"]))
    site.process(corrupt(), LEG.read_bytes(), film(Modality="CT"), b"not DICOM", *map(dcmread, others))
    site.process(replaced := named("REPLACED"), moved := named("MOVED"))
    site.process(beside(replaced, chest(1.1), AccessionNumber="REPLACED"), again(moved, PatientID="RIGHT"))
    site.replay(accession="PLAIN")

    site.receive(named("TRIED"), "WETREAD_TRIAL")
    site.process()
    site.receive(named("UNSENT"))
    site.work()
    site.receive(named("QUEUED"))
    site.receive(named("TRIAL-QUEUED"), "WETREAD_TRIAL")
    site.scheduler.tick()
    site.receive(named("OPEN"))


if __name__ == "__main__":
    assert Path(worker.__file__).is_relative_to(Path.cwd()), "this must run on the old release's code"
    given = json.loads(sys.argv[1])
    trial = {"name": "trial", "model": candidate(), "called_ae": "WETREAD_TRIAL", "destinations": []}
    live_through(Site(Settings(routes=[trial, *DEFAULT_ROUTES], **given["settings"]), reader), given["others"])
