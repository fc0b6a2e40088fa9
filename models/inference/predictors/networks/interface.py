"""The interface of an imported network, and how its outputs become scores."""

from abc import ABC, abstractmethod
from collections.abc import Collection

import torch
from torch import Tensor

from models.errors import NoScoreError
from models.inference.runtime.engines.interface import Values

ROUNDING = 1e-3
"""How far rounding may take an output that is already a score past 0 or 1."""


class ImportedNetwork(ABC):
    """A network that a site brought. It takes one picture at a time, so no score depends on another picture."""

    device_name: str
    runtime: str
    """The name of the library that runs it."""

    @abstractmethod
    def outputs(self, prepared: Values) -> Tensor:
        """The outputs for one input of channels x height x width, before the card's activation."""

    @abstractmethod
    def heat(self, prepared: Values, positions: Collection[int], activation: str) -> dict[int, Values]:
        """A heat map over the input for the outputs at these positions. Empty if this network can give none."""


def scores_of(outputs: Tensor, activation: str) -> Tensor:
    """Apply the card's activation. Raises `NoScoreError` if the outcome would not be scores from 0 to 1."""
    if not outputs.isfinite().all():
        raise NoScoreError("the network's output is not finite")
    if activation != "none":
        return outputs.sigmoid() if activation == "sigmoid" else outputs.softmax(-1)
    if outputs.min() < -ROUNDING or outputs.max() > 1 + ROUNDING:
        raise NoScoreError('the network\'s output is not from 0 to 1, though its card has activation = "none"')
    return outputs.clamp(0, 1)


def log_odds(outputs: Tensor, position: int, activation: str) -> Tensor:
    """The log odds of one score, which heat maps are made from. The score itself flattens out near 1."""
    own = outputs[..., position]
    if activation == "softmax":
        return own - torch.cat([outputs[..., :position], outputs[..., position + 1 :]], dim=-1).logsumexp(-1)
    return own if activation == "sigmoid" else own.logit(eps=1e-7)
