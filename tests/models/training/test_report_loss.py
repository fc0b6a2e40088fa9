"""The weights in the report writer's loss, and the rewards of its second phase."""

import math

import pytest
import torch

from models.nn.precision import mixed_precision
from models.tasks.chest_report.language.text import Words, choose_words
from models.tasks.chest_report.options import PRESETS
from models.tasks.chest_report.studies import ReportedStudy
from models.tasks.chest_report.writer.network import DecoderCache, Writer
from models.training.chest_report.loss import ReportLoss
from models.training.chest_report.reward import RewardLoss, _draw

VOCABULARY = choose_words([], ["mild cardiomegaly no edema"])


class Unsure:
    """A writer whose logits are all 0. Their gradient shows how much each word weighs in the loss."""

    def encode(self, grids):
        return DecoderCache(grids)

    def __call__(self, words, _):
        self.logits = torch.zeros(*words.shape, len(VOCABULARY), requires_grad=True)
        return self.logits


def study(report, label):
    return ReportedStudy("", "", None, (), frozenset([label]), "", "train", None, report)


def test_a_rare_finding_and_its_sentence_weigh_more_and_padding_weighs_nothing():
    ill, well = study("Mild cardiomegaly. No edema.", "cardiomegaly"), study("No edema.", "no_finding")
    writer = Unsure()
    ReportLoss(Words(VOCABULARY), PRESETS["reports"], [ill, *[well] * 4])(
        writer, torch.zeros(2), [ill, well]
    ).backward()
    weights = writer.logits.grad.abs().sum(dim=2)
    assert (weights / weights[0, -1]).flatten().tolist() == pytest.approx(
        [5, 5, 5, 1, 1, 1, 1, 0.5, 0.5, 0.5, 0.5, 0, 0, 0]
    )


def test_a_draft_is_rewarded_for_its_words_and_its_findings():
    words, ill = Words(VOCABULARY), study("Mild cardiomegaly. No edema.", "cardiomegaly")
    drafts = (ill.report, "No edema.", "Edema.", "")
    rewards = [RewardLoss(words, None).reward(words.target(draft), ill) for draft in drafts]
    assert rewards == pytest.approx([1 + 0.3, math.exp(-1), math.exp(-2) - 0.03, 0])


def test_rewards_alone_make_better_drafts_and_reach_every_weight():
    torch.manual_seed(0)
    words, well, grids = Words(VOCABULARY), study("No edema.", "no_finding"), torch.randn(8, 2, 4)
    writer = Writer(PRESETS["reports"].model_copy(update={"width": 16, "layers": 1}), 4, len(VOCABULARY))
    loss, optimiser = RewardLoss(words, lambda *_: 0), torch.optim.Adam(writer.parameters(), 0.01)

    def mean_reward():
        drafts = _draw(writer.eval(), writer.encode(grids.repeat(25, 1, 1)), 200)
        return sum(loss.reward(draft, well) for draft in drafts) / 200

    before = mean_reward()
    for _ in range(20):
        optimiser.zero_grad()
        with mixed_precision(grids.device):
            value = loss(writer, grids, [well] * 8)
        value.backward()
        optimiser.step()
    assert all(tensor.grad is not None for tensor in writer.parameters())
    assert mean_reward() > before + 0.1
