"""MFPT's three additions to a transformer. The paper's formulas are lost, so this is our reading of its prose."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn


class StageAware(nn.Module):
    """SA: what all the encoder's layers saw, mixed into the last one's output."""

    def __init__(self, width: int, layers: int, mu: float) -> None:
        super().__init__()
        self.project, self.mu = nn.Sequential(nn.Linear(layers * width, width), nn.ReLU(), nn.Linear(width, width)), mu

    def forward(self, stages: Sequence[Tensor]) -> Tensor:
        mixed: Tensor = stages[-1] + self.mu * self.project(torch.cat(list(stages), dim=2))
        return mixed


class Fusion(nn.Module):
    """MFF: the words meet the mean visual feature through a gate before they ask anything of the image."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.value, self.gate = nn.Linear(2 * width, width), nn.Linear(2 * width, width)
        self.out = nn.Linear(width, width)

    def forward(self, words: Tensor, visual: Tensor) -> Tensor:
        both = torch.cat([words, visual.expand_as(words)], dim=2)
        fused: Tensor = self.out(self.value(both) * self.gate(both).sigmoid())
        return fused


class KeyFeatures(nn.Module):
    """KFEA: the mean and the maximum of the context so far re-weight it. Later words must not count, or they leak."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.convolution = nn.Conv1d(2, 1, kernel_size=3, padding=1)
        self.project = nn.Sequential(nn.Linear(width, width), nn.ReLU(), nn.Linear(width, width))

    def forward(self, context: Tensor, new: int) -> Tensor:
        """`context` is of every word so far, and the last `new` of them are returned."""
        means = context.cumsum(dim=1) / torch.arange(1, context.shape[1] + 1).to(context)[:, None]
        summaries = torch.stack([means[:, -new:], context.cummax(dim=1).values[:, -new:]], dim=2)
        weights: Tensor = self.project(self.convolution(summaries.flatten(0, 1)).view(len(context), new, -1))
        return context[:, -new:] * 2 * weights.sigmoid()
