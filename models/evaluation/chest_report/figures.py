"""The figures of drafts against reference reports, always beside what one constant report would score."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from models.bundle.draft_manifest import DraftFigures, TextFigures
from models.data.examples import source_names, truth
from models.evaluation import metrics
from models.evaluation.chest_report import scoring
from models.evaluation.chest_report.scoring import Texts
from models.evaluation.metrics import Scores, Truth, Weights, estimates
from models.tasks.chest.labels import FINDINGS
from models.tasks.chest_report.language.composed import compose
from models.tasks.chest_report.language.labeler import meaning
from models.tasks.chest_report.language.text import Words, tokens
from models.tasks.chest_report.studies import ReportedStudy

_CANDIDATES = 100
"""So many of the commonest references are tried as the constant report."""


def _macro_f1(actual: Truth, stated: Scores, _weights: Weights = 1.0) -> Scores:
    """The mean F1 over the findings that some reference asserts."""
    present = actual.any(axis=0)
    if not present.any():
        return np.array([np.nan])
    return np.array([metrics.f1_scores(actual, stated)[present].mean()])


def _micro_f1(actual: Truth, stated: Scores, _weights: Weights = 1.0) -> Scores:
    """The F1 of all findings of all studies, counted together."""
    return metrics.f1_scores(actual.reshape(-1, 1), stated.reshape(-1, 1))


class References:
    """The reference reports of some studies. Each method takes one tokenised draft for each study, in their order."""

    def __init__(self, studies: Sequence[ReportedStudy], words: Words, meteor: bool = False) -> None:
        self._studies, self._meteor = studies, meteor
        self._references = [words.decode(words.target(study.report)) for study in studies]
        self._actual = truth(studies, list(FINDINGS))

    def bleu_4(self, drafts: Texts) -> float:
        """The drafts' BLEU-4."""
        return scoring.bleu(drafts, self._references)[3]

    def text_figures(self, drafts: Texts) -> TextFigures:
        """All scores of the drafts."""
        groups, stated = [study.group for study in self._studies], _stated(drafts)
        return TextFigures.model_validate(
            {
                "bleu": [round(value, 4) for value in scoring.bleu(drafts, self._references)],
                "rouge_l": round(scoring.rouge_l(drafts, self._references), 4),
                "meteor": round(scoring.meteor(drafts, self._references), 4) if self._meteor else None,
                "finding_macro_f1": estimates(_macro_f1, self._actual, stated, groups)[0],
                "finding_micro_f1": estimates(_micro_f1, self._actual, stated, groups)[0],
                "distinct": len(set(map(tuple, drafts))),
            }
        )

    def figures(self, drafts: Texts) -> DraftFigures:
        """The scores of the drafts, and those of the best constant reports for BLEU-4 and for macro F1.

        The constants are chosen on these very references, which can only flatter them. For macro F1, no constant beats
        the one that names every finding, because a finding that is never named scores 0.
        """
        count = len(drafts)
        commonest = Counter(map(tuple, self._references)).most_common(_CANDIDATES)
        best = max((text for text, _ in commonest), key=lambda text: self.bleu_4([text] * count))
        return DraftFigures(
            data=source_names(self._studies),
            split="+".join(sorted({study.split for study in self._studies})),
            studies=count,
            model=self.text_figures(drafts),
            constant_for_bleu=self.text_figures([best] * count),
            constant_for_findings=self.text_figures([tokens(compose(FINDINGS))] * count),
        )


def _stated(drafts: Texts) -> Scores:
    """Drafts x findings: 1 where the draft asserts the finding."""
    asserted = {draft: meaning(" ".join(draft)).asserted for draft in set(map(tuple, drafts))}
    return np.array([[finding in asserted[tuple(draft)] for finding in FINDINGS] for draft in drafts], float)
