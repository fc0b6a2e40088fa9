"""Reading examples from sources. A source is a data set in a folder or a zip file."""

import hashlib
import logging
import zipfile
from collections.abc import Callable, Iterable
from importlib.resources.abc import Traversable
from pathlib import Path

from models import progress
from models.data.examples import NO_FINDING, Example, Vocabulary
from models.data.layouts.boxes import read_boxes
from models.data.layouts.entries import NOT_TEST, Entry
from models.data.layouts.folders import entries
from models.errors import ModelError

log = logging.getLogger(__name__)

PatientOf = Callable[[Traversable], str | None]
"""A function that returns the patient whom a file names, such as the Patient ID of a DICOM file."""


def read_examples(
    sources: Iterable[Path], vocabulary: Vocabulary, patient_of: PatientOf = lambda _: None
) -> list[Example]:
    """Read the labelled images of several sources, with each patient in one split."""
    examples: list[Example] = []
    names: set[str] = set()
    for source in sources:
        name, root = open_source(source)
        if name in names:
            raise ModelError(f"two sources are called {name!r}, and their figures could not be told apart")
        names.add(name)
        examples += _read_source(root, name, vocabulary, patient_of)
    require_apart(examples)
    return examples


def open_source(source: Path) -> tuple[str, Traversable]:
    """Return the name and the root folder of a source."""
    if not source.is_dir() and not zipfile.is_zipfile(source):
        raise ModelError(f"{source} is not a folder or a zip file")
    root = source.resolve() if source.is_dir() else zipfile.Path(source)
    return source.resolve().name.removesuffix(".zip"), root


def require_apart(examples: Iterable[Example]) -> None:
    """Raise `ModelError` if a patient is in two splits. That would make the test figures too good."""
    first_of: dict[str, Example] = {}
    for example in examples:
        first = first_of.setdefault(example.group, example)
        if first.split != example.split:
            raise ModelError(
                f"one patient is in both the {first.split} and the {example.split} split: "
                f"{first.image} and {example.image}"
            )


def _read_source(root: Traversable, name: str, vocabulary: Vocabulary, patient_of: PatientOf) -> list[Example]:
    found = entries(root, vocabulary)
    if not found:
        raise ModelError(f"{root} holds no labelled image")
    examples: dict[str, Example] = {}
    boxes, anonymous = read_boxes(root, vocabulary), 0
    for entry in progress.tracked(found, f"Listing {name}"):
        if entry.image in examples:
            raise ModelError(f"{entry.where}: {entry.image!r} is listed twice")
        labels = _labels(entry, vocabulary)
        if not labels:
            continue
        group = entry.group or patient_of(entry.file)
        if not group:
            if entry.needs_group:
                raise ModelError(f"{entry.where}: the column group must name the patient, since the file does not")
            group = entry.image
            anonymous += 1
        split = draw_split(group, entry.split)
        marked = tuple(box for box in boxes.get(entry.image, ()) if box.label in labels)
        examples[entry.image] = Example(
            name, entry.image, entry.file, entry.classes, labels, group, split, boxes=marked
        )
    if anonymous:
        log.warning("%d images of %s name no patient, so each counts as a patient", anonymous, name)
    if any(not entry.split for entry in found):
        log.info("%s names no split for some images: its patients are split 70:15:15", name)
    return list(examples.values())


def _labels(entry: Entry, vocabulary: Vocabulary) -> frozenset[str]:
    """Return an entry's labels. `no_finding` is dropped if there is any other label."""
    if unknown := [name for name in entry.classes if name not in vocabulary]:
        raise ModelError(f"{entry.where}: unknown label {unknown[0]!r}; use {', '.join(vocabulary)}")
    labels = frozenset(filter(None, (vocabulary[name] for name in entry.classes)))
    if len(labels) > 1:
        return labels - {NO_FINDING}
    return labels


def draw_split(group: str, split: str) -> str:
    """Return a patient's split: the one that the source names, or else one drawn in the ratio 70:15:15.

    The draw is a hash of the patient alone, so neither the seed nor more data moves anyone from training to test.
    """
    if split and split != NOT_TEST:
        return split
    share = int.from_bytes(hashlib.sha256(group.encode()).digest()[:4]) / 2**32
    if share < 0.15:
        return "val"
    if share < 0.3 and split != NOT_TEST:
        return "test"
    return "train"
