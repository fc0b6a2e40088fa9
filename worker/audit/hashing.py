"""Hashes of JSON values that come out the same on every machine."""

import hashlib
import json


def canonical(value: object) -> str:
    """The one JSON text of a value: keys in order, and no spaces."""
    return json.dumps(value, sort_keys=True, separators=(",", ":"), allow_nan=False)


def digest(value: object) -> str:
    """The SHA-256 of a value's canonical JSON."""
    return hashlib.sha256(canonical(value).encode()).hexdigest()
