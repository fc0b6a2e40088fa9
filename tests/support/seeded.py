"""Bundles for a machine that cannot get the backbones: the shipped networks on seeded weights.

They take the same time as the shipped ones, and their scores mean nothing. They exist only in temporary folders.
"""

from functools import cache

import numpy as np
import timm
import torch
from safetensors.torch import load_file, save_file

from models.bundle import backbones
from models.bundle.digests import file_sha256
from models.bundle.folders import WEIGHTS, find_bundle, open_bundle, write_manifest
from models.errors import ModelError
from models.inference.pictures.preprocessing import resize
from models.inference.runtime.networks import inference_network, known_answer
from tests.support.films import chest


def shipped_or_seeded(model, folder):
    """The shipped bundle if its backbone can be had, and else a seeded one in `folder`."""
    bundle = find_bundle(model)
    try:
        backbones.download(bundle.manifest.backbone.name)
    except ModelError:
        return seeded(bundle, folder)
    return bundle


def seeded(bundle, folder):
    """A copy of a bundle with a seeded backbone. Its suitability check lets everything through."""
    if not (out := folder / bundle.manifest.task).exists():
        backbone = _seeded_backbone(bundle.manifest.backbone.name, folder)
        out.mkdir()
        tensors = load_file(bundle.folder / WEIGHTS)
        for name, tensor in tensors.items():
            if name.endswith(("running_var", "running_mean")):  # They fit only the real backbone's features.
                tensor.fill_(name.endswith("var"))
            elif name.startswith("suitability."):
                tensor.fill_(-10 * name.endswith("bias"))
        save_file(tensors, out / WEIGHTS)
        changes = {"tag": "seeded", "backbone": backbone, "weights_sha256": file_sha256(out / WEIGHTS)}
        if limits := getattr(bundle.manifest, "suitability", None):
            changes["suitability"] = limits.model_copy(update={"maximum_distance": 1e30})
        manifest = bundle.manifest.model_copy(update=changes)
        network = inference_network(manifest, out / WEIGHTS, backbones.verified(backbone))
        answer = known_answer(network, manifest.preprocessing, torch.device("cpu"))
        write_manifest(out, manifest.model_copy(update={"known_answer": answer}))
    return open_bundle(out)


@cache
def _seeded_backbone(name, folder):
    torch.manual_seed(0)
    tensors = timm.create_model(name).state_dict()
    for key, tensor in tensors.items():
        if key.endswith((".gamma", ".bn2.weight")):  # They start at nearly 0, which would switch each block off.
            tensor.fill_(0.1)
    (own := folder / name).mkdir(parents=True)
    save_file(tensors, own / "model.safetensors")
    return backbones.describe(f"{name}@{own}")


def drawn_pictures(count, side, colour):
    """Different pictures that need no data set: the demo's film at several contrasts, tinted if in colour."""
    films = (resize(chest(0.6 + number / count) / np.float32(4095), side).clip(0, 1) for number in range(count))
    return [np.dstack([one, one**2, one**3]) if colour else one for one in films]
