"""Dividing each class into kinds of frames that look alike.

On two classes alone, a relation network learns to tell those two apart, and not to compare.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np
from numpy.typing import NDArray
from sklearn.cluster import KMeans

from models.data.examples import Example
from models.inference.suitability import MAX_FITTED

_MIN_FRAMES = 12
"""That a kind has on average."""
_BATCH = 32


@dataclass(frozen=True)
class Cluster:
    label: str
    examples: Sequence[Example]


def divide(
    examples: Sequence[Example], embed: Callable[[Sequence[Example]], NDArray[np.float32]], most: int, seed: int
) -> list[Cluster]:
    kinds = []
    for classes in sorted({example.classes for example in examples}):
        members = [example for example in examples if example.classes == classes]
        count, chosen = min(most, len(members) // _MIN_FRAMES), np.zeros(len(members))
        if count > 1:
            sample = members[:: len(members) // MAX_FITTED + 1]
            clusters = KMeans(count, n_init=10, random_state=seed).fit(np.concatenate([*map(embed, _batches(sample))]))
            later = (clusters.predict(embed(batch)) for batch in _batches(members))
            chosen = clusters.labels_ if len(sample) == len(members) else np.concatenate(list(later))
        (label,) = members[0].labels
        kinds += [Cluster(label, list(compress(members, chosen == number))) for number in np.unique(chosen)]
    return kinds


def _batches(examples: Sequence[Example]) -> list[Sequence[Example]]:
    return [examples[start : start + _BATCH] for start in range(0, len(examples), _BATCH)]
