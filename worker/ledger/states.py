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


MOVES = {
    JobStatus.QUEUED: {JobStatus.RUNNING, JobStatus.SUPERSEDED},
    JobStatus.RUNNING: {
        JobStatus.QUEUED,
        JobStatus.DONE,
        JobStatus.DECLINED,
        JobStatus.FAILED,
        JobStatus.UNCHANGED,
        JobStatus.SUPERSEDED,
    },
}
"""Every other state is final."""


class DeliveryStatus(StrEnum):
    PENDING = "pending"
    DELIVERED = "delivered"
    CANCELLED = "cancelled"
