"""The engine of a processor: OpenVINO, with its telemetry shut out."""

import sys
import threading
from collections.abc import Sequence
from importlib import import_module
from typing import Any

import numpy as np
from numpy.typing import NDArray

from models.inference import threads
from models.inference.runtime.engines.interface import Engine, Shape, Values

Mapped = NDArray[np.uint8]
"""A compiled network's file, mapped into memory. The workers of one machine share its pages."""


def import_openvino() -> Any:
    """Import OpenVINO without its conversion tools, which report each import to Intel, and without their client."""
    shut_out: Any = None  # With this in `sys.modules`, an import fails, and OpenVINO goes on without the module.
    sys.modules["openvino.tools.ovc"] = sys.modules["openvino_telemetry"] = shut_out
    return import_module("openvino")


def options() -> dict[str, Any]:
    """How OpenVINO is to run a network: each batch on one thread, and each layer in the precision of its weights."""
    return {
        "NUM_STREAMS": threads.COUNT,
        "INFERENCE_NUM_THREADS": threads.COUNT,
        "ENABLE_CPU_PINNING": False,
        "ENABLE_HYPER_THREADING": True,
        "INFERENCE_PRECISION_HINT": import_openvino().Type.dynamic,
    }


class OpenVinoEngine(Engine):
    """A network that OpenVINO has compiled for this processor."""

    runtime = "openvino"

    def __init__(self, compiled: Mapped, shape: Shape) -> None:
        super().__init__(shape)
        openvino = import_openvino()
        self._file = openvino.Tensor(compiled, shared_memory=True)  # The model goes on reading its weights from this.
        self._model = openvino.Core().import_model(self._file, "CPU", options())
        self._own = threading.local()

    def run(self, items: Sequence[Values]) -> list[list[Values]]:
        """Run one padded batch."""
        if not hasattr(self._own, "request"):
            self._own.request = self._model.create_infer_request()
        request = self._own.request
        batch = request.get_input_tensor().data
        np.stack(items, out=batch[: len(items)])
        batch[len(items) :] = 0
        request.start_async()
        request.wait()
        parts = [tensor.data for tensor in request.output_tensors]
        return [[np.array(part[row]) for part in parts] for row in range(len(items))]
