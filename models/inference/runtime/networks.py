"""Saving a bundle's network, and loading it onto a device with a known-answer test."""

import copy
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from safetensors import safe_open
from safetensors.torch import save
from torch import Tensor, nn

from models.bundle import registry
from models.bundle.digests import file_sha256
from models.bundle.folders import IMPORTED, WEIGHTS, Bundle
from models.bundle.manifest import Preprocessing
from models.errors import ModelError
from models.inference.pictures.preprocessing import Picture, prepare
from models.nn.lora import merge, trained_tensors
from models.nn.precision import granted, narrowed

_KNOWN_ANSWER_TOLERANCE = 0.005


def choose_device(name: str) -> torch.device:
    """Return the torch device of this name. `auto` is CUDA if there is a GPU, and else the processor."""
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    device = torch.device(name)
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        raise ModelError(f"there is no device {name}: torch sees {torch.cuda.device_count()} CUDA devices")
    return device


def as_batch(pictures: Sequence[Picture], how: Preprocessing, device: torch.device | str = "cpu") -> Tensor:
    """Preprocess pictures and stack them into one tensor."""
    return torch.from_numpy(np.stack([prepare(picture, how) for picture in pictures])).to(device)


def known_pattern(colour: bool) -> Picture:
    """Return the test pattern of the known answer."""
    rows, columns, tint = np.mgrid[0:1:500j, 0:1:450j, 0 : 3 if colour else 1]
    pattern = 0.5 + np.sin(9 * rows + 14 * columns**2 + tint) * np.cos(23 * rows * columns) / 2
    return np.asarray(pattern, np.float32)


def without_tf32() -> None:
    """Turn TF32 off, for the known answer and the serving that follows. With it, a GPU would give other scores."""
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = False


def require_known_answer(answer: Sequence[float], bundle: Bundle) -> None:
    """Raise `ModelError` unless this is the answer that the bundle's manifest records."""
    if not np.allclose(answer, bundle.manifest.known_answer, rtol=0, atol=_KNOWN_ANSWER_TOLERANCE):
        raise ModelError(f"{bundle.manifest.name} does not give its known answer on this machine, so it is not served")


@torch.inference_mode()
def known_answer(network: nn.Module, preprocessing: Preprocessing, device: torch.device) -> tuple[float, ...]:
    """Return the network's logits for a fixed test pattern.

    They depend on the preprocessing, the backbone and the trained tensors, so a fault in any of those changes them.
    """
    without_tf32()
    logits, *_ = network.eval()(as_batch([known_pattern(preprocessing.colour)], preprocessing, device))
    return tuple(round(logit, 5) for logit in logits[0].tolist())


def save_weights(network: nn.Module, preprocessing: Preprocessing, folder: Path) -> dict[str, Any]:
    """Write the trained tensors in float16, and return the manifest's fields that describe them.

    The network keeps the rounded values, so what is measured afterwards is what will be served.
    """
    tensors = {name: tensor.half().cpu() for name, tensor in trained_tensors(network).items()}
    network.load_state_dict(tensors, strict=False)
    (folder / WEIGHTS).write_bytes(save(tensors))
    answer = known_answer(network, preprocessing, next(network.parameters()).device)
    return {"weights_sha256": file_sha256(folder / WEIGHTS), "known_answer": answer}


def stored_tensors(bundle: Bundle, imported: bool = False) -> dict[str, Tensor]:
    """Read a bundle's trained tensors or, with `imported`, those of the network that a site brought."""
    with safe_open(bundle.folder / WEIGHTS, "pt") as stored:
        names = [name for name in stored.offset_keys() if name.startswith(IMPORTED) == imported]
        return {name.removeprefix(IMPORTED): stored.get_tensor(name) for name in names}


def load_network(bundle: Bundle, backbone: Path) -> nn.Module:
    """Build a bundle's network on the processor, and load its trained tensors."""
    manifest = bundle.manifest
    tensors = {name: tensor.float() for name, tensor in stored_tensors(bundle).items()}
    network: nn.Module = registry.task(manifest.task).module("serving").build(manifest, backbone)
    needed = {name: tensor.shape for name, tensor in trained_tensors(network).items()}
    if needed != {name: tensor.shape for name, tensor in tensors.items()}:
        raise ModelError(f"the weights of {manifest.name} do not fit its architecture")
    network.load_state_dict(tensors, strict=False)
    return network.eval()


def checked_network(bundle: Bundle, backbone: Path, device: torch.device) -> nn.Module:
    """Load a network for inference. Raises `ModelError` if it does not give its manifest's known answer."""
    network, manifest = load_network(bundle, backbone), bundle.manifest
    merge(network)
    network.requires_grad_(False)
    require_known_answer(known_answer(network.to(device), manifest.preprocessing, device), bundle)
    return network


def device_name(device: torch.device) -> str:
    """Return the name of a device for the audit record: the GPU's model, or `cpu`."""
    return torch.cuda.get_device_name(device) if device.type == "cuda" else device.type


class Runnable:
    """A bundle's network on a device, in float32 and in each narrow precision that has been asked for."""

    precision = "float32"

    def __init__(self, bundle: Bundle, backbone: Path, device: torch.device) -> None:
        self.bundle, self.device, self.device_name = bundle, device, device_name(device)
        self._networks = {self.precision: checked_network(bundle, backbone, device)}

    def at(self, precision: str) -> Self:
        """Return the same model in another precision, or in float32 if the device lacks that one."""
        other = copy.copy(self)
        other.precision = granted(self.device, precision)
        if other.precision not in self._networks:
            self._networks[other.precision] = narrowed(self._networks["float32"], other.precision)
        return other
