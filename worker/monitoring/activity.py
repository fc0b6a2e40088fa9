"""Activity: what has happened, counted from the audit chain. So every worker's jobs count, wherever it runs."""

from bisect import bisect_left
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from datetime import datetime

from sqlalchemy import select
from sqlalchemy.orm import Session

from models.bundle.manifest import reaches
from worker.audit import chain, events
from worker.db.tables import AuditRecord

DELIVERY_OUTCOMES = ("delivered", "undelivered", "parked")

Pair = tuple[str, str]


@dataclass
class Activity:
    """Counts of the live service's results, flags and deliveries. Trials are left out."""

    after: int
    """The number of the last record that has been counted."""
    records: Counter[str] = field(default_factory=Counter)
    results: Counter[Pair] = field(default_factory=Counter)
    """By model and status."""
    deliveries: Counter[Pair] = field(default_factory=Counter)
    assessed: Counter[Pair] = field(default_factory=Counter)
    """How many results assessed a finding, by model and finding."""
    flagged: Counter[Pair] = field(default_factory=Counter)
    seconds: dict[Pair, float] = field(default_factory=lambda: defaultdict(float))
    """By model and stage."""
    timed: Counter[Pair] = field(default_factory=Counter)

    @classmethod
    def since(cls, session: Session, moment: datetime) -> "Activity":
        """The activity from a moment until now."""

        def time_of_next(number: int) -> str:
            return session.scalar(select(AuditRecord.at).where(AuditRecord.id == number + 1)) or ""

        # The times have no index, but they rise with the numbers.
        last_before = bisect_left(range(chain.head(session).record), moment.isoformat(), key=time_of_next)
        activity = cls(last_before)
        activity.catch_up(session)
        return activity

    def catch_up(self, session: Session) -> None:
        """Count the records that have been added since the last call."""
        for record in chain.records(session, AuditRecord.id > self.after):
            self.after = record.id
            self.records[record.kind] += 1
            if record.kind not in ("result", *DELIVERY_OUTCOMES) or not chain.is_intact(record):
                continue
            event = chain.event_of(record)
            if isinstance(event, events.DeliveryEvent):
                self.deliveries[event.destination, event.kind] += 1
            elif isinstance(event, events.ResultCommitted) and not event.trial:
                self._count(event)

    def mean_seconds(self) -> dict[Pair, float]:
        """The mean time of each stage, by model and stage."""
        return {key: round(self.seconds[key] / count, 4) for key, count in self.timed.items()}

    def _count(self, result: events.ResultCommitted) -> None:
        self.results[result.model, result.status] += 1
        for stage, seconds in result.seconds.items():
            self.seconds[result.model, stage] += seconds
            self.timed[result.model, stage] += 1
        if result.status != "done" or result.classifier:
            return
        for label, threshold in result.thresholds.items():
            if threshold is not None:
                highest = max(image["scores"].get(label, 0) for image in result.images)
                self.assessed[result.model, label] += 1
                self.flagged[result.model, label] += int(reaches(highest, threshold))
