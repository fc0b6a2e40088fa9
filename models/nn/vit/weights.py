"""Reading a ViT's pretrained weights, whether timm or Hugging Face's transformers library saved them."""

import re
from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import Tensor

_TIMM_NAMES = {
    r"embeddings\.cls_token": "cls_token",
    r"embeddings\.position_embeddings": "pos_embed",
    r"embeddings\.patch_embeddings\.projection": "patch_embed.proj",
    r"^layernorm\.": "norm.",
    r"encoder\.layer\.": "blocks.",
    r"attention\.output\.dense": "attn.proj",
    r"attention\.attention\.": "attn.",
    r"layernorm_before": "norm1",
    r"layernorm_after": "norm2",
    r"intermediate\.dense": "mlp.fc1",
    r"output\.dense": "mlp.fc2",
    r"layer_scale(\d)\.lambda1": r"ls\1.gamma",
}
"""For each part of a name in transformers' ViT and DINOv2, timm's. They are replaced in this order."""
_UNUSED = ("head.", "classifier.", "pooler.", "embeddings.mask_token")


def vit_tensors(path: Path) -> dict[str, Tensor]:
    """Return the tensors under timm's names, for three channels and with no classifier."""
    named = {re.sub(r"^(vit|dinov2)\.", "", name): tensor for name, tensor in load_file(path).items()}
    tensors = {name: tensor.float() for name, tensor in named.items() if not name.startswith(_UNUSED)}
    if "embeddings.cls_token" in tensors:
        tensors = _as_timm(tensors)
    patches = tensors.get("patch_embed.proj.weight")
    if patches is not None and patches.shape[1] == 1:  # It was trained on grey images.
        tensors["patch_embed.proj.weight"] = patches.repeat(1, 3, 1, 1) / 3
    return tensors


def _as_timm(tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    for theirs, ours in _TIMM_NAMES.items():
        tensors = {re.sub(theirs, ours, name): tensor for name, tensor in tensors.items()}
    for query in [name for name in tensors if ".attn.query." in name]:
        parts = [tensors.pop(query.replace("query", part)) for part in ("query", "key", "value")]
        tensors[query.replace("query", "qkv")] = torch.cat(parts)
    return tensors
