"""Finding out who is calling: by a password, a login link, the secret of a login, or a token."""

import logging
import unicodedata
from datetime import timedelta

from limits import RateLimitItemPerMinute
from limits.storage import MemoryStorage
from limits.strategies import MovingWindowRateLimiter
from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from worker.admin.access import credentials
from worker.admin.access.accounts import caller_of, find_active
from worker.admin.access.roles import AccountKind, Caller
from worker.audit import chain, events
from worker.db.database import Database
from worker.db.tables import Account, CookieKey, Login, now
from worker.errors import WetreadError

log = logging.getLogger(__name__)

LOGIN_LIFE = timedelta(hours=12)
LIMIT_MINUTES = 5
_FOR_A_NAME = RateLimitItemPerMinute(5, LIMIT_MINUTES, namespace="name")
_FOR_AN_ADDRESS = RateLimitItemPerMinute(50, LIMIT_MINUTES, namespace="address")


class LoginError(WetreadError):
    """A name, a password or a link is wrong. The message does not say which."""


class TooManyAttemptsError(LoginError):
    """A name or an address has tried too many passwords lately."""


class Logins:
    """The logins of one console. Nobody is known yet when it is asked, so it is no `Service`."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._attempts = MovingWindowRateLimiter(MemoryStorage())

    def cookie_key(self) -> str:
        """The key that signs cookies. It is made on first use."""
        with self._database.write() as session:
            row = session.scalar(select(CookieKey)) or CookieKey(key=credentials.new_secret())
            session.add(row)
            return row.key

    def by_password(self, name: str, password: str, address: str) -> str:
        """Log a user in, and return the secret of the login. Raises LoginError."""
        attempted = credentials.hash_secret(unicodedata.normalize("NFKC", name).strip().casefold())
        if not (self._attempts.hit(_FOR_AN_ADDRESS, address) and self._attempts.hit(_FOR_A_NAME, attempted)):
            raise TooManyAttemptsError(f"too many attempts: wait {LIMIT_MINUTES} minutes, then try again")
        with self._database.read() as session:
            account = find_active(session, AccountKind.USER, name)
        if credentials.password_fits(password, account.secret_hash if account else None) and account:
            with self._database.write() as session:
                if session.get_one(Account, account.id).secret_hash == account.secret_hash:  # Not revoked meanwhile.
                    self._attempts.clear(_FOR_A_NAME, attempted)
                    return _start(session, account, address)
        log.warning("console: a login from %s failed", address)  # The name could be anything, such as a patient's ID.
        raise LoginError("the name or the password is wrong")

    def by_link(self, code: str, address: str) -> str:
        """Use up a login link, and return the secret of the new login. Raises LoginError."""
        with self._database.read() as session:  # So that a stranger cannot take the write lock.
            known = _find_login(session, code, is_link=True) is not None
        if known:
            with self._database.write() as session:
                if link := _find_login(session, code, is_link=True):
                    session.delete(link)
                    return _start(session, link.account, address)
        raise LoginError("this link has been used, or is too old")

    def end(self, secret: str) -> None:
        """Log out."""
        with self._database.write() as session:
            session.execute(delete(Login).where(Login.secret_sha256 == credentials.hash_secret(secret)))

    def user(self, secret: str) -> Caller | None:
        """The user whose login has this secret, while it lasts."""
        with self._database.read() as session:
            login = _find_login(session, secret, is_link=False)
            return caller_of(login.account) if login else None

    def token(self, token: str) -> Caller | None:
        """The caller who has this token, unless it is revoked."""
        fits = Account.secret_hash == credentials.hash_secret(token)
        with self._database.read() as session:
            account = session.scalar(select(Account).where(fits, Account.kind == AccountKind.TOKEN))
            return caller_of(account) if account and not account.revoked_at else None


def _find_login(session: Session, secret: str, is_link: bool) -> Login | None:
    fits = Login.secret_sha256 == credentials.hash_secret(secret)
    return session.scalar(select(Login).where(fits, Login.is_link == is_link, Login.expires_at > now()))


def _start(session: Session, account: Account, address: str) -> str:
    secret = credentials.new_secret()
    session.execute(delete(Login).where(Login.expires_at < now()))
    digest = credentials.hash_secret(secret)
    session.add(Login(account_id=account.id, secret_sha256=digest, is_link=False, expires_at=now() + LOGIN_LIFE))
    chain.append(session, None, events.LoggedIn(operator=caller_of(account).actor.name, address=address))
    return secret
