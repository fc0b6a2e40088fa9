"""A job's states and the moves between them."""

from enum import StrEnum


class JobStatus(StrEnum):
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
"""Every other state is final."""

MAX_DEATHS = 3
"""After so many, the next attempt decodes nothing and only reports the failure."""

OUTCOMES = (JobStatus.DONE, JobStatus.DECLINED, JobStatus.FAILED)
"""The states in which a job has had its say on a study."""


class DeliveryStatus(StrEnum):
    PENDING = "pending"
    PARKED = "parked"
    """Trying again would not help, so it waits for an operator."""
    DELIVERED = "delivered"
    CANCELLED = "cancelled"


UNDELIVERED = (DeliveryStatus.PENDING, DeliveryStatus.PARKED)
