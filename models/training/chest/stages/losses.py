"""The losses that stage 1 adds to the cross-entropy of the labels."""

import torch
from torch import Tensor
from torch.nn import functional


def disagreement(logits: Tensor) -> Tensor:
    """Return the consistency loss: the squared difference between the logits of two views of each film.

    The views are the two halves of the batch. Middle scores weigh most, because the thresholds are there.
    """
    first, second = logits.chunk(2)
    scores = (first + second).detach().div(2).sigmoid()
    return ((scores * (1 - scores)).sqrt() * (first - second) ** 2).mean()


def misplacement(attention: Tensor, inside: Tensor) -> Tensor:
    """Return the box loss: the cross-entropy between each finding's attention and its box, averaged over the films.

    Both arguments are films x nodes x rows x columns.
    """
    wanted = functional.normalize(inside.flatten(2), p=1, dim=2)
    return -torch.sum(wanted * attention.flatten(2).clamp(min=1e-9).log()) / len(attention)
