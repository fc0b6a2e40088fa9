"""Trying the routes on files, for `wetread routes test`. No pixels are read."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from worker.admin.files.scan import headers_in, require
from worker.settings import Settings
from worker.storage.local import DataFolder


@dataclass(frozen=True)
class RouteAnswer:
    """Whether one route takes one file and, if not, why."""

    route: str
    model: str
    takes: bool
    reason: str | None


@dataclass(frozen=True)
class RoutedFile:
    """One file with the answer of each route, or with the error that kept it from being read."""

    file: str
    error: str | None
    routes: list[RouteAnswer]


def check_routes(
    settings: Settings, paths: Sequence[Path], calling_ae: str | None, called_ae: str | None
) -> Iterator[RoutedFile]:
    """What the routes make of each file, as if it had come from and to these AE titles."""
    router = settings.router(DataFolder.of(settings).routed_bundle)
    for path, header in headers_in(require(paths)):
        if isinstance(header, str):
            yield RoutedFile(str(path), header, [])
            continue
        explained = router.explain(header, calling_ae, called_ae or settings.listener.ae_title)
        yield RoutedFile(str(path), None, [RouteAnswer(one.name, one.model, not why, why) for one, why in explained])
