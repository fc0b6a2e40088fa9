"""Backbones: pretrained weights that are downloaded once from timm's repositories on Hugging Face."""

import os
from pathlib import Path

from huggingface_hub import hf_hub_download, try_to_load_from_cache
from huggingface_hub import logging as hub_logging

from models.bundle.digests import file_sha256
from models.bundle.manifest import NO_BACKBONE, Backbone
from models.errors import ModelError

_FILE = "model.safetensors"


def download(name: str) -> Path:
    """Return the path of a backbone in Hugging Face's cache. A connection is made only if it is not there yet."""
    if name == NO_BACKBONE.name:
        return Path(os.devnull)
    repository = f"timm/{name}"
    if isinstance(cached := try_to_load_from_cache(repository, _FILE), str):
        return Path(cached)
    hub_logging.set_verbosity_error()  # It would log each of its retries.
    try:
        return Path(hf_hub_download(repository, _FILE))
    except Exception as error:  # The hub client passes on the errors of whichever HTTP library it uses.
        raise ModelError(
            f"cannot download the backbone {repository} from huggingface.co ({type(error).__name__}): "
            "check the network, or run `wetread models pull` on another machine and set backbones_dir"
        ) from error


def describe(name: str) -> Backbone:
    """Return a manifest's record of a backbone: its name and digest."""
    return Backbone(name=name, sha256=file_sha256(download(name)))


def verified(backbone: Backbone, path: Path | None = None) -> Path:
    """Return the backbone's file, after checking that it is the one that the bundle was trained on.

    Without `path`, the downloaded file is used.
    """
    path = path or download(backbone.name)
    if file_sha256(path) != backbone.sha256:
        raise ModelError(f"{path} is not the {backbone.name} that the bundle was trained on: delete it and try again")
    return path
