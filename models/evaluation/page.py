"""The evaluation report: one self-contained HTML page."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from importlib.resources import files

import numpy as np
from jinja2 import Environment, StrictUndefined
from sklearn.metrics import roc_curve

from models.bundle.manifest import Figures, Label
from models.data.examples import SAMPLING_NOTES
from models.evaluation.classifiers import Evaluation
from models.evaluation.metrics import Scores, Truth
from models.inference.classifier import Classifier

_BINS = 8


@dataclass(frozen=True)
class Plots:
    """The points of one finding's ROC curve and calibration curve."""

    label: Label
    roc: list[tuple[float, float]]
    calibration: list[tuple[float, float]]


def evaluation_page(classifier: Classifier, parts: Sequence[tuple[Evaluation, Figures]]) -> str:
    """Return the HTML of the report, with one section for each evaluated data set."""
    source = files(__package__).joinpath("page.html").read_text(encoding="utf-8")
    template = Environment(autoescape=True, undefined=StrictUndefined).from_string(source)
    sections = [(figures, list(_plots(evaluation, classifier.manifest.labels))) for evaluation, figures in parts]
    return template.render(
        manifest=classifier.manifest, digest=classifier.bundle.digest, sections=sections, sampling_notes=SAMPLING_NOTES
    )


def _plots(evaluation: Evaluation, labels: Sequence[Label]) -> Iterator[Plots]:
    columns = zip(evaluation.truth(labels).T, evaluation.scores.T, evaluation.weights(labels).T, strict=True)
    for label, column in zip(labels, columns, strict=True):
        actual, scores, weights = (values[column[2] > 0] for values in column)
        if actual.any() and not actual.all():
            false_rates, true_rates, _ = roc_curve(actual, scores, sample_weight=weights)
            yield Plots(label, list(zip(false_rates, true_rates, strict=True)), _calibration(actual, scores, weights))


def _calibration(actual: Truth, scores: Scores, weights: Scores) -> list[tuple[float, float]]:
    """The mean score and the share of cases in bins of equally many images. scikit-learn's takes no weights."""
    bins = np.searchsorted(np.quantile(scores, np.linspace(0, 1, _BINS + 1)[1:-1]), scores)
    total, score, cases = (np.bincount(bins, weights * values) for values in (1, scores, actual))
    return [(score[one] / total[one], cases[one] / total[one]) for one in np.flatnonzero(total)]
