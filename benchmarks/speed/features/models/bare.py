"""The floor of whatever reads images with a shipped model: that model, loaded, on pictures that are decoded."""

from functools import cache

from models.inference import threads
from worker.admin.bundles.catalog import load_classifier
from worker.settings import Settings

FLOOR = "the loaded model alone"


@cache
def _loaded(model, precision):
    return load_classifier(Settings(), model).at(precision)


def bare_model(model, precision, pictures):
    """A function that scores the pictures on all cores."""
    classifier = _loaded(model, precision)
    classifier.read(pictures[0])
    return lambda: list(threads.in_order(classifier.read, pictures))
