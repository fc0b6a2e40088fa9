"""Making a new bundle: by training, by import, by calibration, or by enrolling a class.

The training code is imported only once the request has been checked, since torch takes seconds to import.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from models.bundle import registry
from models.bundle.folders import Bundle
from models.bundle.manifest import WORD, Aims, Manifest, Record
from models.data.examples import Example
from models.data.layouts.tables import word
from models.errors import ModelError
from models.training.importing.card import Card
from models.training.recipe import Recipe, choose_options
from worker.admin.bundles.catalog import load_classifier
from worker.errors import ConflictError, InvalidRequestError, reraised
from worker.settings import Settings
from worker.storage.local import DataFolder

if TYPE_CHECKING:
    from models.training.importing.bundling import Import

_FIRST_SENSITIVITY = 0.9
"""The aim for an imported model with one finding, unless the user gives another."""


@dataclass(frozen=True)
class NewBundle:
    """Where a new bundle is to be written, and the tag of its name. Both are checked at once."""

    folder: Path
    tag: str

    def __post_init__(self) -> None:
        if self.folder.exists():
            raise ConflictError(f"{self.folder} exists already, and a bundle is never overwritten")
        if not re.fullmatch(WORD, self.tag):
            raise InvalidRequestError("a tag is up to 24 lower-case letters, digits, - and _")


def task_options(task: str, preset: str, changes: Sequence[str]) -> Record:
    """A task's training options: those of a preset, with changes of the form NAME=VALUE."""
    with reraised(ModelError, InvalidRequestError):
        presets: dict[str, Record] = registry.shipped_task(task).module("options").PRESETS
        return choose_options(presets, preset, changes)


def vit_backbone(given: str, options: Record) -> str:
    """The name of the vision transformer that `--backbone` asks for, once it has been fetched and checked."""
    network = dict(options).get("network", "")
    if "vit" not in network:
        raise InvalidRequestError(f"--backbone replaces a classifier's ViT, and {network or 'this model'} is not one")

    from models.training.importing.vit_backbones import backbone_name

    with reraised(ModelError, InvalidRequestError):
        return backbone_name(given)


def train(task_name: str, data: list[Path], recipe: Recipe[Any], feedback: Sequence[Example] = ()) -> Bundle:
    """Train a bundle. With the same recipe, a run that was stopped goes on from its last checkpoint."""
    from worker.admin.bundles.datasets import read_dataset

    task = registry.task(task_name)
    trainer = task.training_module("train")
    bundle: Bundle = trainer.train(recipe, *read_dataset(task_name, data, task.restores, feedback))
    return bundle


def import_model(card: Card, folder: Path, new: NewBundle) -> "Import":
    """Make a bundle of a site's own model. The card's paths count from `folder`."""
    from models.training.importing.bundling import import_card
    from worker.admin.bundles.pictures import load_for

    with reraised(ModelError, InvalidRequestError):
        return import_card(card, folder, new.folder, new.tag, load_for)


def calibrate(
    settings: Settings,
    model: str,
    data: list[Path],
    new: NewBundle,
    sensitivity: float | None,
    aims: Mapping[str, float],
    feedback: Sequence[Example] = (),
    listed_sensitivity: float | None = None,
) -> Bundle:
    """Make a bundle with the same weights, and with thresholds and figures from a site's own images.

    A model with one finding takes a `sensitivity`, and one with many takes `aims`. The default is the bundle's own.
    """
    classifier = load_classifier(settings, model)
    manifest = classifier.manifest
    aim = _aim(manifest, sensitivity, aims)

    from models.training import calibration
    from worker.admin.bundles.datasets import read_for

    with reraised(ModelError, InvalidRequestError):
        calibration.check_listed(aim, listed_sensitivity)
    examples, load = read_for(manifest, data, feedback)
    return calibration.calibrate(classifier, examples, load, new.folder, new.tag, aim, listed_sensitivity)


def class_name(name: str) -> str:
    """The name of a new class, as a bundle holds it."""
    name = word(name)
    if not re.fullmatch(r"[a-z][a-z0-9_]{0,47}", name):
        raise InvalidRequestError("a class's name is up to 48 letters, digits, spaces and _, and starts with a letter")
    return name


def enrol(settings: Settings, model: str, name: str, images: Sequence[Path], new: NewBundle) -> Bundle:
    """Make a bundle with one class more, from a few images of it and with no training."""
    name = class_name(name)
    classifier = load_classifier(settings, model)
    manifest, task = classifier.manifest, registry.task(classifier.manifest.task)
    if manifest.imported:
        raise InvalidRequestError(f"{manifest.name} was imported, and cannot take on a class from examples")
    if not task.enrols:
        able = " and ".join(other for other in registry.TASKS if registry.task(other).enrols)
        raise InvalidRequestError(f"{manifest.task} cannot take on a class from examples; {able} can")

    from worker.admin.bundles.pictures import load_picture

    examples = {str(path): load_picture(path, manifest.preprocessing.colour) for path in images}
    backbone = DataFolder.of(settings).find_backbone(manifest.backbone)
    bundle: Bundle = task.training_module("enrolment").enrol(classifier, backbone, name, examples, new.folder, new.tag)
    return bundle


def _aim(manifest: Manifest, sensitivity: float | None, aims: Mapping[str, float]) -> float | Aims:
    """What the user asks for, and the bundle's own aim in all else."""
    if manifest.imported:  # Either aim may suit it, whatever the number of its findings.
        if sensitivity and aims:
            raise InvalidRequestError("give --sensitivity or the aims for whole images, not both")
        for_one_finding = _FIRST_SENSITIVITY if len(manifest.labels) == 1 and not manifest.thresholds.aims else None
        if not aims and (chosen_sensitivity := sensitivity or manifest.thresholds.sensitivity or for_one_finding):
            return chosen_sensitivity
    elif manifest.thresholds.sensitivity is not None:
        if aims:
            raise InvalidRequestError(
                f"the threshold of {manifest.task} is chosen for a sensitivity: use --sensitivity"
            )
        return sensitivity or manifest.thresholds.sensitivity
    if sensitivity:
        raise InvalidRequestError(
            f"{manifest.task} has many findings, whose thresholds share a budget: use --normal-flagged"
        )
    chosen = (manifest.thresholds.aims or Aims()).model_copy(update=aims)
    if chosen.normal_listed < chosen.normal_flagged:
        raise InvalidRequestError(f"--normal-listed is {chosen.normal_listed}, and cannot be under --normal-flagged")
    return chosen
