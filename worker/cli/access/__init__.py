"""The commands of the console: its users, its tokens and its readers' verdicts."""

import typer

app = typer.Typer()
