"""Narrow number formats, where a device computes in them. Emulated, one is many times slower than float32."""

import copy
from typing import Any, TypeVar

import torch
from torch import Tensor, nn

Network = TypeVar("Network", bound=nn.Module)

_TYPICAL_ROWS = 256
_WORTH_NARROWING = 2**15
"""Weights. A smaller layer would add error and save no time."""


def native(device: torch.device, precision: str) -> bool:
    if precision == "float32":
        return True
    if device.type == "cuda":
        return precision == "float16" or bool(torch.cuda.is_bf16_supported(including_emulation=False))
    features = ("avx512_bf16", "amx_bf16") if precision == "bfloat16" else ("avx512_fp16", "amx_fp16")
    return any(torch.cpu.get_capabilities().get(name) for name in features)


def mixed_precision(device: torch.device) -> torch.autocast:
    """For training: bfloat16 where the device has it."""
    return torch.autocast(device.type, torch.bfloat16, enabled=native(device, "bfloat16"))


def granted(device: torch.device, precision: str) -> str:
    wanted = "bfloat16" if precision == "auto" else precision
    return wanted if native(device, wanted) else "float32"


def narrowed(network: Network, precision: str) -> Network:
    """A copy whose large products in the backbone are narrow. It shares all other tensors with the original.

    Autocast would narrow the attention and the heads too, which doubles the error.
    """
    network = copy.deepcopy(network, {id(tensor): tensor for tensor in network.parameters()})
    for name, layer in list(network.named_modules()):
        in_backbone = ".vit.blocks." in name or ".stages." in name
        if in_backbone and isinstance(layer, nn.Linear | nn.Conv2d) and layer.weight.numel() >= _WORTH_NARROWING:
            packs = (
                isinstance(layer, nn.Linear)
                and layer.weight.is_cpu
                and precision == "bfloat16"
                and torch.ops.mkldnn._is_mkldnn_bf16_supported()
            )
            network.set_submodule(name, (_Packed if packs else _Narrow)(layer, getattr(torch, precision)))
    return network


class _Narrow(nn.Module):
    def __init__(self, layer: nn.Module, dtype: torch.dtype) -> None:
        super().__init__()
        self.layer, self._dtype = copy.deepcopy(layer).to(dtype), dtype

    def forward(self, x: Tensor) -> Tensor:
        product: Tensor = self.layer(x.to(self._dtype))
        return product.float()


class _Packed(_Narrow):
    """oneDNN would put the weights into its own order on every call. torch.compile uses these operators too."""

    def __init__(self, layer: nn.Module, dtype: torch.dtype) -> None:
        super().__init__(layer, dtype)
        self._packed = torch.ops.mkldnn._reorder_linear_weight(self.layer.weight, _TYPICAL_ROWS)

    def forward(self, x: Tensor) -> Tensor:
        product: Tensor = _Product.apply(x.to(self._dtype), self._packed, self.layer)
        return product.float()


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, x: Tensor, packed: Tensor, layer: nn.Linear) -> Any:
        context.weight = layer.weight
        return torch.ops.mkldnn._linear_pointwise(x, packed, layer.bias, "none", [], "")

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, None, None]:
        return gradients[0] @ context.weight, None, None
