"""The options that the commands for bundles share."""

from pathlib import Path
from typing import Annotated

import typer

Model = Annotated[str, typer.Argument(help="A model, a bundle's name or its folder.")]
Out = Annotated[Path, typer.Option(help="The folder to create for the bundle.")]
Tag = Annotated[str, typer.Option(help="The bundle is called TASK.TAG.")]
