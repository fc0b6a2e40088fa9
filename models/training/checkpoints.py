"""Checkpoints: the state of training in a safetensors file, so that a stopped run resumes from its last epoch."""

from pathlib import Path

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from models.nn.lora import trained_tensors


def save(
    path: Path, network: nn.Module, optimiser: torch.optim.Optimizer, epochs_done: int, average: dict[str, Tensor]
) -> None:
    """Write a checkpoint atomically. Each key has the form `part/index/name`, and only the optimiser uses the index."""
    tensors = {"epochs//": torch.tensor(epochs_done)}
    tensors |= {f"network//{name}": tensor for name, tensor in trained_tensors(network).items()}
    tensors |= {f"average//{name}": tensor for name, tensor in average.items()}
    for index, state in optimiser.state_dict()["state"].items():
        tensors |= {f"optimiser/{index}/{name}": tensor.contiguous() for name, tensor in state.items()}
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_suffix(".partial")
    save_file(tensors, partial)
    partial.replace(path)


def restore(path: Path, network: nn.Module, optimiser: torch.optim.Optimizer) -> tuple[int, dict[str, Tensor]]:
    """Load the checkpoint if there is one. Return the number of epochs done, and the averaged weights."""
    if not path.exists():
        return 0, {}
    tensors = load_file(path)
    weights: dict[str, Tensor] = {}
    average: dict[str, Tensor] = {}
    state: dict[int, dict[str, Tensor]] = {}
    for key, tensor in tensors.items():
        part, index, name = key.split("/")
        if part == "network":
            weights[name] = tensor
        elif part == "average":
            average[name] = tensor
        elif part == "optimiser":
            state.setdefault(int(index), {})[name] = tensor
    network.load_state_dict(weights, strict=False)
    optimiser.load_state_dict({**optimiser.state_dict(), "state": state})
    return int(tensors["epochs//"]), average
