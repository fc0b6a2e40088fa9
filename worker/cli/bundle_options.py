"""The options that the commands for bundles share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from worker.admin.bundles import catalog
from worker.cli.common import start

if TYPE_CHECKING:
    from models.inference.classifier import Classifier
    from models.inference.runtime.loading import Loaded

Model = Annotated[str, typer.Argument(help="A model, a bundle's name or its folder.")]
Out = Annotated[Path, typer.Option(help="The folder to create for the bundle.")]
Tag = Annotated[str, typer.Option(help="The bundle is called TASK.TAG.")]


def load_model(model: str, device: str | None) -> "Loaded":
    """Load the model that an argument names, with the default settings."""
    return catalog.load_model(start(None, device), model)


def load_classifier(model: str, device: str | None) -> "Classifier":
    """Load the classifier that an argument names, with the default settings."""
    return catalog.load_classifier(start(None, device), model)
