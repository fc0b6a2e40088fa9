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
"""The fewest frames that the kinds of one class have on average."""
_BATCH = 32

Embed = Callable[[Sequence[Example]], NDArray[np.float32]]


@dataclass(frozen=True)
class Cluster:
    """One kind: frames of one class that look alike."""

    label: str
    examples: Sequence[Example]


def divide(examples: Sequence[Example], embed: Embed, most: int, seed: int) -> list[Cluster]:
    """Divide each class into at most `most` kinds, by k-means on the embedded frames."""
    kinds = []
    for classes in sorted({example.classes for example in examples}):
        members = [example for example in examples if example.classes == classes]
        numbers = _cluster_numbers(members, embed, min(most, len(members) // _MIN_FRAMES), seed)
        (label,) = members[0].labels
        kinds += [Cluster(label, list(compress(members, numbers == number))) for number in np.unique(numbers)]
    return kinds


def _cluster_numbers(members: Sequence[Example], embed: Embed, count: int, seed: int) -> NDArray[np.int32]:
    """The number of each frame's cluster. Of very many frames, only a sample places the clusters."""
    if count <= 1:
        return np.zeros(len(members), np.int32)
    sample = members[:: len(members) // MAX_FITTED + 1]
    features = np.concatenate([embed(batch) for batch in _batches(sample)])
    clusters = KMeans(count, n_init=10, random_state=seed).fit(features)
    if len(sample) == len(members):
        return np.asarray(clusters.labels_)
    return np.concatenate([clusters.predict(embed(batch)) for batch in _batches(members)])


def _batches(examples: Sequence[Example]) -> list[Sequence[Example]]:
    return [examples[start : start + _BATCH] for start in range(0, len(examples), _BATCH)]
