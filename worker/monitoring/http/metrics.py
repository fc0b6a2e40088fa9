"""The metrics, in the form that Prometheus takes."""

import math
import threading
from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from typing import Any

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric, SummaryMetricFamily
from prometheus_client.registry import Collector

from worker.audit import chain
from worker.db.database import Database
from worker.db.states import OUTCOMES
from worker.intake.reloading.in_force import InForce
from worker.monitoring.activity import DELIVERY_OUTCOMES, Activity
from worker.monitoring.health import Problem, ProblemKind, problems
from worker.monitoring.snapshot import Snapshot, take_snapshot


class Metrics(Collector):
    """The collector of all metrics. Its counters exist from the start, at 0, so that a first failure is an increase."""

    def __init__(self, in_force: InForce, database: Database) -> None:
        self._in_force, self._database = in_force, database
        self._turn = threading.Lock()
        with database.read() as session:
            self._activity = Activity(chain.head(session).record)
        self._activity.records.update(dict.fromkeys(("received", "interrupted", "failed", "withdrawn"), 0))

    def collect(self) -> list[Metric]:
        """The metrics as they are now."""
        settings, routed, past = self._in_force.settings, self._in_force.router.models, self._activity
        with self._turn, self._database.read() as session:
            # Adding 0 makes the counters of a model or a destination that a reload has brought.
            past.results.update(dict.fromkeys(product(routed, OUTCOMES), 0))
            past.deliveries.update(dict.fromkeys(product(settings.wanted_objects, DELIVERY_OUTCOMES), 0))
            past.catch_up(session)
            present = take_snapshot(session, settings, routed)
            return [_problems(problems(present, settings)), *_gauges(present), *_counters(past)]


def _problems(found: Sequence[Problem]) -> Metric:
    """The gauge of problems. Each kind is always there, so that a rule on it can be told from a misspelt one."""
    values = {(kind.value, ""): 0 for kind in ProblemKind} | {(one.kind.value, one.subject): 1 for one in found}
    return _family(GaugeMetricFamily, "problems", "What needs attention.", ["kind", "subject"], values)


def _gauges(present: Snapshot) -> Iterator[Metric]:
    for name, field, about in (
        ("jobs_queued", "queued", "Jobs that wait for a worker."),
        ("jobs_running", "running", "Jobs under a lease."),
        ("oldest_job_age_seconds", "oldest_seconds", "How long the oldest live job has been queued."),
        ("workers", "workers", "Workers with a recent heartbeat."),
    ):
        values = {(model,): getattr(backlog, field) for model, backlog in present.models.items()}
        yield _family(GaugeMetricFamily, name, about, ["model"], values)
    waiting = {
        (name, state): getattr(one, state)
        for name, one in present.destinations.items()
        for state in ("pending", "parked")
    }
    yield _family(GaugeMetricFamily, "undelivered_objects", "Objects in the outbox.", ["destination", "state"], waiting)
    yield GaugeMetricFamily("wetread_disk_free_bytes", "Free space in the data folder.", present.free_bytes)
    yield GaugeMetricFamily("wetread_disk_reserve_bytes", "With less, objects are refused.", present.reserve_bytes)
    room = math.inf if present.days_left is None else present.days_left * 86400
    yield GaugeMetricFamily("wetread_disk_room_seconds", "How long the disk has room at the present rate.", room)


def _counters(past: Activity) -> Iterator[Metric]:
    records = {(kind,): count for kind, count in past.records.items()}
    yield _family(CounterMetricFamily, "audit_records", "Audit records.", ["kind"], records)
    for name, about, labels, counts in (
        ("results", "Results that are done, declined or failed.", ["model", "status"], past.results),
        ("deliveries", "Objects delivered, first refused, or parked.", ["destination", "outcome"], past.deliveries),
        ("findings_assessed", "Results that assessed the finding.", ["model", "finding"], past.assessed),
        ("findings_flagged", "Results that flagged the finding.", ["model", "finding"], past.flagged),
    ):
        yield _family(CounterMetricFamily, name, about, labels, counts)
    stages = SummaryMetricFamily("wetread_stage_seconds", "The time of each stage of a job.", labels=["model", "stage"])
    for key, count in past.timed.items():
        stages.add_metric(key, count, past.seconds[key])
    yield stages


def _family(
    kind: type[GaugeMetricFamily | CounterMetricFamily],
    name: str,
    about: str,
    labels: Sequence[str],
    values: Mapping[Any, float],
) -> Metric:
    family = kind(f"wetread_{name}", about, labels=labels)
    for key, value in values.items():
        family.add_metric(key, value)
    return family
