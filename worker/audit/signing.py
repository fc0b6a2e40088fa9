"""The site's Ed25519 key (RFC 8032), which signs checkpoints and exports."""

import fcntl
import hashlib
import os
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from worker.errors import SettingsError
from worker.settings import Settings
from worker.storage.local import DataFolder

_WRITTEN = re.compile(r"ed25519:([0-9a-f]{64}):([0-9a-f]{128})", re.IGNORECASE)


@dataclass(frozen=True)
class Signature:
    """A signature with its public key. It is written as `ed25519:KEY:SIGNATURE`, both in hexadecimal."""

    public_key: bytes
    value: bytes

    def __str__(self) -> str:
        return f"ed25519:{self.public_key.hex()}:{self.value.hex()}"

    @classmethod
    def find(cls, text: str) -> Self | None:
        """The signature that is written in a text, if there is one."""
        found = _WRITTEN.search(text)
        return cls(*map(bytes.fromhex, found.groups())) if found else None

    @property
    def fingerprint(self) -> str:
        """The SHA-256 of the public key. Anyone can sign, so only a known fingerprint shows that it was the site."""
        return hashlib.sha256(self.public_key).hexdigest()

    def fits(self, message: bytes) -> bool:
        """Whether the key signed exactly this message."""
        try:
            Ed25519PublicKey.from_public_bytes(self.public_key).verify(self.value, message)
        except InvalidSignature:
            return False
        return True


def can_sign(settings: Settings) -> bool:
    """Whether this machine has the key, or the place to make it. Some commands run without the data folder."""
    return settings.signing_key_file is not None or DataFolder.of(settings).database_id.exists()


def sign(settings: Settings, message: bytes) -> Signature:
    """Sign a message with the site's key, which is made on first use."""
    path = settings.signing_key_file or DataFolder.of(settings).existing().root / "signing-key.pem"
    if not (path.exists() and path.stat().st_size):
        _make_key(path)
    key = _read_key(path)
    return Signature(key.public_key().public_bytes_raw(), key.sign(message))


def _make_key(path: Path) -> None:
    """Write a new key that only its owner can read. If two commands do this at once, both get the first one's."""
    pem = Ed25519PrivateKey.generate().private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    if not path.parent.is_dir():
        raise SettingsError(f"there is no folder {path.parent} for signing_key_file")
    path.touch(0o600)
    with path.open("ab", buffering=0) as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        if not os.fstat(file.fileno()).st_size:
            file.write(pem)
            os.fsync(file.fileno())


def _read_key(path: Path) -> Ed25519PrivateKey:
    with suppress(ValueError, TypeError, UnsupportedAlgorithm):
        if isinstance(key := serialization.load_pem_private_key(path.read_bytes(), None), Ed25519PrivateKey):
            return key
    raise SettingsError(f"{path} must be an Ed25519 private key in PEM, not encrypted")
