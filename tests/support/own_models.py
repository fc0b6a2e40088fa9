"""A site's own model for tests: a tiny ONNX network with seeded weights, and its card."""

import numpy as np
import onnx
import tomli_w
from onnx import TensorProto, helper, numpy_helper

from models.training.importing.card import read_card
from worker.admin.bundles import making

LABELS = {"tuberculosis": 0.4}


def tiny_onnx(outputs=1, bias=0.0, channels=1, size=(64, 64), ending=None, seed=0):
    """A convolution, an average and a linear layer. With a bias of 5 every score is high, and with -5 low."""
    random = np.random.default_rng(seed)
    weights = {
        "kernels": random.normal(0, 0.1, (4, channels, 8, 8)),
        "rows": random.normal(0, 0.5, (4, outputs)),
        "bias": np.broadcast_to(bias, outputs),
    }
    nodes = [
        helper.make_node("Conv", ["picture", "kernels"], ["convolved"], strides=[8, 8]),
        helper.make_node("Relu", ["convolved"], ["features"]),
        helper.make_node("GlobalAveragePool", ["features"], ["average"]),
        helper.make_node("Flatten", ["average"], ["flat"]),
        helper.make_node("Gemm", ["flat", "rows", "bias"], ["logits"]),
        helper.make_node(ending or "Identity", ["logits"], ["out"]),
    ]
    graph = helper.make_graph(
        nodes,
        "tiny",
        [helper.make_tensor_value_info("picture", TensorProto.FLOAT, ["batch", channels, *size])],
        [helper.make_tensor_value_info("out", TensorProto.FLOAT, ["batch", outputs])],
        [numpy_helper.from_array(values.astype(np.float32), name) for name, values in weights.items()],
    )
    return helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 18)])


def spot_finder(**how):
    """A tiny network whose one output rises with brightness."""
    network = tiny_onnx(**how)
    for tensor in network.graph.initializer[:2]:
        tensor.CopyFrom(numpy_helper.from_array(np.abs(numpy_helper.to_array(tensor)) / 4, tensor.name))
    return network


def write_card(folder, name="tb", labels=LABELS, bias=0.0, network=None, input=(), **keys):
    """Write a network and its card into a folder, and return the card's path.

    `labels` has each label's threshold, or its whole table. `keys` are the card's; one that is None is left out.
    """
    folder.mkdir(parents=True, exist_ok=True)
    onnx.save(network or tiny_onnx(len(labels), bias), folder / "net.onnx")
    tables = [
        {"name": one} | (given if isinstance(given, dict) else {"threshold": given}) for one, given in labels.items()
    ]
    card = {
        "name": name,
        "title": "A site's own model",
        "weights": "net.onnx",
        "activation": "sigmoid",
        "input": {"size": [64, 64], "channels": 1, "fit": "stretch", "mean": [0.5], "std": [0.25]} | dict(input),
        "labels": list(map(_stated, tables)),
    }
    (folder / "card.toml").write_text(tomli_w.dumps(_stated(card | keys)), encoding="utf-8")
    return folder / "card.toml"


def import_from(card, tag="site"):
    """Import a card in this process, and return the bundle's folder."""
    new = making.NewBundle(card.parent / f"bundle.{tag}", tag)
    return making.import_model(read_card(card), card.parent, new).bundle.folder


def import_own(folder, tag="site", **card):
    """Write a network and its card as `write_card` does, and import them."""
    return import_from(write_card(folder, **card), tag)


def _stated(table):
    return {key: value for key, value in table.items() if value is not None}
