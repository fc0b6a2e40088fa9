"""The devices that networks run on, and how much work each is given at a time."""

import threading

import torch

from models.errors import ModelError
from models.inference import threads
from models.inference.threads.batcher import Batcher

_GPU_IMAGES = 16
"""The batch of a GPU. A smaller one takes about as long, since the time goes to starting each operation."""
_GPU_TILES = 64
"""The batch of a GPU for tiles and frames, of which a study has thousands."""
_CORE_FRAMES = 4
"""The batch of a core for frames. They are so small that, singly, much of the time goes to fetching the weights."""
_WAIT_SECONDS = 0.004

_batchers: dict[torch.device, Batcher] = {}
_starting = threading.Lock()


def choose_device(name: str) -> torch.device:
    """Return the torch device of this name. `auto` is CUDA if there is a GPU, and else the processor."""
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    device = torch.device(name)
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        raise ModelError(f"there is no device {name}: torch sees {torch.cuda.device_count()} CUDA devices")
    return device


def device_name(device: torch.device) -> str:
    """Return the name of a device for the audit record: the GPU's model, or `cpu`."""
    return torch.cuda.get_device_name(device) if device.type == "cuda" else device.type


def without_tf32() -> None:
    """Turn TF32 off, for the known answer and the serving that follows. With it, a GPU would give other scores."""
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = False


def batcher_of(device: torch.device) -> Batcher:
    """Return this process's batcher for a device. A processor runs a batch on each core, and a GPU one at a time."""
    device = torch.device(device.type, device.index or 0)
    with _starting:
        if device not in _batchers:
            _batchers[device] = Batcher(1 if device.type == "cuda" else threads.COUNT, _WAIT_SECONDS)
        return _batchers[device]


def batch_size(device: torch.device, reads: str = "images") -> int:
    """Return the number of images, tiles or frames that every batch is padded to.

    It is fixed, since a library may choose other arithmetic for another shape. A score would then depend on how busy
    the worker was. A core gains nothing from a batch of images or tiles, and would pay for its padding.
    """
    if device.type == "cuda":
        return _GPU_IMAGES if reads == "images" else _GPU_TILES
    return _CORE_FRAMES if reads == "frames" else 1


def spare_cores(device: torch.device) -> int:
    """Return the number of cores that the threads of this process leave unused."""
    return max(threads.CORES - (2 if device.type == "cuda" else threads.COUNT), 0)


def images_at_once(device: torch.device) -> int:
    """Return how many threads should bring images, so that the device has work while others decode or write."""
    return 2 * (_GPU_IMAGES if device.type == "cuda" else threads.COUNT)
