"""The settings in force in one process. Every part that must follow a reload asks here, at each step."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Self

from worker.audit import hashing
from worker.delivery.destinations import require_known_findings
from worker.routing.router import Router
from worker.settings import Settings
from worker.storage import atomic
from worker.storage.local import DataFolder


@dataclass(frozen=True)
class Configuration:
    """Settings with the router that follows from them."""

    settings: Settings
    router: Router
    public: dict[str, object]
    """The settings as the data folder keeps them: with the routes in force, and with passwords masked."""
    sha256: str

    @classmethod
    def of(cls, settings: Settings) -> Self:
        """Find the settings' bundles. Raises SettingsError if one is missing or does not fit."""
        public = settings.model_copy(update={"routes": settings.routes_in_force}).model_dump(mode="json")
        folder = DataFolder.of(settings)
        router = settings.router(folder.routed_bundle)
        require_known_findings(settings.destinations, router, folder)
        return cls(settings, router, public, hashing.digest(public))

    def keep(self) -> None:
        """Copy the settings and their bundles into the data folder, where workers and auditors find them."""
        folder = DataFolder.of(self.settings)
        for bundle in self.router.bundles.values():
            folder.keep_bundle(bundle)
        for name in self.settings.named_bundles:
            folder.keep_routed_bundle(name)
        atomic.write(folder.settings(self.sha256), hashing.canonical(self.public).encode())


class InForce:
    """The configuration that this process runs. A reload replaces it in one step."""

    def __init__(self, settings: Settings) -> None:
        self.configuration = Configuration.of(settings)
        self._callbacks: list[Callable[[], None]] = []

    @property
    def settings(self) -> Settings:
        """The settings now. Do not keep them from one step to the next."""
        return self.configuration.settings

    @property
    def router(self) -> Router:
        """The router now."""
        return self.configuration.router

    @contextmanager
    def on_reload(self, callback: Callable[[], None]) -> Iterator[None]:
        """Call `callback` after each reload, for the length of a `with` block. It must be quick."""
        self._callbacks.append(callback)
        try:
            yield
        finally:
            self._callbacks.remove(callback)

    def change(self, configuration: Configuration) -> None:
        """Put a new configuration in force."""
        self.configuration = configuration
        for callback in list(self._callbacks):
            callback()
