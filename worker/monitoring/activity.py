"""What has happened, counted from the audit chain. So every worker's jobs count, wherever it runs."""

import json
from bisect import bisect_left
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from sqlalchemy import select
from sqlalchemy.orm import Session

from worker.audit import chain
from worker.db.tables import AuditRecord

DELIVERY_OUTCOMES = ("delivered", "undelivered", "parked")

Pair = tuple[str, str]


@dataclass
class Activity:
    after: int
    """The last record that has been counted."""
    records: Counter[str] = field(default_factory=Counter)
    results: Counter[Pair] = field(default_factory=Counter)
    """By model and status."""
    deliveries: Counter[Pair] = field(default_factory=Counter)
    assessed: Counter[Pair] = field(default_factory=Counter)
    """Results, by model and finding."""
    flagged: Counter[Pair] = field(default_factory=Counter)
    seconds: dict[Pair, float] = field(default_factory=lambda: defaultdict(float))
    """By model and stage."""
    timed: Counter[Pair] = field(default_factory=Counter)

    @classmethod
    def since(cls, session: Session, moment: datetime) -> "Activity":
        def at(record: int) -> str:
            return session.scalar(select(AuditRecord.at).where(AuditRecord.id == record + 1)) or ""

        activity = cls(bisect_left(range(chain.head(session).record), moment.isoformat(), key=at))
        activity.catch_up(session)
        return activity

    def catch_up(self, session: Session) -> None:
        for event in chain.events(session, AuditRecord.id > self.after):
            self.after = event.id
            self.records[event.kind] += 1
            if event.kind == "result":
                self._count(json.loads(event.body))
            elif event.kind in DELIVERY_OUTCOMES:
                self.deliveries[json.loads(event.body)["destination"], event.kind] += 1

    def _count(self, result: dict[str, Any]) -> None:
        if result.get("trial"):  # These figures are of the live service.
            return
        model = result["model"]
        self.results[model, result["status"]] += 1
        for stage, seconds in result.get("seconds", {}).items():
            self.seconds[model, stage] += seconds
            self.timed[model, stage] += 1
        if result["status"] == "done" and "classifier" not in result:
            for label, threshold in result["thresholds"].items():
                if threshold is not None:
                    self.assessed[model, label] += 1
                    highest = max(image["scores"].get(label, 0) for image in result["images"])
                    self.flagged[model, label] += highest >= threshold
