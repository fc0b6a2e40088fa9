"""Computing in a narrow precision, which is bfloat16 or float16.

It is used only where the hardware supports it. Emulated, it is many times slower than float32.
"""

import copy
import re
from typing import TypeVar

import torch
from torch import Tensor, nn

Network = TypeVar("Network", bound=nn.Module)

_NARROWED = re.compile(r"vit\.blocks\.\d+\.(attn\.qkv|attn\.proj|mlp)$|\bstages\.\d+$")
"""The modules that are narrowed: the matrix products of a transformer's blocks, and the stages of a ResNet."""


def native(device: torch.device, precision: str) -> bool:
    """Whether the device's hardware computes in this precision."""
    if precision == "float32":
        return True
    if device.type == "cuda":
        return precision == "float16" or bool(torch.cuda.is_bf16_supported(including_emulation=False))
    features = ("avx512_bf16", "amx_bf16") if precision == "bfloat16" else ("avx512_fp16", "amx_fp16")
    return any(torch.cpu.get_capabilities().get(name) for name in features)


def mixed_precision(device: torch.device) -> torch.autocast:
    """Return the autocast context for training: bfloat16 if the device supports it, else float32."""
    return torch.autocast(device.type, torch.bfloat16, enabled=native(device, "bfloat16"))


def granted(device: torch.device, precision: str) -> str:
    """Return the precision to use: the one asked for (`auto` is bfloat16) if the device has it, else float32."""
    wanted = "bfloat16" if precision == "auto" else precision
    return wanted if native(device, wanted) else "float32"


def narrowed(network: Network, precision: str) -> Network:
    """Return the network with the costly parts of its backbone computing in this precision.

    A narrow copy shares all other tensors with the original. Autocast would also narrow the attention and the heads,
    which doubles the error.
    """
    if precision == "float32":
        return network
    network = copy.deepcopy(network, {id(tensor): tensor for tensor in network.parameters()})
    for name, module in list(network.named_modules()):
        if _NARROWED.search(name):
            network.set_submodule(name, _Narrow(module, getattr(torch, precision)))
    return network


class _Narrow(nn.Module):
    """A module that computes in a narrow precision, and takes and returns float32."""

    def __init__(self, module: nn.Module, dtype: torch.dtype) -> None:
        super().__init__()
        self.module, self._dtype = copy.deepcopy(module).to(dtype), dtype

    def forward(self, x: Tensor) -> Tensor:
        narrow: Tensor = self.module(x.to(self._dtype))
        return narrow.float()
