"""The commands of the console: its users, its tokens, and its process."""

import sys
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from worker import actors
from worker.admin.access.roles import AccessRole, AccountKind
from worker.cli.common import Config, Json, open_service, print_json, print_table, start

if TYPE_CHECKING:
    from worker.admin.access.accounts import AccountService

app = typer.Typer()
users_app = typer.Typer(no_args_is_help=True, help="Add, list and revoke the users of the console.")
tokens_app = typer.Typer(no_args_is_help=True, help="Add, list and revoke the tokens of the API.")
app.add_typer(users_app, name="users")
app.add_typer(tokens_app, name="tokens")

Name = Annotated[str, typer.Argument(help="The name that the audit chain records.")]
RoleOption = Annotated[AccessRole, typer.Option("--role", help="What it may do.")]


@users_app.command("add")
def add_user(name: Name, role: RoleOption, config: Config = None) -> None:
    """Add a user. The password is asked for, or is the first line of standard input."""
    _first_service(config).add_user(name, role, _read_password())
    print(f"Added the user {name}, as {role}.")


@users_app.command("password")
def set_password(name: Name, config: Config = None) -> None:
    """Give a user a new password, and log them out everywhere."""
    _service(config).set_password(name, _read_password())
    print(f"{name} has a new password.")


@users_app.command("role")
def set_role(name: Name, role: AccessRole, config: Config = None) -> None:
    """Give a user another role."""
    _service(config).set_role(name, role)
    print(f"{name} now has the role {role}.")


@users_app.command("revoke")
def revoke_user(name: Name, config: Config = None) -> None:
    """End a user's access at once."""
    _service(config).revoke(AccountKind.USER, name)
    print(f"The user {name} is revoked.")


@users_app.command("list")
def list_users(config: Config = None, json: Json = False) -> None:
    """List the users."""
    _print_accounts(config, AccountKind.USER, json)


@tokens_app.command("add")
def add_token(name: Name, role: RoleOption, config: Config = None) -> None:
    """Add a token, and print it. It cannot be shown again."""
    print(_first_service(config).add_token(name, role))


@tokens_app.command("revoke")
def revoke_token(name: Name, config: Config = None) -> None:
    """End a token's access at once."""
    _service(config).revoke(AccountKind.TOKEN, name)
    print(f"The token {name} is revoked.")


@tokens_app.command("list")
def list_tokens(config: Config = None, json: Json = False) -> None:
    """List the tokens."""
    _print_accounts(config, AccountKind.TOKEN, json)


@app.command(hidden=True)
def console(listening: Annotated[int, typer.Option()], supervisor: Annotated[int, typer.Option()]) -> None:
    """Serve the console on a socket that the daemon has opened."""
    from worker.console.server import serve
    from worker.processes.supervisor import attach, child_settings

    attach(supervisor)
    serve(child_settings(None), listening)


def _service(config: Path | None) -> "AccountService":
    from worker.admin.access.accounts import AccountService

    return open_service(AccountService, config)


def _first_service(config: Path | None) -> "AccountService":
    """The service, on a database that is made if there is none. So accounts can be added before the first start."""
    from worker.admin.access.accounts import AccountService
    from worker.db.database import Database
    from worker.storage.local import DataFolder
    from worker.storage.opening import prepare_database

    settings = start(config)
    if Database(settings).revision() is None:
        DataFolder.of(settings).create()
        print(f"Made a new database at {prepare_database(settings)}.", file=sys.stderr)
    return AccountService.open(settings, actors.logged_in())


def _read_password() -> str:
    if sys.stdin.isatty():
        return str(typer.prompt("Password", hide_input=True, confirmation_prompt=True, err=True))
    return sys.stdin.readline().removeprefix("\ufeff").rstrip("\r\n")


def _print_accounts(config: Path | None, kind: AccountKind, json: bool) -> None:
    rows = [asdict(account) for account in _service(config).accounts(kind)]
    if json:
        for row in rows:
            print_json(row)
    else:
        print_table(("name", "role", "created_at", "revoked_at"), (list(row.values()) for row in rows))
