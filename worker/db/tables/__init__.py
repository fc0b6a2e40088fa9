"""The tables of the database. A change here needs a revision in migrations/."""

from worker.db.tables.base import NOW, AuditRecord, Base, DatabaseState, UtcTime, now
from worker.db.tables.console import (
    Account,
    Assessment,
    ConsoleFault,
    CookieKey,
    Login,
    ReaderVerdict,
    ReviewDraw,
    VerdictNote,
)
from worker.db.tables.jobs import (
    Flag,
    Heartbeat,
    Job,
    ReloadRequest,
    Replay,
    Rerun,
    Result,
    RunningProcess,
    ServedModel,
    Work,
)
from worker.db.tables.outbox import CommitmentRequest, Delivery, KnownDestination
from worker.db.tables.studies import FormerAccession, Instance, RejectedInstance, Study
from worker.db.tables.upkeep import DiskSample, ErasedUid, FoundStudy, Pull, ReturnedStudy, SearchedArchive

__all__ = [
    "NOW",
    "Account",
    "Assessment",
    "AuditRecord",
    "Base",
    "CommitmentRequest",
    "ConsoleFault",
    "CookieKey",
    "DatabaseState",
    "Delivery",
    "DiskSample",
    "ErasedUid",
    "Flag",
    "FormerAccession",
    "FoundStudy",
    "Heartbeat",
    "Instance",
    "Job",
    "KnownDestination",
    "Login",
    "Pull",
    "ReaderVerdict",
    "RejectedInstance",
    "ReloadRequest",
    "Replay",
    "Rerun",
    "Result",
    "ReturnedStudy",
    "ReviewDraw",
    "RunningProcess",
    "SearchedArchive",
    "ServedModel",
    "Study",
    "UtcTime",
    "VerdictNote",
    "Work",
    "now",
]
