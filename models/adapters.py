"""Low-rank adapters: small trained corrections beside frozen linear layers."""

import torch
from torch import Tensor, nn


class Adapted(nn.Module):
    def __init__(self, base: nn.Linear, rank: int) -> None:
        super().__init__()
        self.base = base
        self.down = nn.Parameter(torch.randn(base.in_features, rank) / base.in_features**0.5)
        self.up = nn.Parameter(torch.zeros(rank, base.out_features))

    def forward(self, x: Tensor) -> Tensor:
        rows = x.flatten(0, -2)
        return torch.addmm(self.base(rows), rows @ self.down, self.up).view(*x.shape[:-1], -1)


def adapt(block: nn.Module, rank: int) -> None:
    """Give each linear layer of a frozen block an adapter, and let its norms train."""
    for name, layer in list(block.named_modules()):
        if isinstance(layer, nn.Linear):
            block.set_submodule(name, Adapted(layer, rank))
        elif isinstance(layer, nn.LayerNorm):
            layer.requires_grad_(True)


@torch.no_grad()
def merge(network: nn.Module) -> None:
    """Add each adapter into its layer, after which it costs no time."""
    for name, layer in list(network.named_modules()):
        if isinstance(layer, Adapted):
            layer.base.weight += (layer.down @ layer.up).T
            network.set_submodule(name, layer.base)


def trained_tensors(network: nn.Module) -> dict[str, Tensor]:
    """What a checkpoint or bundle has to hold: everything but the frozen backbone."""
    tensors = {name: tensor.detach() for name, tensor in network.named_parameters() if tensor.requires_grad}
    return tensors | {name: tensor for name, tensor in network.named_buffers() if ".running_" in name}
