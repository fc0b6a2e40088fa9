"""Running an ONNX network with ONNX Runtime, on the processor."""

import os
from collections.abc import Collection
from typing import Any

import numpy as np
import onnx
import torch
from numpy.typing import NDArray
from torch import Tensor

from models.errors import ModelError
from models.inference.predictors.networks.interface import ImportedNetwork, log_odds
from models.inference.runtime.engines.interface import Values
from models.inference.saliency import as_heat

TENSOR = "onnx"
"""The name of the tensor in which a bundle holds the bytes of its ONNX network."""
INPUT_TYPES = {"tensor(float)": np.float32, "tensor(float16)": np.float16, "tensor(double)": np.float64}

_POOLING = ("GlobalAveragePool", "AveragePool", "ReduceMean")
_MOVING = ("CenterCropPad", "Gather", "GridSample", "Reshape", "ReverseSequence", "Slice", "Transpose")
_TO_CHANNELS_FIRST = [0, 3, 1, 2]
_FATAL = 4


def open_session(model: onnx.ModelProto) -> Any:
    """Load a network into ONNX Runtime, which then sends no telemetry and starts no threads.

    The worker has a thread for each core already, and each of those runs whole pictures.
    """
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # It is read on import. The library's own switch would come too late.
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = _FATAL
    try:
        return onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
    except Exception as error:  # Its errors have no common class.
        raise ModelError(f"ONNX Runtime cannot load the network: {' '.join(str(error).split())}") from error


def is_channels_last(shape: list[Any], channels: int) -> bool:
    """Whether an input of this shape is batch x height x width x channels, as Keras has it."""
    return bool(shape[3] == channels != shape[1])


class OnnxNetwork(ImportedNetwork):
    """An ONNX network with one input.

    ONNX Runtime gives no gradients. If the network ends by averaging a feature map, the layers after that average are
    run on each cell of the map instead. For a linear layer, that is a class activation map.
    """

    device_name, runtime = "cpu", "onnxruntime"

    def __init__(self, content: bytes, output: str) -> None:
        model = onnx.load_model_from_string(content)
        self._output, self._head = output, _Head(model)
        listed = {one.name for one in model.graph.output}
        model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in self._head.taps if name not in listed)
        self._session = open_session(model)
        (self._input,) = self._session.get_inputs()

    def outputs(self, prepared: Values) -> Tensor:
        """The outputs for one input of channels x height x width."""
        return _as_tensor(self._run([self._output], prepared)[0])

    def heat(self, prepared: Values, positions: Collection[int], activation: str) -> dict[int, Values]:
        """A heat map for the outputs at these positions. Empty unless the network ends by averaging a feature map."""
        if not self._head.taps:
            return {}
        by_cell = self._head.on_each_cell(self._run(self._head.taps, prepared), self._output)
        if by_cell is None:
            return {}
        return {position: as_heat(log_odds(by_cell, position, activation)) for position in positions}

    def _run(self, names: list[str], prepared: Values) -> list[NDArray[Any]]:
        if is_channels_last(self._input.shape, len(prepared)):
            prepared = np.moveaxis(prepared, 0, 2)
        batch = np.ascontiguousarray(prepared[None], INPUT_TYPES[self._input.type])
        return list(self._session.run(names, {self._input.name: batch}))


class _Head:
    """The layers of a network that come after its last average."""

    def __init__(self, model: onnx.ModelProto) -> None:
        self.taps: list[str] = []
        """The tensors that it needs from the whole network: the feature map, its average, and any others."""
        self._session: Any = None
        pooling = next((node for node in reversed(model.graph.node) if node.op_type in _POOLING), None)
        if pooling is None or _moves_the_picture(model.graph):
            return
        made, nodes = {pooling.output[0]}, []
        for node in model.graph.node:
            if made.intersection(node.input):
                made.update(node.output)
                nodes.append(node)
        if any(node.op_type in ("If", "Loop", "Scan") for node in nodes):  # These use tensors that they do not list.
            return
        needed = {name for node in nodes for name in node.input if name} - made
        weights = [tensor for tensor in model.graph.initializer if tensor.name in needed]
        others = needed - {tensor.name for tensor in weights} - {pooling.input[0]}
        self.taps = [pooling.input[0], pooling.output[0], *sorted(others)]
        self._model = onnx.helper.make_model(
            onnx.helper.make_graph(nodes, "head", [], [], weights),
            ir_version=max(model.ir_version, 4),
            opset_imports=model.opset_import,
            functions=model.functions,
        )

    def on_each_cell(self, tapped: list[NDArray[Any]], output: str) -> Tensor | None:
        """Rows x columns x outputs, or None if what the network last averages is not a feature map."""
        features, average = tapped[:2]
        cells = _cells(features, average)
        uses_another_map = any(other.ndim == 4 and other.shape[2] > 1 for other in tapped[2:])
        if cells is None or uses_another_map:
            return None
        given = dict(zip(self.taps[1:], tapped[1:], strict=True))
        try:
            session = self._session = self._session or self._load(given, output)
        except ModelError:  # The scores do not come from these layers alone.
            return None

        def outputs_at(cell: NDArray[Any]) -> Tensor:
            return _as_tensor(session.run([output], given | {self.taps[1]: cell.reshape(average.shape).copy()})[0])

        return torch.stack([torch.stack([outputs_at(cell) for cell in row]) for row in cells])

    def _load(self, given: dict[str, NDArray[Any]], output: str) -> Any:
        model = onnx.ModelProto()
        model.CopyFrom(self._model)
        for name, value in given.items():
            kind = onnx.helper.np_dtype_to_tensor_dtype(value.dtype)
            model.graph.input.append(onnx.helper.make_tensor_value_info(name, kind, value.shape))
        model.graph.output.append(onnx.ValueInfoProto(name=output))
        return open_session(model)


def _moves_the_picture(graph: onnx.GraphProto) -> bool:
    """Whether the network may turn, mirror or crop the picture first. Its heat map would then be misplaced."""
    pictures = {one.name for one in graph.input} - {tensor.name for tensor in graph.initializer}
    for node in graph.node:
        if pictures.intersection(node.input) and node.op_type not in ("Conv", "Shape"):
            if node.op_type in _MOVING and [list(one.ints) for one in node.attribute] != [_TO_CHANNELS_FIRST]:
                return True
            pictures.update(node.output)
    return False


def _cells(features: NDArray[Any], average: NDArray[Any]) -> NDArray[Any] | None:
    """The features as rows x columns x channels, if `average` is their mean over the rows and columns."""
    if features.ndim != 4:
        return None
    for cells in (np.moveaxis(features[0], 0, 2), features[0]):
        mean = cells.mean((0, 1), dtype=np.float64)
        if mean.size == average.size and np.allclose(mean, average.ravel(), rtol=1e-2, atol=1e-4):
            return np.asarray(cells)
    return None


def _as_tensor(outputs: NDArray[Any]) -> Tensor:
    return torch.from_numpy(outputs.astype(np.float32).ravel())
