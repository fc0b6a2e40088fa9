"""Heat maps: each place's features in a late layer, times the gradient of a finding's logit there."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from models.nn.branch import Branch

_traced: ContextVar[list[Tensor] | None] = ContextVar("traced", default=None)


def prepare_for_tracing(network: nn.Module) -> bool:
    """False for a network that pools by attention, which is its own heat map.

    With every weight frozen, gradients are followed only from the late layer on, which costs little.
    """
    branch = next(module for module in network.modules() if isinstance(module, Branch))
    if branch.queries is None:
        branch.hot_layer.register_forward_hook(_trace)
    return branch.queries is None


@contextmanager
def tracing() -> Iterator[list[Tensor]]:
    """Gives the list in which the layer's output will be. Other threads are not affected."""
    token = _traced.set(features := list[Tensor]())
    try:
        with torch.enable_grad():
            yield features
    finally:
        _traced.reset(token)


def heat_of(logit: Tensor, features: Tensor) -> NDArray[np.float32]:
    """A grid over one image, from 0 to 1. A place counts for what sets it apart from the others."""
    (gradient,) = torch.autograd.grad(logit, features, retain_graph=True)
    places, slopes = _as_grid(features.detach()), _as_grid(gradient)
    heat = ((places - places.mean((1, 2), keepdim=True)) * slopes).sum(dim=0, keepdim=True)
    if heat.shape[-1] > 8:  # Single tokens stand out by chance.
        heat = (heat + 3 * functional.avg_pool2d(heat, 3, 1, 1, count_include_pad=False)) / 4
    heat = (heat[0] - heat.median()).clamp(min=0)
    return (heat / heat.max().clamp(min=1e-12)).cpu().numpy()


def _as_grid(features: Tensor) -> Tensor:
    """Channels x rows x columns, from a map or from tokens, of which the first few have no place."""
    if features.ndim == 4:
        return features[0]
    side = math.isqrt(features.shape[1] - 1)
    return features[0, -side * side :].T.reshape(-1, side, side)


def _trace(_layer: nn.Module, _inputs: object, output: Tensor) -> Tensor:
    if (features := _traced.get()) is not None:
        features.append(output := output.detach().requires_grad_())
    return output
