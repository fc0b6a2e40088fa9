"""How well a relation network tells classes apart from a few examples, beside the nearest mean of its embedding."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from models.tasks.capsule.network import RelationNetwork, nearness

QUERIES = 7
"""How many images of each class are to be named in one episode."""
_EPISODES = 400


@torch.no_grad()
def accuracies(network: RelationNetwork, classes: Sequence[Tensor], shots: int) -> NDArray[np.float64]:
    """The accuracy of the relation module and of the nearest mean, as episodes x 2.

    `classes` holds the feature maps of each class. Both methods get the same random examples and queries.
    """
    rng = np.random.default_rng(0)
    truth = torch.arange(len(classes)).repeat_interleave(QUERIES)
    rows = []
    for _ in range(_EPISODES):
        drawn = torch.stack([maps[rng.permutation(len(maps))[: shots + QUERIES]] for maps in classes])
        means, queries = drawn[:, :shots].mean(dim=1), drawn[:, shots:].flatten(0, 1)
        logits = network.relate(queries, network.single_supports(means)), nearness(queries, means.mean((2, 3)))
        rows.append([(one.argmax(dim=1).cpu() == truth).float().mean().item() for one in logits])
    return np.array(rows)
