"""Measuring a bundle on labelled data, for `wetread evaluate`. Importing this loads torch."""

import json
import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, TextIO

from models.bundle import registry
from models.bundle.draft_manifest import DraftEvaluation
from models.bundle.manifest import Figures, Manifest
from models.data.examples import SPLITS, Example, by_source
from models.evaluation.classifiers import Evaluation
from models.evaluation.page import evaluation_page
from models.inference.classifier import Classifier
from models.inference.runtime.drafter import Drafter
from worker.admin.bundles.datasets import read_dataset, read_for
from worker.errors import InvalidRequestError


def evaluate_classifier(
    classifier: Classifier,
    data: list[Path],
    split: str | None,
    html: Path | None,
    scores: Path | None,
    feedback: Sequence[Example] = (),
) -> Iterator[Figures]:
    """The figures on one split of each data set, or on "all". It can also write a page, and each image's scores.

    With no `split`, it is the test split, and all the `feedback` if the bundle has not learned from any.
    """
    manifest = classifier.manifest
    examples, load = read_for(manifest, data, feedback)
    if split is None and feedback and not _has_seen(manifest, feedback[0].source):
        parts = [
            [replace(one, split="test") for one in examples if one.sample],
            *by_source([one for one in examples if not one.sample], "test"),
        ]
    else:
        parts = _by_source(examples, split or "test", "image")
    measured = []
    # Both files are opened first, so that a wrong path costs no time.
    with _opened(scores) as lines, _opened(html) as page:
        for part in parts:
            evaluation = Evaluation.run(classifier, part, load)
            _write_scores(lines, manifest, part, evaluation)
            figures = evaluation.figures(manifest.labels)
            measured.append((evaluation, figures))
            yield figures
        if html:
            page.write(evaluation_page(classifier, measured))


def evaluate_drafter(
    drafter: Drafter, classifier: Classifier, data: list[Path], split: str, meteor: bool
) -> Iterator[DraftEvaluation]:
    """The task's figures on one split of each data set: for the drafter alone, and as served behind the classifier."""
    task = registry.task(drafter.manifest.task)
    if classifier.manifest.task != task.classifier:
        raise InvalidRequestError(f"drafts are held to a {task.classifier} bundle, not to {classifier.manifest.name}")
    studies, load = read_dataset(drafter.manifest.task, data, classifier.manifest.preprocessing.restores)
    for part in _by_source(studies, split, "study"):
        yield task.evaluation_module("evaluate").evaluate_drafter(drafter, classifier, part, load, meteor)


def _has_seen(manifest: Manifest, source: str) -> bool:
    """Whether a source had a part in the bundle's weights or thresholds."""
    return source in (*manifest.training.data, *manifest.thresholds.data.split(" and "))


def _by_source(examples: list[Any], split: str, unit: str) -> list[list[Any]]:
    parts = by_source(examples, *SPLITS) if split == "all" else by_source(examples, split)
    if not parts:
        raise InvalidRequestError(f"no {unit} is in the {split} split")
    return parts


def _opened(path: Path | None) -> TextIO:
    return (path or Path(os.devnull)).open("w", encoding="utf-8")


def _write_scores(lines: TextIO, manifest: Manifest, examples: list[Example], evaluation: Evaluation) -> None:
    for example, prediction in zip(examples, evaluation.predictions, strict=True):
        scores = {label.name: score for label, score in zip(manifest.labels, prediction.scores, strict=True)}
        about = {"data": example.source, "image": example.image, "classes": example.classes}
        print(json.dumps(about | {"declined": prediction.refusal, "scores": scores}), file=lines)
