"""The service that adds, lists and revokes users and tokens."""

import re
import unicodedata
from dataclasses import dataclass
from datetime import timedelta
from typing import Literal

from sqlalchemy import delete, func, select
from sqlalchemy.orm import Session

from worker.admin.access import credentials
from worker.admin.access.roles import AccessRole, AccountKind, Caller
from worker.audit import chain, events
from worker.db.tables import Account, Login, now
from worker.errors import ConflictError, InvalidRequestError, NotFoundError
from worker.service import Service

LINK_LIFE = timedelta(hours=1)
_NAME = re.compile(r"\w[\w.@' -]{0,63}")


@dataclass(frozen=True)
class AccountSummary:
    """One user or token. The fields are the keys of `wetread users list --json`."""

    name: str
    role: str
    created_at: str
    revoked_at: str | None


class AccountService(Service):
    """Users and tokens. The audit chain records every change."""

    def add_user(self, name: str, role: AccessRole, password: str) -> None:
        """Add a user. The name of a revoked one can be used again."""
        self._add(AccountKind.USER, name, role, credentials.hash_password(password))

    def add_token(self, name: str, role: AccessRole) -> str:
        """Add a token, and return it. It cannot be shown again."""
        token = credentials.new_secret()
        self._add(AccountKind.TOKEN, name, role, credentials.hash_secret(token))
        return token

    def set_password(self, name: str, password: str) -> None:
        """Give a user a new password, and log them out everywhere."""
        secret_hash = credentials.hash_password(password)
        with self.database.write() as session:
            account = _require(session, AccountKind.USER, name)
            account.secret_hash = secret_hash
            session.execute(delete(Login).where(Login.account == account))
            self._record(session, account, "password")

    def set_role(self, name: str, role: AccessRole) -> None:
        """Give a user another role. It holds from their next request."""
        with self.database.write() as session:
            account = _require(session, AccountKind.USER, name)
            account.role = role
            self._record(session, account, "role")

    def revoke(self, kind: AccountKind, name: str) -> None:
        """End the access of a user or a token at once."""
        with self.database.write() as session:
            account = _require(session, kind, name)
            account.revoked_at, account.secret_hash = now(), ""
            session.execute(delete(Login).where(Login.account == account))
            self._record(session, account, "revoked")

    def login_link(self, name: str) -> str:
        """An address that logs a user in once, without their password."""
        code = credentials.new_secret()
        with self.database.write() as session:
            account = _require(session, AccountKind.USER, name)
            digest = credentials.hash_secret(code)
            session.add(Login(account=account, secret_sha256=digest, is_link=True, expires_at=now() + LINK_LIFE))
            self._record(session, account, "link")
        return f"{self.settings.console.url}/login?code={code}"

    def accounts(self, kind: AccountKind) -> list[AccountSummary]:
        """All users or all tokens, by name."""
        with self.database.read() as session:
            return [
                AccountSummary(
                    one.name,
                    one.role,
                    one.created_at.isoformat(timespec="seconds"),
                    one.revoked_at.isoformat(timespec="seconds") if one.revoked_at else None,
                )
                for one in session.scalars(select(Account).where(Account.kind == kind).order_by(Account.name))
            ]

    def _add(self, kind: AccountKind, name: str, role: AccessRole, secret_hash: str) -> None:
        if not _NAME.fullmatch(_tidy(name)):
            raise InvalidRequestError("a name has up to 64 letters, digits, spaces and the signs . @ ' - _")
        with self.database.write() as session:
            account = _named(session, kind, name)
            if account and not account.revoked_at:
                raise ConflictError(f"there is already a {kind} {account.name!r}")
            account = account or Account(kind=kind, name=_tidy(name))
            account.role, account.secret_hash, account.created_at, account.revoked_at = role, secret_hash, now(), None
            session.add(account)
            self._record(session, account, "added")

    def _record(
        self, session: Session, account: Account, change: Literal["added", "revoked", "password", "role", "link"]
    ) -> None:
        name, role = caller_of(account).actor.name, str(account.role)
        event = events.AccessChanged(change=change, account=name, role=role, operator=self.actor.name)
        chain.append(session, None, event)


def caller_of(account: Account) -> Caller:
    """The caller that an account's row describes."""
    return Caller(AccountKind(account.kind), account.name, AccessRole(account.role))


def find_active(session: Session, kind: AccountKind, name: str) -> Account | None:
    """The account of this name, unless it is revoked. Capital letters make no difference."""
    account = _named(session, kind, name) if _NAME.fullmatch(_tidy(name)) else None
    return account if account and not account.revoked_at else None


def _tidy(name: str) -> str:
    return unicodedata.normalize("NFC", name).strip()


def _named(session: Session, kind: AccountKind, name: str) -> Account | None:
    same_name = func.lower(Account.name) == func.lower(_tidy(name))
    return session.scalar(select(Account).where(Account.kind == kind, same_name))


def _require(session: Session, kind: AccountKind, name: str) -> Account:
    if (account := find_active(session, kind, name)) is None:
        raise NotFoundError(f"there is no {kind} {name!r}, or it has been revoked")
    return account
