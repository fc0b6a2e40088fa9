"""The check of a film's pixels. Distance alone cannot tell a lateral from a poor frontal, so it has a second cue."""

import torch
from torch import Tensor, nn

from models.suitability import Distance

SPOILED_KINDS = 5
_SPOILED_DISTANCE = 2500
"""What a typical spoiled film is given. A typical frontal has about 350."""


class ViewDistance(Distance):
    """The greater of the distance, and how far a film has gone the way that spoiled frontals go."""

    def __init__(self, cells: int, width: int) -> None:
        super().__init__(cells, width)
        self.ways = nn.Parameter(torch.zeros(1 + SPOILED_KINDS, cells * width))

    @torch.no_grad()
    def fit_ways(self, spoiled: list[Tensor]) -> None:
        """After `fit`: a linear discriminant for each kind's layouts, and one for all of them, which finds laterals."""
        ways = torch.stack(
            [self.whitened(layouts).flatten(1).mean(dim=0) for layouts in (torch.cat(spoiled), *spoiled)]
        )
        self.ways.copy_(_SPOILED_DISTANCE * ways / ways.square().sum(dim=1, keepdim=True))

    def forward(self, layouts: Tensor) -> Tensor:
        gone = self.whitened(layouts).flatten(1) @ self.ways.T
        return torch.maximum(super().forward(layouts), gone.amax(dim=1))
