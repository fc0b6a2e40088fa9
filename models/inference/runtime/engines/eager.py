"""The engine of a GPU: torch itself."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor, nn

from models.errors import ModelError
from models.inference.runtime.devices import device_name
from models.inference.runtime.engines.interface import Engine, Shape, Values


class TorchEngine(Engine):
    """A torch network on its device."""

    runtime = "torch"

    def __init__(self, network: nn.Module, shape: Shape, device: torch.device) -> None:
        super().__init__(shape)
        self._network, self._device = network, device

    @torch.inference_mode()
    def run(self, items: Sequence[Values]) -> list[list[Values]]:
        """Run one padded batch."""
        with padded(items, self.shape, self._device) as batch:
            outputs = self._network(batch)
        parts = [part[: len(items)].cpu().numpy() for part in ([outputs] if isinstance(outputs, Tensor) else outputs)]
        return [[np.array(part[row]) for part in parts] for row in range(len(items))]


@contextmanager
def padded(images: Sequence[Values], shape: Shape, device: torch.device) -> Iterator[Tensor]:
    """Give a `with` block the images as a batch on the device, filled up with blank ones.

    Raises `ModelError` if the device runs out of memory in the block, since that is no fault of a study.
    """
    staged = torch.empty((len(images), *shape[1:]), pin_memory=device.type == "cuda")
    np.stack(images, out=staged.numpy())
    try:
        batch = torch.zeros(shape, device=device)
        batch[: len(images)].copy_(staged, non_blocking=True)
        yield batch
    except torch.OutOfMemoryError:
        raise ModelError(f"{device_name(device)} is out of memory") from None
