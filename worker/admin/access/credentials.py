"""Passwords and random secrets. Only their hashes are stored."""

import hashlib
import secrets
import threading
import unicodedata
from functools import cache

from argon2 import PasswordHasher
from argon2.exceptions import VerificationError

from worker.errors import InvalidRequestError

MIN_PASSWORD, MAX_PASSWORD = 8, 1024

_HASHER = PasswordHasher()
_ONE_AT_A_TIME = threading.Lock()
"""Each check of a password takes 64 MB."""


def new_secret() -> str:
    """A token, or the secret of a login: 256 random bits. The prefix keeps it from looking like an option."""
    return f"wr_{secrets.token_urlsafe(32)}"


def hash_secret(secret: str) -> str:
    """The hash by which a random secret is stored and found."""
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


def hash_password(password: str) -> str:
    """The Argon2id hash of a new password. Raises InvalidRequestError if it is too short or too long."""
    if not MIN_PASSWORD <= len(password) <= MAX_PASSWORD:
        raise InvalidRequestError(f"a password has {MIN_PASSWORD} to {MAX_PASSWORD} characters")
    return _HASHER.hash(_encoded(password))


def password_fits(password: str, stored_hash: str | None) -> bool:
    """Whether this is the password. With no hash it takes as long, so that the time does not show who has a login."""
    with _ONE_AT_A_TIME:
        try:
            return _HASHER.verify(stored_hash or _hash_of_nobody(), _encoded(password))
        except VerificationError:
            return False


@cache
def _hash_of_nobody() -> str:
    return hash_password(new_secret())


def _encoded(password: str) -> bytes:
    """A terminal and a browser may spell one accented letter in two ways."""
    return unicodedata.normalize("NFKC", password).encode(errors="replace")
