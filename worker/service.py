"""The base of the services. A service holds use cases, so that commands and pages stay a few lines long."""

from dataclasses import dataclass
from typing import Self

from worker.actors import Actor
from worker.db.database import Database
from worker.settings import Settings
from worker.storage.opening import open_database


@dataclass(frozen=True)
class Service:
    """Use cases on one installation, for one actor.

    A service prints nothing. It returns typed values, gives long lists as pages, and raises `worker.errors`.
    """

    settings: Settings
    database: Database
    actor: Actor

    @classmethod
    def open(cls, settings: Settings, actor: Actor) -> Self:
        """The service on the database that the daemon has made."""
        return cls(settings, open_database(settings), actor)
