"""Low-rank adaptation (LoRA): small trained corrections beside frozen linear layers and convolutions."""

import torch
from torch import Tensor, nn
from torch.nn import functional


class Adapted(nn.Module):
    """A frozen layer with an adapter, which adds `down @ up` to its weights. The correction starts at zero."""

    def __init__(self, base: nn.Linear | nn.Conv2d, rank: int) -> None:
        super().__init__()
        self.base = base
        outputs, inputs = base.weight.flatten(1).shape
        self.down = nn.Parameter(torch.randn(inputs, rank) / inputs**0.5)
        self.up = nn.Parameter(torch.zeros(rank, outputs))

    def forward(self, x: Tensor) -> Tensor:
        """Return the frozen layer's output plus the adapter's."""
        base = self.base
        if isinstance(base, nn.Conv2d):
            kernels = self.down.T.reshape(-1, *base.weight.shape[1:])
            reduced = functional.conv2d(x, kernels, None, base.stride, base.padding)
            return functional.conv2d(reduced, self.up.T[:, :, None, None]).add_(base(x))
        rows = x.flatten(0, -2)
        return torch.addmm(base(rows), rows @ self.down, self.up).view(*x.shape[:-1], -1)


def adapt(block: nn.Module, rank: int) -> None:
    """Give each linear layer and convolution of a frozen block an adapter, and unfreeze its layer norms."""
    for name, layer in list(block.named_modules()):
        if isinstance(layer, nn.Linear | nn.Conv2d):
            block.set_submodule(name, Adapted(layer, rank))
        elif isinstance(layer, nn.LayerNorm):
            layer.requires_grad_(True)


@torch.no_grad()
def merge(network: nn.Module) -> None:
    """Add each adapter to the weights of its layer and remove it, so that it costs no time at inference."""
    for name, layer in list(network.named_modules()):
        if isinstance(layer, Adapted):
            layer.base.weight += (layer.down @ layer.up).T.reshape(layer.base.weight.shape)
            network.set_submodule(name, layer.base)


def trained_tensors(network: nn.Module) -> dict[str, Tensor]:
    """Return what a checkpoint or bundle must hold: every tensor except those of the frozen backbone."""
    tensors: dict[str, Tensor] = {name: tensor for name, tensor in network.named_parameters() if tensor.requires_grad}
    tensors |= {name: tensor for name, tensor in network.named_buffers() if ".running_" in name}
    return {name: tensor.detach().contiguous() for name, tensor in tensors.items()}
