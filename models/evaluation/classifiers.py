"""Measuring a bundle, through the very reader that serves it."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np

from models.bundle.manifest import Aims, Figures, FilmFigures, Label, LabelFigures, PlaceFigures
from models.data.examples import Example, Loader, normal, source_names, truth
from models.errors import ModelError
from models.evaluation import metrics, thresholds
from models.evaluation.metrics import Scores, Truth, estimates
from models.evaluation.place_figures import measure_places, with_places
from models.inference import threads
from models.inference.classifier import Classifier, Prediction

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Evaluation:
    examples: Sequence[Example]
    verdicts: Sequence[Prediction]

    @classmethod
    def run(cls, reader: Classifier, examples: Sequence[Example], load: Loader) -> "Evaluation":
        log.info("reading %d images of %s", len(examples), source_names(examples))
        return cls(examples, list(threads.in_order(lambda example: reader.read(load(example.file)), examples)))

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
            raise ModelError(f"the suitability check declines every image, such as {first}")
        return Evaluation(list(compress(self.examples, read)), list(compress(self.verdicts, read)))

    def with_thresholds(self, labels: Sequence[Label], aim: float | Aims) -> tuple[Label, ...]:
        """`aim` is a sensitivity for each finding, or the aims for whole films."""
        actual, scores, clear = self.truth(labels), self.scores, normal(self.examples)
        assessed = thresholds.assessable(actual, scores, clear, self.groups)
        if isinstance(aim, Aims):
            levels = thresholds.for_whole_films(actual, scores, clear, assessed, aim)
        else:
            levels = thresholds.for_sensitivity(actual, scores, assessed, aim)
        return tuple(
            label.model_copy(update={"threshold": upper, "borderline_threshold": lower, "unvalidated": False})
            for label, (upper, lower) in zip(labels, levels, strict=True)
        )

    def with_places(self, labels: Sequence[Label]) -> tuple[Label, ...]:
        """Judged on the borderline findings too, since few flags have a box."""
        return tuple(map(with_places, labels, self._places(labels, Label.lists)))

    def _served(self, labels: Sequence[Label], level: Callable[[Label, float], bool]) -> Truth:
        """Images x labels: which reach that level on an image that is read."""
        read = np.array([verdict.refusal is None for verdict in self.verdicts])
        reached = [list(map(level, labels, verdict.scores)) for verdict in self.verdicts]
        return np.asarray(read[:, None] & np.array(reached))

    def _places(self, labels: Sequence[Label], level: Callable[[Label, float], bool]) -> list[PlaceFigures | None]:
        readings, served = list(zip(self.examples, self.verdicts, strict=True)), self._served(labels, level)
        return [measure_places(n, label, compress(readings, served[:, n])) for n, label in enumerate(labels)]

    def _films(self, labels: Sequence[Label]) -> FilmFigures:
        flags, clear = self._served(labels, Label.flags), normal(self.examples)
        flagged, listed = flags.any(axis=1), self._served(labels, Label.lists).any(axis=1)
        return FilmFigures(
            normal_flagged=metrics.share(flagged & clear, clear, self.groups),
            abnormal_flagged=metrics.share(flagged & ~clear, ~clear, self.groups),
            flags_right=metrics.share((flags & self.truth(labels)).sum(axis=1), flags.sum(axis=1), self.groups),
            normal_listed=metrics.share(listed & clear, clear, self.groups),
            abnormal_listed=metrics.share(listed & ~clear, ~clear, self.groups),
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
        served, places = self._served(labels, Label.flags), self._places(labels, Label.flags)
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
                    positives=int(actual[:, index].sum()),
                    flags=int(served[:, index].sum()),
                    right_flags=int((served & actual)[:, index].sum()),
                    places=places[index],
                    **{name: column[index] for name, column in columns.items()},
                )
                for index, label in enumerate(labels)
            },
            films=self._films(labels) if len(labels) > 1 else None,
        )
