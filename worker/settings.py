"""The settings: a TOML file, overridden by WETREAD_* variables."""

import os
import tomllib
from contextlib import suppress
from ipaddress import ip_address
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import pydantic_settings
from pydantic import BaseModel, ConfigDict, Field, SecretStr, ValidationError, field_validator, model_validator
from pydantic_core import ErrorDetails
from pydantic_settings import BaseSettings, PydanticBaseSettingsSource, SettingsConfigDict

from models import registry
from models.bundles import is_folder
from worker.default_routes import DEFAULT_ROUTES
from worker.errors import SettingsError
from worker.routes import AeTitle, AeTitles, Name, Route

PREFIX = "WETREAD_"
CONFIG_VARIABLE = f"{PREFIX}CONFIG"
_DATA_DIR = "wetread-data"
_AE_TITLE_RULE = "an AE title is 1 to 16 ASCII characters, with no backslash and no space at either end"

Port = Annotated[int, Field(ge=1, le=65535)]
Positive = Annotated[float, Field(gt=0, le=10**6)]


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class ListenerSettings(Section):
    host: str = "127.0.0.1"
    port: Port = 11112
    ae_title: AeTitle = "WETREAD"
    quiet_seconds: Annotated[float, Field(ge=0, le=10**6)] = 5
    allowed_callers: AeTitles = ()
    max_associations: Annotated[int, Field(ge=1)] = 64
    idle_seconds: Positive = 60
    max_object_mb: Annotated[int, Field(ge=1)] = 8192
    reserve_mb: Annotated[int, Field(ge=0)] = 512

    @model_validator(mode="after")
    def _callers_named(self) -> Self:
        loopback = self.host == "localhost"
        with suppress(ValueError):
            loopback = ip_address(self.host).is_loopback
        if not loopback and not self.allowed_callers:
            raise ValueError("allowed_callers is required when host is not a loopback address")
        return self


class WorkerSettings(Section):
    device: Annotated[str, Field(pattern=r"^(auto|cpu|cuda(:\d+)?)$")] = "auto"
    precision: Literal["float32", "bfloat16", "float16"] = "float32"
    batch_size: Annotated[int, Field(ge=1)] = 4
    lease_seconds: Positive = 30
    time_limit_seconds: Positive = 300
    long_time_limit_seconds: Positive = 3600

    def time_limit(self, model: str) -> float:
        return self.long_time_limit_seconds if registry.task(model).slow else self.time_limit_seconds


class Destination(Section):
    name: Name
    ae_title: AeTitle | None = None
    host: str | None = None
    port: Port | None = None
    folder: Path | None = None

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        node = [self.ae_title, self.host, self.port]
        if any(node) if self.folder else not all(node):
            raise ValueError("give either ae_title, host and port, or folder")
        return self


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix=PREFIX, env_nested_delimiter="__", env_ignore_empty=True, extra="forbid", frozen=True
    )

    data_dir: Path = Path(_DATA_DIR)
    database_url: SecretStr | None = None
    broker_url: SecretStr | None = None
    log_level: Literal["debug", "info", "warning", "error"] = "info"
    unrouted_days: Positive = 7
    listener: ListenerSettings = ListenerSettings()
    worker: WorkerSettings = WorkerSettings()
    destinations: tuple[Destination, ...] = ()
    routes: tuple[Route, ...] = DEFAULT_ROUTES

    @property
    def outlets(self) -> tuple[Destination, ...]:
        """The destinations or, with none set, a folder in the data folder."""
        return self.destinations or (Destination(name="folder", folder=self.data_dir / "results"),)

    @classmethod
    def settings_customise_sources(
        cls,
        settings_cls: type[BaseSettings],
        init_settings: PydanticBaseSettingsSource,
        env_settings: PydanticBaseSettingsSource,
        dotenv_settings: PydanticBaseSettingsSource,
        file_secret_settings: PydanticBaseSettingsSource,
    ) -> tuple[PydanticBaseSettingsSource, ...]:
        return env_settings, init_settings

    @field_validator("database_url")
    @classmethod
    def _database(cls, url: SecretStr | None) -> SecretStr | None:
        return _with_scheme(url, "postgresql+psycopg://", "postgresql://", "sqlite:///")

    @field_validator("broker_url")
    @classmethod
    def _broker(cls, url: SecretStr | None) -> SecretStr | None:
        return _with_scheme(url, "redis://", "rediss://")

    @model_validator(mode="after")
    def _names_agree(self) -> Self:
        outlets = [outlet.name for outlet in self.outlets]
        for kind, names in (("destinations", outlets), ("routes", [route.name for route in self.routes])):
            if twice := [name for name in names if names.count(name) > 1]:
                raise ValueError(f"two {kind} are named {twice[0]!r}")
        for route in self.routes:
            if unknown := [name for name in route.destinations or () if name not in outlets]:
                raise ValueError(f"route {route.name!r} names the destination {unknown[0]!r}, which is not defined")
        return self


def load_settings(path: Path | None, device: str | None = None) -> Settings:
    """`device`, from the command line, overrides both the file and the variables."""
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
    table.setdefault("data_dir", _DATA_DIR)
    _anchor(table, path.resolve().parent)
    return table


def _anchor(node: object, base: Path) -> None:
    """Paths in the file count from its folder, so that a command finds the same data wherever it is run."""
    if isinstance(node, list):
        for item in node:
            _anchor(item, base)
    elif isinstance(node, dict):
        for key, value in node.items():
            if isinstance(value, str) and (key in ("data_dir", "folder") or (key == "model" and is_folder(value))):
                node[key] = str(base / Path(value).expanduser())
            _anchor(value, base)


def _with_scheme(url: SecretStr | None, *schemes: str) -> SecretStr | None:
    if url and not url.get_secret_value().startswith(schemes):
        raise ValueError(f"must start with {' or '.join(schemes)}")
    return url


def _explain(error: ErrorDetails) -> str:
    """Names the key but never its value, which may be a password."""
    key = ".".join(str(part) for part in error["loc"] if part != "[key]")
    if error["type"] == "extra_forbidden":
        return f"unknown setting {key}"
    message = error["msg"].removeprefix("Value error, ")
    if error["type"] == "string_pattern_mismatch":
        message = "must be auto, cpu, cuda or cuda:N" if key.endswith("device") else _AE_TITLE_RULE
    return f"setting {key}: {message}" if key else message
