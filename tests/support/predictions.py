"""Pictures for each model, and a comparison of what two classifiers made of them."""

import numpy as np

from models.data.images import load_image
from tests.support.data import SOURCES, examples


def pictures(model, count):
    split = examples(model, f"{SOURCES[model]}.zip", "val")
    return [load_image(one.file, model != "chest") for one in split[:: len(split) // count]]


def assert_alike(predictions, reference, tolerance):
    np.testing.assert_allclose([one.scores for one in predictions], [one.scores for one in reference], atol=tolerance)
    assert [bool(one.refusal) for one in predictions] == [bool(one.refusal) for one in reference]
