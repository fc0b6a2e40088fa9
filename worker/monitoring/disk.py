"""How fast the data folder's disk fills, and for how many days there is room."""

import shutil
from datetime import timedelta
from itertools import pairwise
from statistics import median

from sqlalchemy import delete, func, select
from sqlalchemy.orm import Session

from worker.db.database import Database
from worker.db.tables import DiskSample, Instance, now
from worker.settings import Settings

_DAY = timedelta(days=1)
_SAMPLES = 8
"""They span a week, so that a quiet weekend counts as much as it should."""


def take_sample(database: Database, settings: Settings) -> None:
    """Record how full the disk is, if that was last done a day ago."""
    with database.read() as session:
        if not _is_due(_samples(session)):
            return
    with database.write() as session:
        if _is_due(earlier := _samples(session)):  # Another listener may have been first.
            kept = [sample.id for sample in earlier[1 - _SAMPLES :]]
            session.execute(delete(DiskSample).where(DiskSample.id.not_in(kept)))
            session.add(_present(settings))


def daily_growth(session: Session, settings: Settings) -> int:
    """By how many bytes a day the disk fills, whatever writes to it. It is negative if the disk is emptying.

    It is the mean of the last week or, if that is more, the median of its days: one large deletion must not hide the
    growth for a week. On the first day there is nothing to compare with, so that day's inputs are counted.
    """
    samples, present = _samples(session), _present(settings)
    if not samples or present.at - samples[0].at < _DAY:
        arrived = select(func.sum(Instance.size)).where(~Instance.pruned, Instance.received_at > present.at - _DAY)
        return int(session.scalar(arrived) or 0)
    week = _growth(samples[0], present)
    days = [_growth(*pair) for pair in pairwise(samples)]
    return round(max(week, median(days or [week])))


def days_left(room_bytes: int, growth: int) -> float | None:
    """For how many days the room lasts at this daily growth. None if the disk is not filling."""
    return round(max(room_bytes, 0) / growth, 1) if growth > 0 else None


def _samples(session: Session) -> list[DiskSample]:
    """The samples, oldest first, without any that a wrong clock has put in the future."""
    return list(session.scalars(select(DiskSample).where(DiskSample.at <= now()).order_by(DiskSample.at)))


def _is_due(samples: list[DiskSample]) -> bool:
    return not samples or now() - samples[-1].at >= _DAY


def _present(settings: Settings) -> DiskSample:
    return DiskSample(at=now(), used_bytes=shutil.disk_usage(settings.data_dir).used)


def _growth(earlier: DiskSample, later: DiskSample) -> float:
    return (later.used_bytes - earlier.used_bytes) / ((later.at - earlier.at) / _DAY)
