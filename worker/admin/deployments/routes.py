"""The routes in force, as TOML that can be pasted into the settings."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, suppress

import tomli_w
from pydantic import BaseModel
from sqlalchemy.exc import OperationalError

from worker.errors import SettingsError, UnavailableError
from worker.intake.reloading import processes
from worker.routing.deployments import ModelSettings
from worker.routing.rules import Route
from worker.settings import Settings
from worker.storage.local import DataFolder
from worker.storage.opening import open_database

_WIDTH = 120
_LIST = re.compile(r"(?m)^(.* = )\[\n((?:    .*\n)+)\]$")


class RouteSettings(BaseModel):
    """The part of the settings that decides which bundle reads an image."""

    routes: Sequence[Route]
    max_age_days: int | None
    models: Mapping[str, ModelSettings]

    @classmethod
    def of(cls, settings: Settings) -> "RouteSettings":
        """That part of these settings."""
        return cls(routes=settings.routes_in_force, max_age_days=settings.max_age_days, models=settings.models)

    def as_toml(self) -> str:
        """The routes in their order, with the default ones written out. Comments name each model's bundles."""
        top = {} if self.max_age_days is None else {"max_age_days": self.max_age_days}
        parts = ["".join(self._comments()), tomli_w.dumps(top if self.routes else top | {"routes": []})]
        for route in self.routes:
            table = tomli_w.dumps({"routes": route.model_dump(mode="json", exclude_defaults=True)})
            parts.append(table.replace("[routes]", "[[routes]]", 1))
        return _LIST.sub(_filled, "\n".join(filter(None, parts)))

    def _comments(self) -> Iterator[str]:
        for model, table in self.models.items():
            for key, value in table.model_dump(mode="json", exclude_defaults=True).items():
                yield f"# models.{model}.{key} = {json.dumps(value, ensure_ascii=False)}\n"


def running_routes(settings: Settings) -> RouteSettings | None:
    """What a running listener has in force. None if none runs, or if the database cannot be reached."""
    with (
        suppress(SettingsError, UnavailableError, OperationalError, FileNotFoundError),
        closing(open_database(settings)) as database,
        database.read() as session,
    ):
        for listener in processes.running(session, processes.Role.LISTENER):
            kept = DataFolder.of(settings).settings(listener.settings_sha256)
            return RouteSettings.model_validate_json(kept.read_bytes())
    return None


def _filled(found: re.Match[str]) -> str:
    """A list with as many items on a line as fit. With one on each, the default routes would take 2,000 lines."""
    start, items = found[1], [line.strip() for line in found[2].splitlines()]
    if len(whole := f"{start}[{' '.join(items).removesuffix(',')}]") <= _WIDTH:
        return whole
    lines = ["   "]
    for item in items:
        if len(lines[-1]) + len(item) >= _WIDTH:
            lines.append("   ")
        lines[-1] += f" {item}"
    return "\n".join([f"{start}[", *lines, "]"])
