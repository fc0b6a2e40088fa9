"""The evaluation report: one self-contained HTML page."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from importlib.resources import files

from jinja2 import Environment, StrictUndefined
from sklearn.calibration import calibration_curve
from sklearn.metrics import roc_curve

from models.bundle.manifest import Figures, Label
from models.evaluation.classifiers import Evaluation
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
    return template.render(manifest=classifier.manifest, digest=classifier.bundle.digest, sections=sections)


def _plots(evaluation: Evaluation, labels: Sequence[Label]) -> Iterator[Plots]:
    for label, actual, scores in zip(labels, evaluation.truth(labels).T, evaluation.scores.T, strict=True):
        if actual.any() and not actual.all():
            false_rates, true_rates, _ = roc_curve(actual, scores)
            shares, means = calibration_curve(actual, scores, n_bins=_BINS, strategy="quantile")
            yield Plots(label, list(zip(false_rates, true_rates, strict=True)), list(zip(means, shares, strict=True)))
