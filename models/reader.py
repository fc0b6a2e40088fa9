"""A bundle, loaded and ready to read pictures."""

import copy
import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.torch import load_file, save
from torch import Tensor, nn

from models import registry, suitability
from models.adapters import merge, trained_tensors
from models.bundles import WEIGHTS, Bundle
from models.digests import file_sha256
from models.errors import ModelError
from models.manifest import Manifest, Preprocessing
from models.precision import computing_in, native
from models.preprocessing import Picture, prepare

_KNOWN_ANSWER_TOLERANCE = 0.005


@dataclass(frozen=True)
class Verdict:
    scores: tuple[float, ...]
    """In the order of the manifest's labels. Where there is a refusal, they are for evaluation only."""
    refusal: str | None
    distance: float
    input_sha256: str
    """Of what the network was given."""


def choose_device(name: str) -> torch.device:
    device = torch.device(("cuda" if torch.cuda.is_available() else "cpu") if name == "auto" else name)
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        raise ModelError(f"there is no device {name}: torch sees {torch.cuda.device_count()} CUDA devices")
    return device


def as_batch(pictures: Sequence[Picture], how: Preprocessing, device: torch.device | str = "cpu") -> Tensor:
    return torch.from_numpy(np.stack([prepare(picture, how) for picture in pictures])).to(device)


@torch.inference_mode()
def known_answer(network: nn.Module, preprocessing: Preprocessing, device: torch.device) -> tuple[float, ...]:
    """The logits for a fixed pattern. They pass through the preprocessing, the backbone and the trained tensors."""
    rows, columns, tint = np.mgrid[0:1:500j, 0:1:450j, 0 : 3 if preprocessing.colour else 1]
    pattern = 0.5 + np.sin(9 * rows + 14 * columns**2 + tint) * np.cos(23 * rows * columns) / 2
    logits, _ = network.eval()(as_batch([pattern.astype(np.float32)], preprocessing, device))
    return tuple(round(logit, 5) for logit in logits[0].tolist())


def save_weights(network: nn.Module, preprocessing: Preprocessing, folder: Path) -> dict[str, Any]:
    """Returns what the manifest says of them. The network is left rounded, as it will be served."""
    tensors = {name: tensor.half().cpu() for name, tensor in trained_tensors(network).items()}
    network.load_state_dict(tensors, strict=False)
    (folder / WEIGHTS).write_bytes(save(tensors))
    answer = known_answer(network, preprocessing, next(network.parameters()).device)
    return {"weights_sha256": file_sha256(folder / WEIGHTS), "known_answer": answer}


def load_network(bundle: Bundle, backbone: Path) -> nn.Module:
    manifest = bundle.manifest
    tensors = {name: tensor.float() for name, tensor in load_file(bundle.folder / WEIGHTS).items()}
    network: nn.Module = registry.task(manifest.task).module("serving").build(manifest, backbone)
    needed = {name: tensor.shape for name, tensor in trained_tensors(network).items()}
    if needed != {name: tensor.shape for name, tensor in tensors.items()}:
        raise ModelError(f"the weights of {manifest.name} do not fit its architecture")
    network.load_state_dict(tensors, strict=False)
    return network.eval()


def checked_network(bundle: Bundle, backbone: Path, device: torch.device) -> nn.Module:
    torch.backends.cudnn.allow_tf32 = False  # Or convolutions on CUDA would not be float32.
    network, manifest = load_network(bundle, backbone), bundle.manifest
    merge(network)
    answer = known_answer(network.to(device), manifest.preprocessing, device)
    if not np.allclose(answer, manifest.known_answer, rtol=0, atol=_KNOWN_ANSWER_TOLERANCE):
        raise ModelError(f"{manifest.name} does not give its known answer on this machine, so it is not served")
    return network


def device_name(device: torch.device) -> str:
    return torch.cuda.get_device_name(device) if device.type == "cuda" else device.type


class Reader:
    precision = "float32"

    def __init__(self, bundle: Bundle, backbone: Path, device: torch.device) -> None:
        if not isinstance(bundle.manifest, Manifest):
            raise ModelError(f"{bundle.manifest.name} is not a classifier")
        self.bundle, self.manifest, self.device_name = bundle, bundle.manifest, device_name(device)
        self._device, self._network = device, checked_network(bundle, backbone, device)

    def at(self, precision: str) -> "Reader":
        """The same network in that precision or, where the device lacks it, in float32."""
        other = copy.copy(self)
        other.precision = precision if native(self._device, precision) else "float32"
        return other

    def read(self, picture: Picture) -> Verdict:
        return self.read_batch([picture])[0]

    @torch.inference_mode()
    def read_batch(self, pictures: Sequence[Picture]) -> list[Verdict]:
        manifest = self.manifest
        batch = as_batch(pictures, manifest.preprocessing)
        with computing_in(self._device, self.precision):
            logits, distances = (part.float() for part in self._network(batch.to(self._device)))
        if not (logits.isfinite().all() and distances.isfinite().all()):
            raise FloatingPointError("the network's output is not finite")
        rounded = [round(distance, 1) for distance in distances.tolist()]
        return [
            Verdict(
                scores=tuple(round(score, 4) for score in scores),
                refusal=suitability.refusal(picture, distance, manifest.suitability),
                distance=distance,
                input_sha256=hashlib.sha256(prepared.numpy().tobytes()).hexdigest(),
            )
            for picture, prepared, scores, distance in zip(
                pictures, batch, logits.sigmoid().tolist(), rounded, strict=True
            )
        ]
