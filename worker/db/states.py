"""The statuses of jobs and deliveries, and the changes between them that are allowed."""

from enum import StrEnum


class JobStatus(StrEnum):
    """Where a job stands. docs/operations.md explains each status."""

    QUEUED = "queued"
    RUNNING = "running"
    DONE = "done"
    DECLINED = "declined"
    FAILED = "failed"
    UNCHANGED = "unchanged"
    SUPERSEDED = "superseded"
    UNROUTED = "unrouted"
    CANCELLED = "cancelled"


MOVES = {
    JobStatus.QUEUED: {JobStatus.RUNNING, JobStatus.SUPERSEDED, JobStatus.CANCELLED},
    JobStatus.RUNNING: {
        JobStatus.QUEUED,
        JobStatus.DONE,
        JobStatus.DECLINED,
        JobStatus.FAILED,
        JobStatus.UNCHANGED,
        JobStatus.SUPERSEDED,
        JobStatus.CANCELLED,
    },
}
"""From each status, the ones that may follow. Every other status is final."""

UNFINISHED = (JobStatus.QUEUED, JobStatus.RUNNING)

MAX_DEATHS = 3
"""After so many attempts that killed their worker, a job is parked: it decodes nothing, and reports its failure."""

OUTCOMES = (JobStatus.DONE, JobStatus.DECLINED, JobStatus.FAILED)
"""The statuses of a job that has read its study, or has tried to."""


class DeliveryStatus(StrEnum):
    """Where one object stands on its way to one destination."""

    PENDING = "pending"
    PARKED = "parked"
    """Trying again would not help, so it waits for an operator."""
    DELIVERED = "delivered"
    CANCELLED = "cancelled"


UNDELIVERED = (DeliveryStatus.PENDING, DeliveryStatus.PARKED)
