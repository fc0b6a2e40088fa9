"""The settings: a TOML file, overridden by WETREAD_* variables."""

from pathlib import Path
from typing import Any, Literal, NamedTuple, Self

from pydantic import DirectoryPath, SecretStr, field_validator, model_validator
from pydantic_settings import BaseSettings, PydanticBaseSettingsSource, SettingsConfigDict

from worker.routing.bundles import Find, bundle_name
from worker.routing.defaults import DEFAULT_ROUTES
from worker.routing.deployments import ModelSettings
from worker.routing.router import Router
from worker.routing.rules import Days, Route
from worker.settings.console import ConsoleSettings
from worker.settings.destinations import Destination
from worker.settings.retention import RetentionSettings
from worker.settings.sections import (
    ListenerSettings,
    MonitorSettings,
    Positive,
    WorkerSettings,
    with_secrets,
)

PREFIX = "WETREAD_"
DATA_DIR = "wetread-data"
RELOADED = ("routes", "default_routes", "max_age_days", "models", "destinations")
"""The keys that a reload takes in. Any other needs a restart."""


class SettingsFile(NamedTuple):
    """The file that settings were read from."""

    path: Path
    digests: dict[str, str]
    """A digest of each top-level key that it had, without passwords. They show what has been edited since."""


class Settings(BaseSettings):
    """All settings of one installation. docs/settings.md explains each."""

    model_config = SettingsConfigDict(
        env_prefix=PREFIX, env_nested_delimiter="__", env_ignore_empty=True, extra="forbid", frozen=True
    )

    data_dir: Path = Path(DATA_DIR)
    database_url: SecretStr | None = None
    database_url_file: Path | None = None
    broker_url: SecretStr | None = None
    broker_url_file: Path | None = None
    backbones_dir: DirectoryPath | None = None
    signing_key_file: Path | None = None
    """The site's Ed25519 key. Without this, it is in the data folder."""
    log_level: Literal["debug", "info", "warning", "error"] = "info"
    log_format: Literal["json", "text"] = "text"
    unrouted_days: Positive = 7
    listener: ListenerSettings = ListenerSettings()
    worker: WorkerSettings = WorkerSettings()
    monitor: MonitorSettings = MonitorSettings()
    console: ConsoleSettings = ConsoleSettings()
    retention: RetentionSettings = RetentionSettings()
    destinations: tuple[Destination, ...] = ()
    routes: tuple[Route, ...] = DEFAULT_ROUTES
    """As the site wrote them. `routes_in_force` are the ones that apply."""
    default_routes: bool | None = None
    """Whether the default routes apply, behind the site's own. None: only if the site has none."""
    max_age_days: Days | None = None
    models: dict[str, ModelSettings] = {}
    _file: SettingsFile | None = None

    @property
    def file(self) -> SettingsFile | None:
        """The file that these settings were read from, if any."""
        return self._file

    def from_file(self, file: SettingsFile | None) -> Self:
        """A copy that knows its file."""
        copy = self.model_copy()
        copy._file = file
        return copy

    @property
    def routes_in_force(self) -> tuple[Route, ...]:
        """The routes that apply, in their order. A default route whose name the site has used gets another."""
        if "routes" not in self.model_fields_set:
            return () if self.default_routes is False else DEFAULT_ROUTES
        if not self.default_routes:
            return self.routes
        taken = {route.name for route in self.routes}
        defaults = (
            route.model_copy(update={"name": f"{route.name} (default)"}) if route.name in taken else route
            for route in DEFAULT_ROUTES
            if route not in self.routes
        )
        return (*self.routes, *defaults)

    @property
    def called_titles(self) -> list[str]:
        """The AE titles that a sender may call: the listener's own, and then those of the routes."""
        return [self.listener.ae_title, *(title for route in self.routes_in_force for title in route.called_ae)]

    @property
    def named_bundles(self) -> set[str]:
        """The name or folder of every bundle that the routes and the `[models.NAME]` tables use."""
        served = {bundle_name(model, self.models) for model in (*self.models, *(r.model for r in self.routes_in_force))}
        return served | {name for table in self.models.values() for name in table.trials}

    def router(self, find: Find) -> Router:
        """The router of these settings. `find` opens a bundle by its name or folder."""
        return Router(self.routes_in_force, self.wanted_objects, find, self.models, self.max_age_days)

    @property
    def active_destinations(self) -> tuple[Destination, ...]:
        """The destinations or, if none is set, a folder in the data folder."""
        return self.destinations or (Destination(name="folder", folder=self.data_dir / "results"),)

    @property
    def wanted_objects(self) -> dict[str, list[str]]:
        """For each destination, the kinds of object that it takes."""
        return {destination.name: destination.kinds for destination in self.active_destinations}

    @classmethod
    def settings_customise_sources(
        cls,
        settings_cls: type[BaseSettings],
        init_settings: PydanticBaseSettingsSource,
        env_settings: PydanticBaseSettingsSource,
        dotenv_settings: PydanticBaseSettingsSource,
        file_secret_settings: PydanticBaseSettingsSource,
    ) -> tuple[PydanticBaseSettingsSource, ...]:
        """The sources in their order: the variables win over the file."""
        return env_settings, init_settings

    @model_validator(mode="before")
    @classmethod
    def _secrets(cls, values: Any) -> Any:
        return with_secrets(values, "database_url", "broker_url")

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
        destinations = [destination.name for destination in self.active_destinations]
        routes = [route.name for route in self.routes_in_force]
        for kind, names in (("destinations", destinations), ("routes", routes)):
            if twice := [name for name in names if names.count(name) > 1]:
                raise ValueError(f"two {kind} are named {twice[0]!r}")
        for route in self.routes:
            if unknown := [name for name in route.destinations or () if name not in destinations]:
                raise ValueError(f"route {route.name!r} names the destination {unknown[0]!r}, which is not defined")
        return self


def _with_scheme(url: SecretStr | None, *schemes: str) -> SecretStr | None:
    if url and not url.get_secret_value().startswith(schemes):
        raise ValueError(f"must start with {' or '.join(schemes)}")
    return url
