"""The three modules that the multi-scale feature parsing transformer (MFPT) adds to a plain transformer.

The paper is doi:10.13209/j.0479-8023.2023.076. Its formulas are lost from our copy, so this is our reading of its
prose.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn


class StageAware(nn.Module):
    """The stage-aware module (SA). It mixes the outputs of all encoder layers into that of the last one."""

    def __init__(self, width: int, layers: int, mu: float) -> None:
        super().__init__()
        self.project = nn.Sequential(nn.Linear(layers * width, width), nn.ReLU(), nn.Linear(width, width))
        self.mu = mu

    def forward(self, stages: Sequence[Tensor]) -> Tensor:
        """The encoder's output, from the output of each of its layers."""
        mixed: Tensor = stages[-1] + self.mu * self.project(torch.cat(list(stages), dim=2))
        return mixed


class Fusion(nn.Module):
    """Multi-modal feature fusion (MFF). It gates the words with the mean visual feature, before cross-attention."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.value, self.gate = nn.Linear(2 * width, width), nn.Linear(2 * width, width)
        self.out = nn.Linear(width, width)

    def forward(self, words: Tensor, visual: Tensor) -> Tensor:
        """What is added to each word's features. `visual` has one row for each study."""
        both = torch.cat([words, visual.expand_as(words)], dim=2)
        fused: Tensor = self.out(self.value(both) * self.gate(both).sigmoid())
        return fused


class KeyFeatures(nn.Module):
    """Key feature enhanced attention (KFEA). It re-weights the output of cross-attention by its mean and maximum.

    Both are taken over the words so far. Over all words, they would show the decoder the words that it has to predict.
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        self.convolution = nn.Conv1d(2, 1, kernel_size=3, padding=1)
        self.project = nn.Sequential(nn.Linear(width, width), nn.ReLU(), nn.Linear(width, width))

    def forward(self, context: Tensor, new: int) -> Tensor:
        """The re-weighted context of the last `new` words. `context` has every word so far."""
        means = context.cumsum(dim=1) / torch.arange(1, context.shape[1] + 1).to(context)[:, None]
        summaries = torch.stack([means[:, -new:], context.cummax(dim=1).values[:, -new:]], dim=2)
        weights: Tensor = self.project(self.convolution(summaries.flatten(0, 1)).view(len(context), new, -1))
        return context[:, -new:] * 2 * weights.sigmoid()
