"""Reading a site's labelled data for a task. Importing this loads torch."""

from functools import partial
from pathlib import Path
from typing import Any

from models.bundle import registry
from models.bundle.manifest import Manifest
from models.data.examples import NO_FINDING, OTHER, Example, Loader, Vocabulary
from models.data.sources import read_examples
from models.training.importing.card import NOTHING_FOUND
from worker.admin.bundles.pictures import load_for, load_picture, patient_of


def read_dataset(task_name: str, data: list[Path], restored: bool) -> tuple[list[Any], Loader]:
    """The examples in some folders or zip files, and the function that loads one's picture.

    For a task that writes text, the examples are studies with reports.
    """
    task = registry.task(task_name)
    load = partial(load_picture, colour=task.colour, restored=restored)
    if task.classifier:
        return task.module("studies").read_studies(data, patient_of), load
    return read_examples(data, task.module("labels").VOCABULARY, patient_of), load


def read_for(manifest: Manifest, data: list[Path]) -> tuple[list[Example], Loader]:
    """The examples for a classifier that exists. It may have findings that its task lacks: enrolled, or imported."""
    return read_examples(data, vocabulary_of(manifest), patient_of), partial(load_for, how=manifest.preprocessing)


def vocabulary_of(manifest: Manifest) -> Vocabulary:
    """The class names that a data set may use for this classifier."""
    findings = {label.name: label.name for label in manifest.labels}
    imported = manifest.imported
    task = registry.TASKS.get(imported.like.task if imported and imported.like else manifest.task)
    of_task: dict[str, str | None] = dict(task.module("labels").VOCABULARY) if task else {}
    if not imported:
        return of_task | findings
    unreported = dict.fromkeys((*imported.outputs, OTHER), OTHER)
    return unreported | dict.fromkeys(NOTHING_FOUND, NO_FINDING) | of_task | findings
