"""Reading a site's labelled data for a task. Importing this loads torch."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from models.bundle import registry
from models.bundle.manifest import Label
from models.data.examples import Loader
from models.data.sources import read_examples
from worker.admin.bundles.pictures import load_picture, patient_of


def read_dataset(
    task_name: str, data: list[Path], restored: bool, labels: Sequence[Label] = ()
) -> tuple[list[Any], Loader]:
    """The examples in some folders or zip files, and the function that loads one's picture.

    For a task that writes text, the examples are studies with reports. `labels` adds the classes that were enrolled.
    """
    task = registry.task(task_name)
    load = partial(load_picture, colour=task.colour, restored=restored)
    if task.classifier:
        return task.module("studies").read_studies(data, patient_of), load
    vocabulary = task.module("labels").VOCABULARY | {label.name: label.name for label in labels}
    return read_examples(data, vocabulary, patient_of), load
