"""What the commands that load a bundle or write a new one share."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from models.bundle.folders import find_bundle
from models.bundle.manifest import WORD
from models.errors import ModelError
from worker.cli.common import start
from worker.errors import SettingsError, as_usage_error

if TYPE_CHECKING:
    from models.inference.classifier import Classifier
    from models.inference.runtime.loading import Loaded

Model = Annotated[str, typer.Argument(help="A model, a bundle's name or its folder.")]
Out = Annotated[Path, typer.Option(help="The folder to create for the bundle.")]
Tag = Annotated[str, typer.Option(help="The bundle is called TASK.TAG.")]


def check_new(out: Path, tag: str) -> None:
    if out.exists():
        raise SettingsError(f"{out} exists already, and a bundle is never overwritten")
    if not re.fullmatch(WORD, tag):
        raise SettingsError("a tag is up to 24 lower-case letters, digits, - and _")


def load_model(model: str, device: str | None) -> "Loaded":
    settings = start(None, device)
    with as_usage_error(ModelError):
        bundle = find_bundle(model)

    from models.inference.runtime.loading import load
    from models.inference.runtime.networks import choose_device

    return load(
        bundle, settings.data_folder.find_backbone(bundle.manifest.backbone), choose_device(settings.worker.device)
    )


def load_reader(model: str, device: str | None) -> "Classifier":
    from models.inference.classifier import Classifier

    if not isinstance(loaded := load_model(model, device), Classifier):
        raise SettingsError(f"{loaded.manifest.name} writes text, and this needs a classifier")
    return loaded
