"""The commands that compare, switch and repair deployments."""

import typer

app = typer.Typer()
jobs_app = typer.Typer()
"""Commands that join `wetread jobs`."""
models_app = typer.Typer()
"""Commands that join `wetread models`."""
