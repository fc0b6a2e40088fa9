"""Saving a bundle's torch network and loading it again, and the known answer that tests the loading."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import safe_open
from safetensors.torch import save
from torch import Tensor, nn

from models.bundle import registry
from models.bundle.digests import file_sha256
from models.bundle.draft_manifest import DraftDesign
from models.bundle.folders import IMPORTED, WEIGHTS, Bundle
from models.bundle.manifest import Design, Preprocessing
from models.errors import ModelError
from models.inference.pictures.preprocessing import Picture, prepare
from models.inference.runtime.devices import without_tf32
from models.nn.lora import merge, trained_tensors

_FLOAT32_TOLERANCE = 0.005
_NARROW_TOLERANCE = 0.5
"""How far a logit may be from the known answer. The pattern is like no real image, so rounding moves it further."""


def as_batch(pictures: Sequence[Picture], how: Preprocessing, device: torch.device | str = "cpu") -> Tensor:
    """Preprocess pictures and stack them into one tensor."""
    return torch.from_numpy(np.stack([prepare(picture, how) for picture in pictures])).to(device)


def known_pattern(colour: bool) -> Picture:
    """Return the test pattern of the known answer."""
    rows, columns, tint = np.mgrid[0:1:500j, 0:1:450j, 0 : 3 if colour else 1]
    pattern = 0.5 + np.sin(9 * rows + 14 * columns**2 + tint) * np.cos(23 * rows * columns) / 2
    return np.asarray(pattern, np.float32)


def require_known_answer(answer: Sequence[float], bundle: Bundle, precision: str = "float32") -> None:
    """Raise `ModelError` unless this is the answer that the bundle's manifest records."""
    tolerance = _FLOAT32_TOLERANCE if precision == "float32" else _NARROW_TOLERANCE
    if not np.allclose(answer, bundle.manifest.known_answer, rtol=0, atol=tolerance):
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


def stored_tensors(weights: Path, imported: bool = False) -> dict[str, Tensor]:
    """Read the trained tensors in a bundle's weights or, with `imported`, those of the network that a site brought."""
    with safe_open(weights, "pt") as stored:
        names = [name for name in stored.offset_keys() if name.startswith(IMPORTED) == imported]
        return {name.removeprefix(IMPORTED): stored.get_tensor(name) for name in names}


def load_trained(network: nn.Module, tensors: Mapping[str, Tensor]) -> None:
    """Put trained tensors into a network. Raises `ModelError` unless they are exactly those that it needs."""
    needed = {name: tensor.shape for name, tensor in trained_tensors(network).items()}
    if needed != {name: tensor.shape for name, tensor in tensors.items()}:
        raise ModelError("its weights do not fit its architecture")
    network.load_state_dict({name: tensor.float() for name, tensor in tensors.items()}, strict=False)


def load_network(bundle: Bundle, backbone: Path) -> nn.Module:
    """Build a bundle's network on the processor, and load its trained tensors."""
    return _built(bundle.manifest, bundle.folder / WEIGHTS, backbone)


def inference_network(design: Design | DraftDesign, weights: Path, backbone: Path) -> nn.Module:
    """Load a network as `load_network` does, with its adapters merged and all its weights frozen."""
    network = _built(design, weights, backbone)
    merge(network)
    return network.requires_grad_(False)


def _built(design: Design | DraftDesign, weights: Path, backbone: Path) -> nn.Module:
    network: nn.Module = registry.task(design.task).module("serving").build(design, backbone)
    load_trained(network, stored_tensors(weights))
    return network.eval()
