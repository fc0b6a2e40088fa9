"""Measuring a bundle, through the very reader that serves it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from models.datasets import Example, Loader, truth
from models.errors import ModelError
from models.manifest import Figures, Label, LabelFigures
from models.metrics import Scores, auc_estimates
from models.reader import Reader, Verdict


@dataclass(frozen=True)
class Evaluation:
    examples: Sequence[Example]
    verdicts: Sequence[Verdict]

    @classmethod
    def run(cls, reader: Reader, examples: Sequence[Example], load: Loader) -> "Evaluation":
        return cls(examples, [reader.read(load(example.file)) for example in examples])

    @property
    def scores(self) -> Scores:
        return np.array([verdict.scores for verdict in self.verdicts])

    @property
    def groups(self) -> list[str]:
        return [example.group for example in self.examples]

    def figures(self, labels: Sequence[Label]) -> Figures:
        data = " and ".join(dict.fromkeys(example.source for example in self.examples))
        actual = truth(self.examples, [label.name for label in labels])
        estimates, mean = auc_estimates(actual, self.scores, self.groups)
        if mean is None:
            raise ModelError(f"the {self.examples[0].split} split of {data} has no finding to measure")
        flags = self.scores >= [np.inf if label.threshold is None else label.threshold for label in labels]
        return Figures(
            data=data,
            split=self.examples[0].split,
            images=len(self.examples),
            declined=sum(verdict.refusal is not None for verdict in self.verdicts),
            mean_auc=mean,
            flags_without_finding=_mean(flags[~actual.any(axis=1)].sum(axis=1)),
            labels={
                label.name: LabelFigures(
                    positives=int(has.sum()),
                    auc=auc,
                    sensitivity=None if label.threshold is None else _mean(flagged[has]),
                    specificity=None if label.threshold is None else _mean(~flagged[~has]),
                )
                for label, auc, has, flagged in zip(labels, estimates, actual.T, flags.T, strict=True)
            },
        )


def by_source(examples: Sequence[Example], split: str) -> list[list[Example]]:
    """Data sets are measured apart: pooled, a model could score by telling them apart."""
    chosen = [example for example in examples if example.split == split]
    sources = dict.fromkeys(example.source for example in chosen)
    return [[example for example in chosen if example.source == source] for source in sources]


def _mean(values: np.ndarray) -> float | None:
    return round(float(values.mean()), 4) if len(values) else None
