"""The weights in the report writer's loss."""

import pytest
import torch

from models.tasks.chest_report.language.text import Words, choose_words
from models.tasks.chest_report.options import PRESETS
from models.tasks.chest_report.studies import ReportedStudy
from models.training.chest_report.loss import ReportLoss

VOCABULARY = choose_words([], ["mild cardiomegaly no edema"])


class Unsure:
    """A writer whose logits are all 0. Their gradient shows how much each word weighs in the loss."""

    def encode(self, grids):
        return grids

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
