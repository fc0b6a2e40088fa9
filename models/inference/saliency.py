"""Heat maps from gradients: a late layer's features at each position, times the gradient of a finding's logit."""

import math
from collections.abc import Callable, Iterator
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
    """Hook the network's late layer, so that `tracing` can record its output. Return whether it was hooked.

    A network with attention pooling is not hooked, because its attention is its heat map. As every weight is frozen,
    gradients are computed only from the late layer on, which costs little.
    """
    branch = next(module for module in network.modules() if isinstance(module, Branch))
    if branch.queries is not None:
        return False
    hook(branch.hot_layer)
    return True


def hook(layer: nn.Module) -> None:
    """Let `tracing` record this layer's output."""
    layer.register_forward_hook(_trace)


@contextmanager
def tracing() -> Iterator[list[Tensor]]:
    """Turn gradients on, and yield a list that receives the late layer's output. Other threads are not affected."""
    features: list[Tensor] = []
    token = _traced.set(features)
    try:
        with torch.enable_grad():
            yield features
    finally:
        _traced.reset(token)


def heat_of(logit: Tensor, features: Tensor, as_grid: Callable[[Tensor], Tensor] | None = None) -> NDArray[np.float32]:
    """Return the heat map of one logit for one image, as a grid of values from 0 to 1.

    The mean feature is subtracted first, so a position counts only for how it differs from the others. `as_grid`
    arranges features as channels x rows x columns, if they are neither a feature map nor a square of tokens.
    """
    as_grid = as_grid or _as_grid
    (gradient,) = torch.autograd.grad(logit, features, retain_graph=True)
    values, gradients = as_grid(features.detach()), as_grid(gradient)
    return as_heat(((values - values.mean((1, 2), keepdim=True)) * gradients).sum(dim=0))


def as_heat(evidence: Tensor) -> NDArray[np.float32]:
    """Scale a grid of evidence for a finding, so that its median is 0 and its highest cell is 1."""
    heat = evidence[None]
    if heat.shape[-1] > 8:  # A fine grid is smoothed, because single tokens stand out by chance.
        heat = (heat + 3 * functional.avg_pool2d(heat, 3, 1, 1, count_include_pad=False)) / 4
    heat = (heat[0] - heat.median()).clamp(min=0)
    return (heat / heat.max().clamp(min=1e-12)).cpu().numpy()


def _as_grid(features: Tensor) -> Tensor:
    """Return channels x rows x columns, from a feature map or from tokens. Class and register tokens are dropped."""
    if features.ndim == 4:
        return features[0]
    side = math.isqrt(features.shape[1] - 1)
    return features[0, -side * side :].T.reshape(-1, side, side)


def _trace(_layer: nn.Module, _inputs: object, output: Tensor) -> Tensor:
    """The forward hook. While tracing, it records the layer's output and starts the gradient there."""
    features = _traced.get()
    if features is not None:
        output = output.detach().requires_grad_()
        features.append(output)
    return output
