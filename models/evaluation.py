"""Measuring a bundle, through the very reader that serves it."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np

from models import metrics
from models.data.examples import Example, Loader, normal, source_names, truth
from models.errors import ModelError
from models.manifest import Figures, Label, LabelFigures
from models.metrics import Scores, Truth, estimates
from models.reader import Reader, Verdict
from models.thresholds import choose_thresholds

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Evaluation:
    examples: Sequence[Example]
    verdicts: Sequence[Verdict]

    @classmethod
    def run(cls, reader: Reader, examples: Sequence[Example], load: Loader) -> "Evaluation":
        log.info("reading %d images of %s", len(examples), source_names(examples))
        return cls(examples, [reader.read(load(example.file)) for example in examples])

    @property
    def scores(self) -> Scores:
        return np.array([verdict.scores for verdict in self.verdicts])

    @property
    def groups(self) -> list[str]:
        return [example.group for example in self.examples]

    def truth(self, labels: Sequence[Label]) -> Truth:
        return truth(self.examples, [label.name for label in labels])

    def without_declined(self) -> "Evaluation":
        if not any(read := [verdict.refusal is None for verdict in self.verdicts]):
            first = f"{self.examples[0].image}: {self.verdicts[0].refusal}"
            raise ModelError(f"the check of the pixels declines every image, such as {first}")
        return Evaluation(list(compress(self.examples, read)), list(compress(self.verdicts, read)))

    def with_thresholds(self, labels: Sequence[Label], sensitivity: float | None) -> tuple[Label, ...]:
        thresholds = choose_thresholds(self.truth(labels), self.scores, normal(self.examples), self.groups, sensitivity)
        return tuple(
            label.model_copy(update={"threshold": threshold, "unvalidated": False})
            for label, threshold in zip(labels, thresholds, strict=True)
        )

    def figures(self, labels: Sequence[Label]) -> Figures:
        data, actual, scores, groups = source_names(self.examples), self.truth(labels), self.scores, self.groups
        split = "+".join(sorted({example.split for example in self.examples}))
        if (mean := estimates(metrics.mean_auc, actual, scores, groups)[0]) is None:
            raise ModelError(f"the {split} split of {data} needs images with and without a finding")
        flags = np.heaviside(scores - np.array([label.threshold for label in labels], dtype=float), 1)
        columns = {
            "auc": estimates(metrics.aucs, actual, scores, groups),
            "average_precision": estimates(metrics.average_precisions, actual, scores, groups),
            "sensitivity": estimates(metrics.sensitivities, actual, flags, groups),
            "specificity": estimates(metrics.specificities, actual, flags, groups),
            "f1": estimates(metrics.f1_scores, actual, flags, groups),
            "accuracy": estimates(metrics.accuracies, actual, flags, groups),
        }
        ill, declined = ~normal(self.examples), np.array([verdict.refusal is not None for verdict in self.verdicts])
        return Figures(
            data=data,
            split=split,
            images=len(self.examples),
            declined=int(declined.sum()),
            with_finding=int(ill.sum()),
            declined_with_finding=int((ill & declined).sum()),
            mean_auc=mean,
            flags_without_finding=None if ill.all() else round(np.nansum(flags[~ill]) / (~ill).sum(), 4),
            labels={
                label.name: LabelFigures(
                    positives=int(actual[:, index].sum()), **{name: column[index] for name, column in columns.items()}
                )
                for index, label in enumerate(labels)
            },
        )
