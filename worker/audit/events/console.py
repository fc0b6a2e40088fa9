"""The events of the console: who has access, what they saw, and what readers said."""

from typing import Literal

from worker.audit.events.base import Event, JobEvent


class AccessChanged(Event):
    """A user or a token was added or revoked, or a user got a new password, a new role or a login link."""

    kind: Literal["access"] = "access"
    change: Literal["added", "revoked", "password", "role", "link"]
    account: str
    role: str
    operator: str


class LoggedIn(Event):
    """A user logged in to the console."""

    kind: Literal["login"] = "login"
    operator: str
    address: str


class StudyViewed(Event):
    """Somebody saw a study or its images, or found it by its patient ID, accession number or UID."""

    kind: Literal["viewed"] = "viewed"
    operator: str
    what: Literal["study", "images", "search"]


class StudiesListed(Event):
    """Somebody saw a list of studies, with their patient IDs. What they searched for is not recorded."""

    kind: Literal["listed"] = "listed"
    operator: str
    study_uids: list[str | None]


class VerdictGiven(JobEvent):
    """A reader said which findings the images of a result show. Their free text is not here."""

    kind: Literal["verdict"] = "verdict"
    verdict: int
    result: int
    model: str
    reader: str
    operator: str
    """Who entered it. For an imported verdict, that is not the reader."""
    drawn: bool
    present: dict[str, bool]
