"""Drawing training images so that no source or common class crowds out the others."""

from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np

from models.data.examples import NO_FINDING, Example


class BalancedSampler:
    """Draws each source equally often, and images with the finding as `finding_share` of each source's draws.

    So the look of a source says nothing about the finding. Among the images with the finding, and among those
    without, a class is drawn in proportion to the square root of its size.
    """

    def __init__(self, examples: Sequence[Example], finding_share: float) -> None:
        self._examples = examples
        sizes = Counter((example.source, example.classes) for example in examples)
        weights = np.array([sizes[example.source, example.classes] ** -0.5 for example in examples])
        parts: dict[tuple[str, bool], list[int]] = defaultdict(list)
        for row, example in enumerate(examples):
            parts[example.source, NO_FINDING in example.labels].append(row)
        for (_, without_finding), rows in parts.items():
            share = 1 - finding_share if without_finding else finding_share
            weights[rows] *= share / weights[rows].sum()
        self._chances = weights / weights.sum()

    def draw(self, count: int, rng: np.random.Generator) -> list[Example]:
        """So many images, each drawn by itself, so one may come twice."""
        return [self._examples[row] for row in rng.choice(len(self._examples), count, p=self._chances)]
