"""Reading a site's safetensors file, and checking that every tensor fits the card's architecture."""

from pathlib import Path
from typing import Any

from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor

from models.errors import ModelError
from models.inference.predictors.networks.timm_model import architecture
from models.training.importing.card import Card

_COUNTER = "num_batches_tracked"
"""The end of the name of a tensor that only training uses. Some files lack it."""


def read_timm_weights(path: Path, name: str, card: Card) -> dict[str, Tensor]:
    """Return the file's tensors. Raises `ModelError` unless they are all of the architecture's, and no others."""
    try:
        tensors = _without_wrapper(load_file(path))
    except SafetensorError as error:
        raise ModelError(f"{path} is not a safetensors file, or is damaged: {error}") from error
    model = architecture(name, card.input, len(card.labels))
    needed: dict[str, Tensor] = model.state_dict()
    tensors = {key: tensor for key, tensor in needed.items() if key.endswith(_COUNTER)} | tensors
    missing, surplus = sorted(needed.keys() - tensors.keys()), sorted(tensors.keys() - needed.keys())
    if missing or surplus:
        faults = [
            f"{what} {len(keys)} tensors, such as {keys[0]}"
            for what, keys in (("it lacks", missing), ("the architecture has no place for", surplus))
            if keys
        ]
        raise ModelError(f"{path.name} does not hold the weights of {name}: {', and '.join(faults)}")
    for key, tensor in needed.items():
        if tensors[key].shape != tensor.shape:
            raise ModelError(f"{path.name} does not fit {name}: {_misfit(model, key, tensors[key], tensor, card)}")
    return tensors


def _without_wrapper(tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    """Remove what all names start with, such as the `module.` that DataParallel adds."""
    while len({key.partition(".")[0] for key in tensors}) == 1 and all("." in key for key in tensors):
        tensors = {key.partition(".")[2]: tensor for key, tensor in tensors.items()}
    return tensors


def _misfit(model: Any, key: str, given: Tensor, needed: Tensor, card: Card) -> str:
    """What a tensor of the wrong shape says about the card."""
    layer, config = key.rpartition(".")[0], model.pretrained_cfg
    if layer == config.get("classifier") and given.shape[1:] == needed.shape[1:]:
        return f"the network gives {len(given)} outputs, and the card has {len(card.labels)} labels"
    if layer == config.get("first_conv") and given.ndim == 4 and given.shape[1] != needed.shape[1]:
        return f"the network takes {given.shape[1]} channels, and the card has channels = {card.input.channels}"
    cause = f"{key} has the shape {list(given.shape)}, and must have {list(needed.shape)}"
    return f"{cause}: was it trained at another size than {list(card.input.size)}?" if "pos_embed" in key else cause
