"""Reading a site's labelled data for a task. Importing this loads torch."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from models.bundle import registry
from models.bundle.manifest import Manifest
from models.data.examples import NO_FINDING, OTHER, Example, Loader, Vocabulary
from models.data.sources import read_examples
from models.errors import ModelError
from models.training.importing.card import NOTHING_FOUND
from worker.admin.bundles.pictures import load_for, load_picture, patient_of


def read_dataset(
    task_name: str, data: Sequence[Path], restored: bool, feedback: Sequence[Example] = ()
) -> tuple[list[Any], Loader]:
    """The examples in some folders or zip files and in `feedback`, and the function that loads one's picture.

    For a task that writes text, the examples are studies with reports.
    """
    task = registry.task(task_name)
    load = partial(load_picture, colour=task.colour, restored=restored)
    if task.classifier:
        return task.module("studies").read_studies(data, patient_of), load
    vocabulary = task.module("labels").VOCABULARY
    return _joined(read_examples(data, vocabulary, patient_of), feedback, vocabulary), load


def read_for(
    manifest: Manifest, data: Sequence[Path], feedback: Sequence[Example] = ()
) -> tuple[list[Example], Loader]:
    """The examples for a classifier that exists. It may have findings that its task lacks: enrolled, or imported."""
    vocabulary = vocabulary_of(manifest)
    examples = _joined(read_examples(data, vocabulary, patient_of), feedback, vocabulary)
    return examples, partial(load_for, how=manifest.preprocessing)


def _joined(examples: list[Example], feedback: Sequence[Example], vocabulary: Vocabulary) -> list[Example]:
    """A data set's examples and the readers'. A patient who is in both keeps the split that the data set gave them.

    Readers may have judged another bundle's result. A finding that this one lacks is still not a normal image.
    """
    if feedback and any(example.source == feedback[0].source for example in examples):
        raise ModelError(f"a data set is called {feedback[0].source!r}, as the readers' verdicts are: rename it")
    splits = {example.group: example.split for example in examples}
    for one in feedback:
        labels = frozenset(vocabulary.get(name) or OTHER for name in one.classes)
        examples.append(replace(one, labels=labels, split=splits.get(one.group, one.split)))
    return examples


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
