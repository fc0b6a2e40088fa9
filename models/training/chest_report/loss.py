"""The loss of the report writer: cross-entropy over words, with more weight on what is said of disease."""

from collections import Counter
from collections.abc import Sequence
from functools import cache, partial

import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.utils.rnn import pad_sequence

from models.tasks.chest_report.language.labeler import meaning
from models.tasks.chest_report.language.text import END_ID, MAX_TOKENS, Words, sentences, tokens_of
from models.tasks.chest_report.options import ReportOptions
from models.tasks.chest_report.studies import ReportedStudy
from models.tasks.chest_report.writer.network import DecoderCache, Writer

_PADDING = -100
plain_attention = partial(sdpa_kernel, SDPBackend.MATH)
"""For texts this short, the fused kernel's backward pass takes a processor longer than the plain one's."""


class ReportLoss:
    """The weighted mean cross-entropy of a word. Without the weights, the best draft calls every film healthy."""

    def __init__(self, words: Words, options: ReportOptions, train: Sequence[ReportedStudy]) -> None:
        self._words, self._options = words, options
        self._counts = Counter(label for study in train for label in study.labels)

    def __call__(self, writer: Writer, grids: Tensor, studies: Sequence[ReportedStudy]) -> Tensor:
        """The loss of a batch of studies, whose visual features are `grids`."""
        with plain_attention():
            encoded = writer.encode(grids)
        losses = word_losses(writer, encoded, [self._words.target(study.report) for study in studies])
        weights = pad_sequence([self._weights(study) for study in studies], batch_first=True).to(grids.device)
        return (losses * weights).sum() / weights.sum()

    def _weights(self, study: ReportedStudy) -> Tensor:
        """The weight of each token of a study's report, and last that of its end."""
        weights = torch.tensor([*_asserting(study.report), False]) * (self._options.finding_weight - 1.0) + 1
        if self._options.balanced:
            rarest = min(self._counts[label] for label in study.labels)
            weights /= max(rarest, 1) ** 0.5
        return weights


def word_losses(writer: Writer, encoded: DecoderCache, texts: Sequence[Sequence[int]]) -> Tensor:
    """Texts x places: the cross-entropy of each token, then that of the text's end, and 0 after it."""
    ids = pad_sequence([torch.tensor([END_ID, *text, END_ID]) for text in texts], True, _PADDING)
    ids = ids.to(encoded.memory.device)
    with plain_attention():
        logits = writer(ids[:, :-1].clamp(min=0), encoded)
    wanted = ids[:, 1:].flatten()
    losses = functional.cross_entropy(logits.flatten(0, 1).float(), wanted, reduction="none", ignore_index=_PADDING)
    return losses.view(len(texts), -1)


@cache
def _asserting(report: str) -> list[bool]:
    """For each token that training teaches, whether its sentence asserts a finding."""
    asserting = []
    for sentence in sentences(report):
        asserting += [bool(meaning(sentence).asserted)] * len(tokens_of(sentence))
    return asserting[:MAX_TOKENS]
