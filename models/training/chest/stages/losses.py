"""What stage 1 asks of the network besides the labels."""

import torch
from torch import Tensor
from torch.nn import functional


def disagreement(logits: Tensor) -> Tensor:
    """How far apart the logits are for two views of each film, which are the halves of the batch.

    It counts most for middling scores, where the thresholds are.
    """
    first, second = logits.chunk(2)
    scores = (first + second).detach().div(2).sigmoid()
    return ((scores * (1 - scores)).sqrt() * (first - second) ** 2).mean()


def misplacement(attention: Tensor, inside: Tensor) -> Tensor:
    """The cross-entropy between each finding's attention and its box, for a film. Both are films x nodes x a grid."""
    wanted = functional.normalize(inside.flatten(2), p=1, dim=2)
    return -torch.sum(wanted * attention.flatten(2).clamp(min=1e-9).log()) / len(attention)
