"""Reading a site's ONNX file, and checking that its inputs and outputs are those of the card."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from torch import Tensor

from models.errors import ModelError
from models.inference.predictors.networks.onnx_runtime import INPUT_TYPES, TENSOR, is_channels_last, open_session
from models.training.importing.card import Card

_MAX_BYTES = 2**31 - 2**20
"""A little under the most that one ONNX message can hold."""
_WEIGHTED = ("Gemm", "MatMul", "Conv", "ConvTranspose", "Einsum", "MatMulInteger", "QLinearMatMul", "QLinearConv")
_ACTIVATIONS = ("Sigmoid", "HardSigmoid", "Softmax")


@dataclass(frozen=True)
class OnnxFile:
    """A network that fits its card, as a bundle holds it."""

    tensors: dict[str, Tensor]
    output: str
    """The name of the output that holds the scores."""
    activation: str | None
    """The activation that the network applies itself after its last layer of weights, if any."""


def read_onnx(path: Path, card: Card) -> OnnxFile:
    """Read an ONNX file together with its external data, so that the bundle needs no other file."""
    model = _whole(path)
    for node in model.graph.node:
        if any(attribute.name == "training_mode" and attribute.i for attribute in node.attribute):
            raise ModelError("the network was exported in training mode: call eval() on it, and export it again")
    session = open_session(model)
    batch = _blank_batch(session.get_inputs(), card)
    try:
        values = session.run(None, batch)
    except Exception as error:  # ONNX Runtime's errors have no common class.
        cause = " ".join(str(error).split())
        raise ModelError(f"the network cannot run on the card's input, {_in_words(card)}: {cause}") from error
    output = _choose_output({one.name: value for one, value in zip(session.get_outputs(), values, strict=True)}, card)
    content = torch.frombuffer(bytearray(model.SerializeToString()), dtype=torch.uint8)
    return OnnxFile({TENSOR: content}, output, _own_activation(model.graph, output))


def _whole(path: Path) -> onnx.ModelProto:
    try:
        model = onnx.load(path, format="protobuf", load_external_data=False)
    except Exception as error:  # protobuf's, whose class depends on how that library was built.
        raise ModelError(f"{path} is not an ONNX file, or is damaged") from error
    if not model.graph.node:
        raise ModelError(f"{path} holds no ONNX network")
    external = {
        entry.value for one in model.graph.initializer for entry in one.external_data if entry.key == "location"
    }
    if sum(file.stat().st_size for file in (path, *map(path.parent.joinpath, external)) if file.is_file()) > _MAX_BYTES:
        raise ModelError(f"{path} and its weights are larger than the limit of 2 GB")
    try:
        onnx.load_external_data_for_model(model, str(path.parent))
    except (onnx.checker.ValidationError, OSError, ValueError) as error:
        raise ModelError(f"{path} keeps its weights in another file, which must be beside it: {error}") from error
    return model


def _in_words(card: Card) -> str:
    return f"channels = {card.input.channels} and size = {list(card.input.size)}"


def _blank_batch(inputs: list[Any], card: Card) -> dict[str, Any]:
    """An input of the card's shape. Raises `ModelError` if the network states another."""
    if len(inputs) != 1:
        names = ", ".join(one.name for one in inputs)
        raise ModelError(f"the network has {len(inputs)} inputs ({names}), and can be given only one: the picture")
    (given,), channels = inputs, card.input.channels
    stated = " x ".join(str(length) if isinstance(length, int) else "any" for length in given.shape)
    if given.type not in INPUT_TYPES:
        raise ModelError(f"the network takes a {given.type}: export it with an input of float32")
    if len(given.shape) != 4:
        raise ModelError(
            f"the network's input is {stated or 'of no stated shape'}, not batch x channels x height x width"
        )
    last = is_channels_last(given.shape, channels)
    shape = (1, *card.input.size, channels) if last else (1, channels, *card.input.size)
    if isinstance(given.shape[0], int) and given.shape[0] != 1:
        raise ModelError(f"the network takes batches of exactly {given.shape[0]}: export it for one picture")
    if any(isinstance(length, int) and length != ours for length, ours in zip(given.shape, shape, strict=True)):
        raise ModelError(f"the network's input is {stated}, and the card has {_in_words(card)} (height, width)")
    return {given.name: np.zeros(shape, INPUT_TYPES[given.type])}


def _choose_output(outputs: dict[str, Any], card: Card) -> str:
    """The name of the one output that has a number for each label."""
    if card.output:
        if card.output not in outputs:
            raise ModelError(f"the network has no output {card.output!r}; it has {', '.join(outputs)}")
        outputs = {card.output: outputs[card.output]}
    rows = {
        name: value.size
        for name, value in outputs.items()
        if isinstance(value, np.ndarray) and value.dtype.kind == "f" and value.squeeze().ndim <= 1
    }
    if not rows:
        raise ModelError(f"the network's output {', '.join(outputs)} is not a row of scores: is it a classifier?")
    fitting = [name for name, count in rows.items() if count == len(card.labels)]
    if not fitting:
        counts = " or ".join(map(str, rows.values()))
        raise ModelError(f"the network gives {counts} outputs, and the card has {len(card.labels)} labels")
    if len(fitting) > 1:
        raise ModelError(f'the scores could be {" or ".join(fitting)}: say which, as in output = "{fitting[0]}"')
    return fitting[0]


def _own_activation(graph: onnx.GraphProto, output: str) -> str | None:
    """Walk back from the output to the last layers of weights, and return any activation on the way."""
    wanted = {output}
    for node in reversed(graph.node):
        if wanted.intersection(node.output) and node.op_type not in (*_WEIGHTED, "Shape"):
            if node.op_type in _ACTIVATIONS:
                return str(node.op_type)
            wanted.update(node.input)
    return None
