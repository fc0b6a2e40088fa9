"""Backbones: pretrained weights that are downloaded once from Hugging Face, or that a site keeps in a folder."""

import os
from pathlib import Path

from huggingface_hub import hf_hub_download, try_to_load_from_cache
from huggingface_hub import logging as hub_logging
from huggingface_hub.errors import RemoteEntryNotFoundError

from models.bundle.digests import file_sha256
from models.bundle.manifest import NO_BACKBONE, Backbone
from models.errors import ModelError

_FILE = "model.safetensors"


def architecture_of(name: str) -> str:
    """Return the architecture in timm of the backbone with this name."""
    return name.partition("@")[0]


def download(name: str) -> Path:
    """Return the path of a backbone's weights. A connection is made only if they are not on this machine yet."""
    if name == NO_BACKBONE.name:
        return Path(os.devnull)
    return fetch(name.partition("@")[2] or f"timm/{name}", _FILE)


def fetch(source: str, file: str) -> Path:
    """Return the path of one file of a folder, or of a repository in Hugging Face's cache."""
    if (path := Path(source, file)).is_absolute():
        if not path.is_file():
            raise ModelError(f"there is no {path}; for another machine, run `wetread models pull` where it is")
        return path
    hub_logging.set_verbosity_error()  # It would log each of its retries.
    try:
        cached = try_to_load_from_cache(source, file)
        return Path(cached if isinstance(cached, str) else hf_hub_download(source, file))
    except RemoteEntryNotFoundError as error:
        raise ModelError(f"the backbone {source} has no {file}") from error
    except Exception as error:  # The hub client passes on the errors of whichever HTTP library it uses.
        raise ModelError(
            f"cannot download the backbone {source} from huggingface.co ({type(error).__name__}): "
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
