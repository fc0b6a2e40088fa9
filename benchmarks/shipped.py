"""Opening a bundle and a data set, for the benchmarks that measure a classifier."""

from pathlib import Path

from models.bundle import backbones, registry
from models.bundle.folders import find_bundle
from models.data.sources import read_examples
from models.inference.classifier import Classifier
from models.inference.runtime.devices import choose_device


def classifier_of(model):
    """The classifier of a task, a shipped bundle or a folder."""
    bundle = find_bundle(model)
    return Classifier(bundle, backbones.verified(bundle.manifest.backbone), choose_device("auto"))


def examples_of(task, source, split):
    """The examples of one split of a folder or zip file."""
    examples = read_examples([Path(source)], registry.task(task).module("labels").VOCABULARY)
    return [example for example in examples if example.split == split]
