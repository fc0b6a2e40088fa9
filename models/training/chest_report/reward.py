"""The loss of the second phase: the writer draws drafts at random, and learns from those that match the report best.

This is self-critical sequence training (Rennie et al., CVPR 2017), with the mean of a study's draws as the baseline.
Cross-entropy judges one word at a time, after the right words. This judges whole drafts.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from models.evaluation.chest_report.scoring import smoothed_bleu
from models.tasks.chest_report.language.labeler import meaning
from models.tasks.chest_report.language.text import END_ID, MAX_TOKENS, Words
from models.tasks.chest_report.studies import ReportedStudy
from models.tasks.chest_report.writer.network import DecoderCache, Writer
from models.training.chest_report.loss import ReportLoss, word_losses

_DRAWS = 4
"""The number of drafts that are drawn for each study."""
_RIGHT_FINDING, _WRONG_FINDING = 0.3, -0.03
"""Added to a draft's BLEU-4 for each finding that it asserts. With BLEU alone, the writer stops naming findings."""
_CROSS_ENTROPY = 0.5
"""The weight that the first phase's loss keeps."""


class RewardLoss:
    """Makes a draft likelier if its reward is over that of the other drafts of its study."""

    def __init__(self, words: Words, cross_entropy: ReportLoss) -> None:
        self._words, self._cross_entropy = words, cross_entropy

    def __call__(self, writer: Writer, grids: Tensor, studies: Sequence[ReportedStudy]) -> Tensor:
        """The loss of a batch of studies, whose visual features are `grids`."""
        rows = torch.arange(len(studies), device=grids.device).repeat_interleave(_DRAWS)
        writer.eval()  # A draft must be scored as it was drawn, so there is no dropout.
        cache = writer.encode(grids)
        drafts = _draw(writer, cache.select(rows), len(rows))
        losses = word_losses(writer, cache.select(rows), drafts).sum(dim=1)
        writer.train()
        rewards = [self.reward(draft, studies[row]) for draft, row in zip(drafts, rows.tolist(), strict=True)]
        by_study = torch.tensor(rewards, device=grids.device).view(-1, _DRAWS)
        advantages = (by_study - by_study.mean(dim=1, keepdim=True)).flatten()
        return (advantages * losses).mean() + _CROSS_ENTROPY * self._cross_entropy(writer, grids, studies)

    def reward(self, draft: list[int], study: ReportedStudy) -> float:
        """How well a draft matches the study's report, in words and in findings."""
        text, reference = self._words.decode(draft), self._words.decode(self._words.target(study.report))
        asserted = meaning(" ".join(text)).asserted
        findings = _RIGHT_FINDING * len(asserted & study.labels) + _WRONG_FINDING * len(asserted - study.labels)
        return smoothed_bleu(text, reference) + findings


@torch.no_grad()
def _draw(writer: Writer, cache: DecoderCache, count: int) -> list[list[int]]:
    """One random draft for each row of the cache."""
    drafts: list[list[int]] = [[] for _ in range(count)]
    unfinished = torch.arange(count, device=cache.memory.device)
    latest = torch.full_like(unfinished, END_ID)[:, None]
    for _ in range(MAX_TOKENS):
        latest = torch.multinomial(writer(latest, cache)[:, 0].float().softmax(dim=1), 1)
        going_on = (latest[:, 0] != END_ID).nonzero()[:, 0]
        if not len(going_on):
            break
        if len(going_on) < len(latest):
            latest, unfinished, cache = latest[going_on], unfinished[going_on], cache.select(going_on)
        for row, word in zip(unfinished.tolist(), latest[:, 0].tolist(), strict=True):
            drafts[row].append(word)
    torch.clear_autocast_cache()  # Weights that were cast here must not be used again where gradients are needed.
    return drafts
