"""Measuring a classifier on labelled images, through the same code that serves it."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from typing import Literal

import numpy as np

from models import progress
from models.bundle.manifest import Aims, Figures, FilmFigures, Label, LabelFigures, PlaceFigures, reaches
from models.data.examples import Example, Loader, normal, source_names, truth
from models.errors import ModelError
from models.evaluation import metrics, thresholds
from models.evaluation.metrics import Scores, Truth, estimates
from models.evaluation.place_figures import measure_places, with_places
from models.inference import threads
from models.inference.classifier import Classifier, Prediction

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ServedFlags:
    """What a site would be told, as images x labels. A declined image is neither flagged nor listed."""

    flagged: Truth
    listed: Truth
    """Flagged or borderline."""


@dataclass(frozen=True)
class Evaluation:
    """Labelled images, each with a classifier's prediction."""

    examples: Sequence[Example]
    predictions: Sequence[Prediction]

    @classmethod
    def run(cls, classifier: Classifier, examples: Sequence[Example], load: Loader) -> "Evaluation":
        """Read every image."""
        log.info("reading %d images of %s", len(examples), source_names(examples))
        read = threads.in_order(lambda example: classifier.read(load(example.file)), examples, classifier.at_once)
        return cls(examples, list(progress.tracked(read, "Reading images", len(examples))))

    @cached_property
    def scores(self) -> Scores:
        """The scores, as images x labels."""
        return np.array([prediction.scores for prediction in self.predictions])

    @cached_property
    def declined(self) -> Truth:
        """Which images the suitability check declines."""
        return np.array([prediction.refusal is not None for prediction in self.predictions])

    @property
    def groups(self) -> list[str]:
        """The patient or slide of each image."""
        return [example.group for example in self.examples]

    def truth(self, labels: Sequence[Label]) -> Truth:
        """Which image has which finding, as images x labels."""
        return truth(self.examples, [label.name for label in labels])

    def weights(self, labels: Sequence[Label]) -> Scores:
        """How many studies each image stands for, as images x labels. It is 0 where a finding was not judged."""
        return np.array([[example.weight(label.name) for label in labels] for example in self.examples])

    def without_declined(self) -> "Evaluation":
        """The part that passes the suitability check. Raises ModelError if nothing does."""
        if self.declined.all():
            first = f"{self.examples[0].image}: {self.predictions[0].refusal}"
            raise ModelError(f"the suitability check declines every image, such as {first}")
        read = ~self.declined
        return Evaluation(list(compress(self.examples, read)), list(compress(self.predictions, read)))

    def served(self, labels: Sequence[Label]) -> ServedFlags:
        """Which findings are flagged, and which are listed, with these labels' thresholds."""
        read = ~self.declined[:, None]
        flagged = read & self._reaching([label.threshold for label in labels])
        borderline = read & self._reaching([label.borderline_threshold for label in labels])
        return ServedFlags(flagged, flagged | borderline)

    def with_thresholds(
        self, labels: Sequence[Label], aim: float | Aims, listed_sensitivity: float | None = None
    ) -> tuple[Label, ...]:
        """The labels with thresholds from these images. `aim` is a sensitivity, or the aims for whole films."""
        actual, without_finding = self.truth(labels), normal(self.examples)
        weights = self.weights(labels)
        assessed = thresholds.assessable(actual, self.scores, without_finding, self.groups, weights)
        if isinstance(aim, Aims):
            levels = thresholds.for_whole_films(actual, self.scores, without_finding, assessed, aim, weights)
        else:
            levels = thresholds.for_sensitivity(actual, self.scores, assessed, aim, listed_sensitivity, weights)
        return tuple(
            label.model_copy(update={"threshold": upper, "borderline_threshold": lower, "unvalidated": False})
            for label, (upper, lower) in zip(labels, levels, strict=True)
        )

    def with_places(self, labels: Sequence[Label]) -> tuple[Label, ...]:
        """The labels, each marked for whether its regions and its side are good enough to give.

        Borderline findings count too, since few flags have a box.
        """
        return tuple(map(with_places, labels, self._places(labels, self.served(labels).listed)))

    def figures(self, labels: Sequence[Label]) -> Figures:
        """All figures for these labels and their thresholds."""
        data, actual = source_names(self.examples), self.truth(labels)
        split = "+".join(sorted({example.split for example in self.examples}))
        (mean_auc,) = estimates(metrics.mean_auc, actual, self.scores, self.groups, self.weights(labels))
        if mean_auc is None:
            raise ModelError(f"the {split} split of {data} needs images with and without a finding")
        with_finding, served = ~normal(self.examples), self.served(labels)
        reached = self._reaching([label.threshold for label in labels])
        clear = ~with_finding * self._whole_image_weights(labels)
        false_flags = round(np.average(reached.sum(axis=1), weights=clear), 4) if clear.any() else None
        has_two_levels = any(label.borderline_threshold is not None for label in labels)
        return Figures(
            data=data,
            split=split,
            images=len(self.examples),
            declined=int(self.declined.sum()),
            with_finding=int(with_finding.sum()),
            declined_with_finding=int((with_finding & self.declined).sum()),
            mean_auc=mean_auc,
            flags_without_finding=false_flags,
            labels=self._label_figures(labels, reached, served),
            films=self._whole_image_figures(labels, served) if len(labels) > 1 or has_two_levels else None,
            sampling=self._sampling(),
        )

    def _sampling(self) -> Literal["weighted", "unknown"] | None:
        samples = [example.sample for example in self.examples if example.sample]
        if not samples:
            return None
        return "weighted" if all(sample.representative for sample in samples) else "unknown"

    def _whole_image_weights(self, labels: Sequence[Label]) -> Scores:
        assessed = np.array([label.threshold is not None for label in labels])
        return thresholds.whole_film_weights(self.weights(labels), assessed)

    def _reaching(self, levels: Sequence[float | None]) -> Truth:
        """Which scores reach their label's level, whether or not the image is declined."""
        return np.column_stack([reaches(own, level) for own, level in zip(self.scores.T, levels, strict=True)])

    def _places(self, labels: Sequence[Label], chosen: Truth) -> list[PlaceFigures | None]:
        readings = list(zip(self.examples, self.predictions, strict=True))
        return [
            measure_places(column, label, compress(readings, chosen[:, column])) for column, label in enumerate(labels)
        ]

    def _label_figures(self, labels: Sequence[Label], reached: Truth, served: ServedFlags) -> dict[str, LabelFigures]:
        actual, groups, weights = self.truth(labels), self.groups, self.weights(labels)
        flags = np.where([label.threshold is None for label in labels], np.nan, reached)
        columns = {
            "auc": estimates(metrics.aucs, actual, self.scores, groups, weights),
            "average_precision": estimates(metrics.average_precisions, actual, self.scores, groups, weights),
            "sensitivity": estimates(metrics.sensitivities, actual, flags, groups, weights),
            "specificity": estimates(metrics.specificities, actual, flags, groups, weights),
            "f1": estimates(metrics.f1_scores, actual, flags, groups, weights),
            "accuracy": estimates(metrics.accuracies, actual, flags, groups, weights),
        }
        places = self._places(labels, served.flagged)
        flag_counts = (served.flagged & (weights > 0)).sum(axis=0)
        # The right ones are scaled to their weighted share, since a result quotes the two counts as a rate.
        right_counts = np.nan_to_num(flag_counts * metrics.sensitivities(served.flagged, 1.0 * actual, weights)).round()
        return {
            label.name: LabelFigures(
                positives=int(actual[:, index].sum()),
                flags=int(flag_counts[index]),
                right_flags=int(right_counts[index]),
                places=places[index],
                **{name: column[index] for name, column in columns.items()},
            )
            for index, label in enumerate(labels)
        }

    def _whole_image_figures(self, labels: Sequence[Label], served: ServedFlags) -> FilmFigures:
        flagged, listed, groups = served.flagged.any(axis=1), served.listed.any(axis=1), self.groups
        weights, flags = self._whole_image_weights(labels), served.flagged * self.weights(labels)
        clear, abnormal = normal(self.examples) * weights, ~normal(self.examples) * weights
        return FilmFigures(
            normal_flagged=metrics.share(flagged * clear, clear, groups),
            abnormal_flagged=metrics.share(flagged * abnormal, abnormal, groups),
            flags_right=metrics.share((flags * self.truth(labels)).sum(axis=1), flags.sum(axis=1), groups),
            normal_listed=metrics.share(listed * clear, clear, groups),
            abnormal_listed=metrics.share(listed * abnormal, abnormal, groups),
        )
