"""Drafts against their references, always beside what one constant report would score."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from models.bundle.draft_manifest import DraftFigures, TextFigures
from models.data.examples import source_names, truth
from models.evaluation import metrics
from models.evaluation.chest_report import scoring
from models.evaluation.chest_report.scoring import Texts
from models.evaluation.metrics import Scores, Truth, estimates
from models.tasks.chest.labels import FINDINGS
from models.tasks.chest_report.language.composed import compose
from models.tasks.chest_report.language.labeler import meaning
from models.tasks.chest_report.language.text import Words, tokens
from models.tasks.chest_report.studies import Study

_CANDIDATES = 100


def macro_f1(actual: Truth, stated: Scores) -> Scores:
    """Of the findings that some reference has."""
    present = actual.any(axis=0)
    return np.array([metrics.f1_scores(actual, stated)[present].sum() / (present.sum() or np.nan)])


def _micro_f1(actual: Truth, stated: Scores) -> Scores:
    return metrics.f1_scores(actual.reshape(-1, 1), stated.reshape(-1, 1))


class Marking:
    def __init__(self, studies: Sequence[Study], words: Words, meteor: bool = False) -> None:
        self._studies, self._meteor = studies, meteor
        self._references = [words.decode(words.target(study.report)) for study in studies]
        self._actual = truth(studies, list(FINDINGS))

    def agreement(self, drafts: Texts) -> float:
        return float(np.nan_to_num(macro_f1(self._actual, _stated(drafts))[0]))

    def text_figures(self, drafts: Texts) -> TextFigures:
        groups, stated = [study.group for study in self._studies], _stated(drafts)
        return TextFigures.model_validate(
            {
                "bleu": [round(value, 4) for value in scoring.bleu(drafts, self._references)],
                "rouge_l": round(scoring.rouge_l(drafts, self._references), 4),
                "meteor": round(scoring.meteor(drafts, self._references), 4) if self._meteor else None,
                "finding_macro_f1": estimates(macro_f1, self._actual, stated, groups)[0],
                "finding_micro_f1": estimates(_micro_f1, self._actual, stated, groups)[0],
                "distinct": len(set(map(tuple, drafts))),
            }
        )

    def figures(self, drafts: Texts) -> DraftFigures:
        """The constants are chosen on these very references, which can only flatter them.

        For macro F1 none beats the one that names every finding, since a finding that is never named scores 0.
        """
        count, commonest = len(drafts), Counter(map(tuple, self._references)).most_common(_CANDIDATES)
        best = max((text for text, _ in commonest), key=lambda text: scoring.bleu([text] * count, self._references)[3])
        return DraftFigures(
            data=source_names(self._studies),
            split="+".join(sorted({study.split for study in self._studies})),
            studies=count,
            model=self.text_figures(drafts),
            constant_for_bleu=self.text_figures([best] * count),
            constant_for_findings=self.text_figures([tokens(compose(FINDINGS))] * count),
        )


def _stated(drafts: Texts) -> Scores:
    asserted = {draft: meaning(" ".join(draft)).asserted for draft in set(map(tuple, drafts))}
    return np.array([[finding in asserted[tuple(draft)] for finding in FINDINGS] for draft in drafts], float)
