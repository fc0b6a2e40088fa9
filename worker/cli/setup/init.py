"""`wetread init`."""

from importlib.resources import files
from pathlib import Path
from typing import Annotated

import typer

from worker.cli.common import USUAL_FILE
from worker.errors import ConflictError

app = typer.Typer()


@app.command()
def init(path: Annotated[Path, typer.Argument(help="The file to write.")] = USUAL_FILE) -> None:
    """Write a settings file with the defaults, and comments on what to change."""
    if path.exists():
        raise ConflictError(f"{path} exists already, and is left as it is")
    path.touch(0o600)
    path.write_bytes((files("worker.settings") / "template.toml").read_bytes())
    print(f"Wrote {path}. Edit it, then run: wetread check --config {path}")
