"""Computing in a narrow precision, which is bfloat16 or float16.

It is used only where the hardware supports it. Emulated, it is many times slower than float32.
"""

import copy
from typing import Any, TypeVar

import torch
from torch import Tensor, nn

Network = TypeVar("Network", bound=nn.Module)

_TYPICAL_ROWS = 256
"""The number of input rows for which oneDNN arranges a layer's weights."""
_WORTH_NARROWING = 2**15
"""The fewest weights of a layer that is narrowed. A smaller layer would add error and save no time."""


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
    """Return a copy of the network in which the backbone's large layers compute in a narrow precision.

    The copy shares all other tensors with the original. Autocast would also narrow the attention and the heads, which
    doubles the error.
    """
    network = copy.deepcopy(network, {id(tensor): tensor for tensor in network.parameters()})
    for name, layer in list(network.named_modules()):
        in_backbone = ".vit.blocks." in name or ".stages." in name
        if in_backbone and isinstance(layer, nn.Linear | nn.Conv2d) and layer.weight.numel() >= _WORTH_NARROWING:
            wrapper = _Packed if _can_pack(layer, precision) else _Narrow
            network.set_submodule(name, wrapper(layer, getattr(torch, precision)))
    return network


def _can_pack(layer: nn.Module, precision: str) -> bool:
    return (
        isinstance(layer, nn.Linear)
        and layer.weight.is_cpu
        and precision == "bfloat16"
        and torch.ops.mkldnn._is_mkldnn_bf16_supported()
    )


class _Narrow(nn.Module):
    """A layer that computes in a narrow precision, and takes and returns float32."""

    def __init__(self, layer: nn.Module, dtype: torch.dtype) -> None:
        super().__init__()
        self.layer, self._dtype = copy.deepcopy(layer).to(dtype), dtype

    def forward(self, x: Tensor) -> Tensor:
        product: Tensor = self.layer(x.to(self._dtype))
        return product.float()


class _Packed(_Narrow):
    """A narrow linear layer whose weights are put into oneDNN's memory layout once.

    Otherwise oneDNN would rearrange them on every call. torch.compile uses the same private operators.
    """

    def __init__(self, layer: nn.Module, dtype: torch.dtype) -> None:
        super().__init__(layer, dtype)
        self._packed = torch.ops.mkldnn._reorder_linear_weight(self.layer.weight, _TYPICAL_ROWS)

    def forward(self, x: Tensor) -> Tensor:
        product: Tensor = _Product.apply(x.to(self._dtype), self._packed, self.layer)
        return product.float()


class _Product(torch.autograd.Function):
    """The matrix product of a `_Packed` layer, with the gradient that heat maps need."""

    @staticmethod
    def forward(context: Any, x: Tensor, packed: Tensor, layer: nn.Linear) -> Any:
        context.weight = layer.weight
        return torch.ops.mkldnn._linear_pointwise(x, packed, layer.bias, "none", [], "")

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, None, None]:
        return gradients[0] @ context.weight, None, None
