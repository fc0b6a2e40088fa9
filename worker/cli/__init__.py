"""The `wetread` command. Each subcommand imports what it needs, so that no process loads more than that."""

import sys
from typing import Annotated, NoReturn

import typer

from dicom_node.errors import PeerError, RefusedError
from models.errors import ModelError
from worker import VERSION
from worker.cli import access, deployments, models, train
from worker.cli.access import feedback
from worker.cli.auditing import audit, replay
from worker.cli.operations import destinations, jobs, pull, retention, status
from worker.cli.setup import daemon, init, read, routes
from worker.errors import WetreadError

_EXTRAS = {
    "gensim": "train",
    "psycopg": "postgres",
    "pycocoevalcap": "meteor",
    "scipy": "train",
    "sklearn": "train",
    "torch_geometric": "train",
}

app = typer.Typer(
    help="Reads studies from a PACS and returns DICOM Structured Reports. For research use only.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
_GROUPS = (init, daemon, status, read, routes, pull, jobs, destinations, audit, replay, retention, models, train)
for commands in (*_GROUPS, deployments, access, feedback):
    app.add_typer(commands.app)
jobs.jobs_app.add_typer(deployments.jobs_app)
models.models_app.add_typer(deployments.models_app)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"wetread {VERSION}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    pass


def main() -> None:
    """Run the command.

    The exit status is 0 if all went well, 1 if something failed, and 2 for wrong usage or settings.
    """
    try:
        app(prog_name="wetread")
    except WetreadError as error:
        _fail(str(error), error.exit_status)
    except ModuleNotFoundError as error:
        extra = _EXTRAS.get((error.name or "").partition(".")[0])
        if extra is None:
            raise
        _fail(f"this needs the '{extra}' extra: install wetread again, with [{extra}] after its folder or wheel", 2)
    except Exception as error:
        from sqlalchemy.exc import DBAPIError

        from worker.logs import describe

        if not isinstance(error, ModelError | PeerError | RefusedError | OSError | DBAPIError):
            raise
        _fail(describe(error), 1)


def _fail(message: str, code: int) -> NoReturn:
    print(f"wetread: {message}", file=sys.stderr)
    sys.exit(code)
