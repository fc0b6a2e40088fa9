"""Reading the settings, and saying in one line what is wrong with them."""

import os
import tomllib
from pathlib import Path
from typing import Any

import pydantic_settings
from pydantic import ValidationError
from pydantic_core import ErrorDetails

from models.bundle.folders import is_folder
from worker.errors import SettingsError
from worker.settings import DATA_DIR, PREFIX, Settings
from worker.settings.sections import WorkerSettings

CONFIG_VARIABLE = f"{PREFIX}CONFIG"
_AE_TITLE_RULE = "an AE title is 1 to 16 ASCII characters, with no backslash and no space at either end"
_PATHS = ("_dir", "_file", "folder", "certificate", "key", "ca")


def load_settings(path: Path | None, device: str | None = None) -> Settings:
    """The settings from a file and the variables. `device`, from the command line, overrides both."""
    for name in os.environ:
        key = name.removeprefix(PREFIX).partition("__")[0].lower()
        if name.startswith(PREFIX) and name != CONFIG_VARIABLE and key not in Settings.model_fields:
            raise SettingsError(f"unknown setting {name} (a key of a section is written {PREFIX}LISTENER__PORT)")
    try:
        settings = Settings(**(_read(path) if path else {}))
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
    table.setdefault("data_dir", DATA_DIR)
    _anchor(table, path.resolve().parent)
    return table


def _anchor(node: object, base: Path) -> None:
    """Make the file's paths count from its folder, so that a command finds the same data wherever it is run."""
    if isinstance(node, list):
        for item in node:
            _anchor(item, base)
    elif isinstance(node, dict):
        for key, value in node.items():
            if isinstance(value, str) and (key.endswith(_PATHS) or (key == "model" and is_folder(value))):
                node[key] = str(base / Path(value).expanduser())
            _anchor(value, base)


def _explain(error: ErrorDetails) -> str:
    """A validation error in one line. It names the key but never the value, which may be a password."""
    key = ".".join(str(part) for part in error["loc"] if part != "[key]")
    if error["type"] == "extra_forbidden":
        return f"unknown setting {key}"
    message = error["msg"].removeprefix("Value error, ")
    if error["type"] == "string_pattern_mismatch":
        message = "must be auto, cpu, cuda or cuda:N" if key.endswith("device") else _AE_TITLE_RULE
    return f"setting {key}: {message}" if key else message
