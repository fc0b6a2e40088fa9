"""Compiling a bundle's network for OpenVINO. It is a program, which reads a `CompileRequest` from its standard input.

It has a process of its own, because torch's tracer replaces methods of every module while it runs. A worker's other
threads may be using those. The worker is also spared timm and the memory of the torch network.
"""

import sys

import torch
from torch import nn

from models.errors import ModelError
from models.inference.runtime.engines import cache
from models.inference.runtime.engines.compiled import import_openvino, options
from models.inference.runtime.engines.interface import Shape
from models.inference.runtime.networks import inference_network
from models.nn.precision import narrowed


def compile_network(network: nn.Module, shape: Shape) -> bytes:
    """Return the network as OpenVINO has compiled it for this processor, and for inputs of this shape."""
    openvino = import_openvino()
    from openvino.frontend import FrontEndManager
    from openvino.frontend.pytorch.fx_decoder import TorchFXPythonDecoder

    for weight in network.parameters():  # OpenVINO misreads narrow weights that are in any other memory layout.
        weight.data = weight.data.contiguous()
    graph = TorchFXPythonDecoder.from_exported_program(torch.export.export(network, (torch.zeros(shape),)), False)
    frontend = FrontEndManager().load_by_framework("pytorch")
    model = frontend.convert(frontend.load(graph))
    model.reshape(list(shape))
    return bytes(openvino.Core().compile_model(model, "CPU", options()).export_model().getbuffer())


def main() -> None:
    """Write a file for each precision of the request."""
    request = cache.CompileRequest.model_validate_json(sys.stdin.buffer.read())
    try:
        network = inference_network(request.design, request.weights, request.backbone).get_submodule(request.part)
    except ModelError as error:
        sys.exit(str(error))
    for precision, path in request.files.items():
        path.write_bytes(compile_network(narrowed(network, precision), request.shapes[precision]))


if __name__ == "__main__":
    main()
