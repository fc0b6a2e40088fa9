"""Reading the settings, and saying in one line what is wrong with them."""

import hashlib
import json
import os
import tomllib
from pathlib import Path
from typing import Any

import pydantic_settings
from pydantic import SecretStr, ValidationError
from pydantic_core import ErrorDetails

from models.bundle.folders import is_folder
from worker.errors import SettingsError
from worker.settings import DATA_DIR, PREFIX, RELOADED, Settings, SettingsFile
from worker.settings.sections import WorkerSettings

CONFIG_VARIABLE = f"{PREFIX}CONFIG"
_AE_TITLE_RULE = "an AE title is 1 to 16 ASCII characters, with no backslash and no space at either end"
_PATHS = ("_dir", "_file", "folder", "certificate", "key", "ca")
_BUNDLES = ("model", "bundle", "trials")
_SECRETS = ("password", "token", "secret", "_url")
"""The endings of the keys that may hold a password."""


def load_settings(path: Path | None, device: str | None = None) -> Settings:
    """The settings from a file and the variables. `device`, from the command line, overrides both."""
    if path is None:
        return _validated({}, device)
    table = _read(path)
    file = SettingsFile(path.absolute(), {key: _digest(key, value) for key, value in table.items()})
    anchored = _anchored("", {"data_dir": DATA_DIR} | table, path.resolve().parent)
    return _validated(anchored, device).from_file(file)


def reloaded(running: Settings) -> Settings:
    """The running settings, with the keys that a reload takes in as their file has them now."""
    fresh = load_settings(running.file.path if running.file else None)
    merged = fresh.model_copy(update={key: value for key, value in running if key not in RELOADED})
    if not (running.file and fresh.file):
        return merged
    digests = {key: digest for key, digest in running.file.digests.items() if key not in RELOADED}
    digests |= {key: digest for key, digest in fresh.file.digests.items() if key in RELOADED}
    return merged.from_file(SettingsFile(running.file.path, digests))


def hand_over(settings: Settings) -> bytes:
    """The settings as a child process gets them through a pipe, with their passwords.

    A child that read the file could find edits there that were refused, or that nobody has reloaded yet.
    """
    values = _without_read_secrets(settings.model_dump(exclude_unset=True))
    return json.dumps([values, settings.file], default=_revealed).encode()


def take_over(content: bytes, device: str | None = None) -> Settings:
    """The settings that a parent process has handed over."""
    values, file = json.loads(content)
    return _validated(values, device).from_file(SettingsFile(Path(file[0]), file[1]) if file else None)


def _validated(table: dict[str, Any], device: str | None) -> Settings:
    for name in os.environ:
        key = name.removeprefix(PREFIX).partition("__")[0].lower()
        if name.startswith(PREFIX) and name != CONFIG_VARIABLE and key not in Settings.model_fields:
            raise SettingsError(f"unknown setting {name} (a key of a section is written {PREFIX}LISTENER__PORT)")
    try:
        settings = Settings(**table)
        worker = WorkerSettings(**settings.worker.model_dump() | ({"device": device} if device else {}))
    except ValidationError as error:
        raise SettingsError(_explain(error.errors()[0])) from None
    except pydantic_settings.SettingsError as error:
        raise SettingsError(f"{error}: a list in a variable is written as JSON") from None
    return settings.model_copy(update={"worker": worker})


def _read(path: Path) -> dict[str, Any]:
    try:
        table = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise SettingsError(f"cannot read {path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise SettingsError(f"{path} is not UTF-8 text: save it as UTF-8") from error
    except tomllib.TOMLDecodeError as error:
        raise SettingsError(f"{path} is not valid TOML: {error}") from error
    if unknown := [key for key in table if key not in Settings.model_fields]:
        raise SettingsError(f"unknown setting {unknown[0]}")
    return table


def _anchored(key: str, value: Any, base: Path) -> Any:
    """A value with its paths counted from the file's folder, so that a command finds the same data wherever it runs."""
    if isinstance(value, list):
        return [_anchored(key, item, base) for item in value]
    if isinstance(value, dict):
        return {name: _anchored(name, item, base) for name, item in value.items()}
    if isinstance(value, str) and (key.endswith(_PATHS) or (key in _BUNDLES and is_folder(value))):
        return str(base / Path(value).expanduser())
    return value


def _digest(key: str, value: Any) -> str:
    return hashlib.sha256(json.dumps(_masked(key, value), sort_keys=True, default=str).encode()).hexdigest()[:16]


def _masked(key: str, value: Any) -> Any:
    """A value without its passwords. From a digest of one, it could be guessed."""
    if isinstance(value, list):
        return [_masked(key, item) for item in value]
    if isinstance(value, dict):
        return {name: _masked(name, item) for name, item in value.items()}
    return None if key.endswith(_SECRETS) else value


def _without_read_secrets(value: Any) -> Any:
    """Dumped settings without the secrets that came from files. Validation reads those again."""
    if isinstance(value, list | tuple):
        return [_without_read_secrets(item) for item in value]
    if isinstance(value, dict):
        return {key: _without_read_secrets(item) for key, item in value.items() if not value.get(f"{key}_file")}
    return value


def _revealed(value: object) -> str:
    return value.get_secret_value() if isinstance(value, SecretStr) else str(value)


def _explain(error: ErrorDetails) -> str:
    """A validation error in one line. It names the key but never the value, which may be a password."""
    key = ".".join(str(part) for part in error["loc"] if part != "[key]")
    if error["type"] == "extra_forbidden":
        return f"unknown setting {key}"
    message = error["msg"].removeprefix("Value error, ")
    if error["type"] == "string_pattern_mismatch":
        message = "must be auto, cpu, cuda or cuda:N" if key.endswith("device") else _AE_TITLE_RULE
    return f"setting {key}: {message}" if key else message
