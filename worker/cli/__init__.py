"""The `wetread` command. Each subcommand imports what it needs, so that no process loads more than that."""

import sys

import typer

from dicom_node.errors import PeerError, RefusedError
from models.errors import ModelError
from worker.cli import models, train
from worker.cli.auditing import audit, replay
from worker.cli.operations import destinations, jobs, pull, retention, status
from worker.cli.setup import daemon, init, read, routes
from worker.errors import ServiceError, SettingsError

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
for commands in _GROUPS:
    app.add_typer(commands.app)


def main() -> None:
    """Exit status: 0 fine, 1 something failed, 2 wrong usage or settings."""
    from sqlalchemy.exc import DBAPIError

    from worker.logs import describe

    try:
        app(prog_name="wetread")
    except SettingsError as error:
        _fail(str(error), 2)
    except (ServiceError, ModelError, PeerError, RefusedError, OSError, DBAPIError) as error:
        _fail(describe(error), 1)
    except ModuleNotFoundError as error:
        if (extra := _EXTRAS.get((error.name or "").partition(".")[0])) is None:
            raise
        _fail(f"this needs the '{extra}' extra: install wetread again, with [{extra}] after its folder or wheel", 2)


def _fail(message: str, code: int) -> None:
    print(f"wetread: {message}", file=sys.stderr)
    sys.exit(code)
