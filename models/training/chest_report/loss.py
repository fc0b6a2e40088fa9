"""The loss of the report writer: cross-entropy over words, with more weight on what is said of disease."""

from collections import Counter
from collections.abc import Sequence
from functools import cache

import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.utils.rnn import pad_sequence

from models.tasks.chest_report.language.labeler import meaning
from models.tasks.chest_report.language.text import END_ID, MAX_TOKENS, Words, sentences, tokens_of
from models.tasks.chest_report.options import ReportOptions
from models.tasks.chest_report.studies import ReportedStudy
from models.tasks.chest_report.writer.network import Writer


class ReportLoss:
    """The weighted mean cross-entropy of a word. Without the weights, the best draft calls every film healthy."""

    def __init__(self, words: Words, options: ReportOptions, train: Sequence[ReportedStudy]) -> None:
        self._words, self._options = words, options
        self._counts = Counter(label for study in train for label in study.labels)

    def __call__(self, writer: Writer, grids: Tensor, studies: Sequence[ReportedStudy]) -> Tensor:
        """The loss of a batch of studies, whose visual features are `grids`."""
        rows = [torch.tensor([END_ID, *self._words.target(study.report), END_ID]) for study in studies]
        ids = pad_sequence(rows, batch_first=True).to(grids.device)
        weights = pad_sequence([self._weights(study) for study in studies], batch_first=True).to(grids.device)
        # For texts this short, the fused kernel's backward pass takes a processor longer than the plain one's.
        with sdpa_kernel(SDPBackend.MATH):
            logits = writer(ids[:, :-1], writer.encode(grids))
        losses = functional.cross_entropy(logits.flatten(0, 1).float(), ids[:, 1:].flatten(), reduction="none")
        return (losses * weights.flatten()).sum() / weights.sum()

    def _weights(self, study: ReportedStudy) -> Tensor:
        """The weight of each token of a study's report, and last that of its end."""
        weights = torch.tensor([*_asserting(study.report), False]) * (self._options.finding_weight - 1.0) + 1
        if self._options.balanced:
            rarest = min(self._counts[label] for label in study.labels)
            weights /= max(rarest, 1) ** 0.5
        return weights


@cache
def _asserting(report: str) -> list[bool]:
    """For each token that training teaches, whether its sentence asserts a finding."""
    asserting = []
    for sentence in sentences(report):
        asserting += [bool(meaning(sentence).asserted)] * len(tokens_of(sentence))
    return asserting[:MAX_TOKENS]
