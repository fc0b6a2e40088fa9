"""The public data sets, as examples."""

import shutil
from functools import cache
from io import BytesIO

import numpy as np

from dicom_node.imaging.pixels import decode
from models.bundle import registry
from models.bundle.folders import MANIFEST, find_bundle
from models.data.images import load_image
from models.data.sources import read_examples
from tests.support.films import encoded, film
from tests.support.needs import shared_data

SOURCES = {"chest": "chestxray14-384", "colon": "ebhi-seg", "capsule": "capsule", "skin": "isic2016"}
"""For each shipped classifier, lossy copies of the images that it was measured on."""


@cache
def examples(task, name, split):
    vocabulary = registry.task(task).module("labels").VOCABULARY
    return [example for example in read_examples([shared_data(name)], vocabulary) if example.split == split]


def pixels(example, colour=True):
    return np.round(load_image(example.file, colour) * 255).astype(np.uint8)


def through_dicom(example, colour):
    sent = encoded(film(pixels(example, colour), 8, "RGB" if colour else "MONOCHROME2"))
    return decode(BytesIO(sent), colour).picture


def as_first_released(model, folder):
    """A copy of a shipped bundle whose manifest lacks what release 0.1.0 did not write about how it reads."""
    bundle = find_bundle(model)
    shutil.copytree(bundle.folder, folder)
    (folder / MANIFEST).write_text(bundle.manifest.model_dump_json(exclude={"reads", "study_rule"}))
    return folder


@cache
def fields(kind):
    """Of EBHI-Seg's training split, since these tests are about the plumbing and not the model."""
    return list(map(pixels, [one for one in examples("colon", "ebhi-seg.zip", "train") if one.classes == (kind,)][::5]))
