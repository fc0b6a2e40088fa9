"""Finding the vision transformer that `wetread train --backbone` names, and its architecture in timm."""

import json
from pathlib import Path
from typing import Any

import timm
from safetensors import SafetensorError

from models.bundle import backbones
from models.errors import ModelError
from models.nn.vit import frozen

_SIZES = {(192, 12, 3): "tiny", (384, 12, 6): "small", (768, 12, 12): "base", (1024, 24, 16): "large"}
"""The names of the usual ViTs, by their width, blocks and heads."""
_ARCHITECTURES = {"vit": "vit_{}_patch16_224", "dinov2": "vit_{}_patch14_dinov2"}
"""timm's architecture for each `model_type` of transformers."""
_HARMLESS = {"dynamic_img_size", "global_pool", "img_size", "in_chans", "init_values", "num_classes", "patch_size"}
"""The `model_args` of a timm repository that training sets itself, or that the weights show."""


def backbone_name(given: str) -> str:
    """Return the name by which a bundle knows a ViT. Raises `ModelError` unless all of its weights can be used.

    `given` is a name in timm, a repository on Hugging Face, or a folder with a copy of one.
    """
    source = given.removeprefix("hf-hub:").removeprefix("hf_hub:").removeprefix("timm/")
    if "/" in source:
        if Path(source).is_dir() or source.startswith((".", "/")):
            source = str(Path(source).resolve())
        name = f"{_architecture(source)}@{source}"
    else:
        name = _with_tag(source)
    architecture = backbones.architecture_of(name)
    if architecture.partition(".")[0] not in timm.list_models(module="vision_transformer"):
        raise ModelError(f"{given} is a {architecture}, and --backbone takes a plain ViT")
    try:
        frozen(name, backbones.download(name), channels=3, side=64, patch=16)
    except (KeyError, RuntimeError, SafetensorError) as error:
        cause = " ".join(str(error).split())[:200]
        raise ModelError(f"the weights of {given} cannot be loaded as {architecture}: {cause}") from error
    return name


def _with_tag(name: str) -> str:
    """timm's full name, which is also that of its repository. With no tag, it has timm's default weights."""
    if not timm.list_pretrained(name if "." in name else f"{name}.*"):
        raise ModelError(f"timm has no pretrained {name!r}; write a repository as OWNER/NAME, and a folder as ./{name}")
    return name if "." in name else f"{name}.{timm.get_pretrained_cfg_value(name, 'tag')}"


def _architecture(source: str) -> str:
    """The architecture that a repository's config.json describes. No code of the repository is run."""
    try:
        config: dict[str, Any] = dict(json.loads(backbones.fetch(source, "config.json").read_bytes()))
    except (TypeError, ValueError) as error:
        raise ModelError(f"the config.json of {source} is not a JSON object") from error
    if "architecture" in config:
        if changed := sorted(config.get("model_args", {}).keys() - _HARMLESS):
            raise ModelError(f"{source} changes the {changed[0]} of {config['architecture']}, which is not supported")
        return str(config["architecture"])
    kind = config.get("model_type")
    if kind not in _ARCHITECTURES:
        raise ModelError(f"{source} is a {kind} model, and --backbone takes vit, dinov2, or a ViT that timm saved")
    width, blocks, heads = (config.get(key, 0) for key in ("hidden_size", "num_hidden_layers", "num_attention_heads"))
    if (width, blocks, heads) not in _SIZES or config.get("hidden_act", "gelu") != "gelu":
        raise ModelError(f"{source} is not a ViT of one of the usual sizes ({', '.join(_SIZES.values())}) with GELU")
    return _ARCHITECTURES[kind].format(_SIZES[width, blocks, heads])
