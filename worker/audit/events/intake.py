"""The events of the daemon's settings, and of what arrives."""

from typing import Literal

from pydantic import BaseModel

from worker.audit.events.base import Event
from worker.audit.events.jobs import NamedFile


class Started(Event):
    """A daemon started. Only the digest of its settings is here, since a route can name a patient."""

    kind: Literal["started"] = "started"
    version: str
    settings_sha256: str


class Reloaded(Event):
    """A listener took in new settings while it ran."""

    kind: Literal["reloaded"] = "reloaded"
    settings_sha256: str
    operator: str


class Lineup(BaseModel):
    """The bundles that serve one model, those on trial beside them, and the findings that they leave out."""

    live: list[NamedFile] = []
    trials: list[NamedFile] = []
    disabled_findings: list[str] = []


class Switched(Event):
    """A reload or a restart changed a model's bundles or its disabled findings. A rollback is one more switch."""

    kind: Literal["switched"] = "switched"
    model: str
    before: Lineup
    after: Lineup
    settings_sha256: str
    operator: str


class Received(Event):
    """An object arrived, and was kept."""

    kind: Literal["received"] = "received"
    sha256: str
    size: int
    association: str
    address: str
    calling_ae: str
    called_ae: str
    sop_instance_uid: str | None
    duplicate: bool
    """The same file was already stored."""
    routes: dict[str, str]
    """For each deployment that is to read it, the route that took it."""
    reason: str | None
    """Why no deployment is to read it."""
    passed_over: dict[str, list[str]] = {}
    """For each reason, the routes that did not take it. Later objects of the study do not repeat the same reasons."""


class Displaced(Event):
    """A new version of an image arrived, and is read in place of the old one."""

    kind: Literal["conflict"] = "conflict"
    sop_instance_uid: str | None
    old_sha256: str
    new_sha256: str
    moved_to_study: int | None
    """Set if the new version belongs to another patient or study."""


class Clashed(Event):
    """A second, different image arrived with a SOP Instance UID that is in use. Both are kept and read."""

    kind: Literal["clash"] = "clash"
    sop_instance_uid: str | None
    old_sha256: str
    new_sha256: str


class Rejected(Event):
    """A rejection note arrived that names objects of the study."""

    kind: Literal["rejected"] = "rejected"
    title: str
    instances: list[str]
