"""Heat maps from gradients: a late layer's features at each position, times the gradient of a finding's logit."""

import math
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar

import torch
from torch import Tensor, nn
from torch.nn import functional

from models.inference.runtime.engines.eager import padded
from models.inference.runtime.engines.interface import Shape, Values
from models.inference.threads.batcher import BatchWork
from models.nn.branch import Branch

_traced: ContextVar[list[Tensor] | None] = ContextVar("traced", default=None)


class HeatMaps(BatchWork[tuple[Values, Collection[int]], dict[int, Values]]):
    """The heat maps of a task's network. An item is a prepared image with the numbers of the labels that need a map.

    This is a pass of its own, in torch and float32, which only flagged images take. As every weight is frozen,
    gradients are computed only from the late layer on.
    """

    def __init__(self, network: nn.Module, shape: Shape, device: torch.device) -> None:
        hook(next(module for module in network.modules() if isinstance(module, Branch)).hot_layer)
        self._network, self._shape, self._device, self.size = network, shape, device, shape[0]

    def run(self, items: Sequence[tuple[Values, Collection[int]]]) -> list[dict[int, Values]]:
        """Return each image's maps. One backward pass gives a label's gradient for every image of the batch."""
        images, wanted = zip(*items, strict=True)
        with padded(images, self._shape, self._device) as batch, tracing() as traced:
            logits = self._network(batch)[0]
            columns = {column for own in wanted for column in own}
            evidence = {column: evidence_for(logits[:, column], traced[0]).cpu() for column in columns}
        return [{column: as_heat(evidence[column][row]) for column in own} for row, own in enumerate(wanted)]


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


def evidence_for(logits: Tensor, features: Tensor, as_grids: Callable[[Tensor], Tensor] | None = None) -> Tensor:
    """Return how much each position adds to its image's logit, as images x rows x columns.

    The mean feature is subtracted first, so a position counts only for how it differs from the others. `as_grids`
    arranges features as images x channels x rows x columns, if they are neither feature maps nor squares of tokens.
    """
    as_grids = as_grids or _as_grids
    (gradient,) = torch.autograd.grad(logits.sum(), features, retain_graph=True)
    values, gradients = as_grids(features.detach()), as_grids(gradient)
    return torch.sum((values - values.mean((2, 3), keepdim=True)) * gradients, dim=1)


def as_heat(evidence: Tensor) -> Values:
    """Scale a grid of evidence for a finding, so that its median is 0 and its highest cell is 1."""
    heat = evidence[None]
    if heat.shape[-1] > 8:  # A fine grid is smoothed, because single tokens stand out by chance.
        heat = (heat + 3 * functional.avg_pool2d(heat, 3, 1, 1, count_include_pad=False)) / 4
    heat = (heat[0] - heat.median()).clamp(min=0)
    return (heat / heat.max().clamp(min=1e-12)).cpu().numpy()


def _as_grids(features: Tensor) -> Tensor:
    """Return feature maps, from feature maps or from tokens. Class and register tokens are dropped."""
    if features.ndim == 4:
        return features
    side = math.isqrt(features.shape[1] - 1)
    return torch.unflatten(features[:, -side * side :].transpose(1, 2), 2, (side, side))


def _trace(_layer: nn.Module, _inputs: object, output: Tensor) -> Tensor:
    """The forward hook. While tracing, it records the layer's output and starts the gradient there."""
    features = _traced.get()
    if features is not None:
        output = output.detach().requires_grad_()
        features.append(output)
    return output
