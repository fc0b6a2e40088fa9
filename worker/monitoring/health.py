"""Health: what needs attention. `wetread status`, /readyz and the alerts all take it from `problems`.

A stall raises no error, so the test is the age of whatever waits.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum

from worker.monitoring.snapshot import Snapshot
from worker.settings import Settings

_SCHEDULER_SECONDS = 60
_DELIVERY_SECONDS = 300
_JOB_SECONDS = 900
_OPEN_STUDY_SECONDS = 1800
_SEARCH_SECONDS = 3600
_ROOM_DAYS = 14


class ProblemKind(StrEnum):
    """The kinds of problem, as the metrics name them."""

    STUDIES = "studies"
    JOBS = "jobs"
    OUTBOX = "outbox"
    REJECTION_NOTES = "rejection_notes"
    DISK = "disk"
    NO_WORKER = "no_worker"
    SETBACK = "setback"
    REFUSED = "refused"
    COMMITMENT = "commitment"
    ROUTE = "route"
    ERASURE = "erasure"
    RETURNED = "returned"
    ROOM = "room"
    CATCH_UP = "catch_up"
    CONSOLE = "console"
    SETTINGS = "settings"
    NO_LISTENER = "no_listener"


STALLS = {ProblemKind.STUDIES, ProblemKind.JOBS, ProblemKind.OUTBOX, ProblemKind.REJECTION_NOTES, ProblemKind.DISK}
"""The kinds that mean that work has stopped. The other kinds warn of that, or leave the rest going."""


@dataclass(frozen=True)
class Problem:
    """One thing that needs attention, with the sentence that says so."""

    kind: ProblemKind
    subject: str
    """The model, destination or route, if it is about one."""
    text: str


def problems(snapshot: Snapshot, settings: Settings) -> list[Problem]:
    """Everything that needs attention, judged from a snapshot."""
    return [
        *_of_jobs(snapshot, settings),
        *_of_deliveries(snapshot),
        *_of_catch_up(snapshot, settings),
        *_of_the_rest(snapshot, settings),
    ]


def _of_jobs(snapshot: Snapshot, settings: Settings) -> Iterator[Problem]:
    for model, backlog in snapshot.models.items():
        if not backlog.workers:
            has = "a route" if backlog.routed else "jobs"
            yield Problem(ProblemKind.NO_WORKER, model, f"{model} has {has} but no live worker")
    for model, backlog in snapshot.models.items():
        waited = max(backlog.oldest_seconds, backlog.idle_seconds)
        time_limit = settings.worker.time_limit(model)
        if waited > _JOB_SECONDS:
            yield Problem(ProblemKind.JOBS, model, f"a {model} job has waited for {_minutes(waited)}")
        elif (running := backlog.oldest_running_seconds) > _JOB_SECONDS + time_limit:
            yield Problem(ProblemKind.JOBS, model, f"a {model} job is unfinished after {_minutes(running)}")
        elif backlog.lapsed_seconds > _SCHEDULER_SECONDS:
            yield Problem(
                ProblemKind.JOBS, model, f"a {model} job has lost its worker, and no listener has queued it again"
            )
        if backlog.setback:
            yield Problem(ProblemKind.SETBACK, model, f"a {model} job was put back: {backlog.setback}")


def _of_deliveries(snapshot: Snapshot) -> Iterator[Problem]:
    for name, outbox in snapshot.destinations.items():
        if outbox.error:
            counts = f"{outbox.pending} object(s) waiting and {outbox.parked} parked"
            yield Problem(ProblemKind.REFUSED, name, f"{name}: {counts}: {outbox.error}")
        if outbox.oldest_seconds > _DELIVERY_SECONDS:
            yield Problem(
                ProblemKind.OUTBOX, name, f"an object for {name} has waited for {_minutes(outbox.oldest_seconds)}"
            )
        if outbox.uncommitted:
            text = (
                f"{name} has given no Storage Commitment for {outbox.uncommitted} object(s), "
                f"after up to {_minutes(outbox.uncommitted_seconds)}"
            )
            yield Problem(ProblemKind.COMMITMENT, name, text)
    if (waited := snapshot.oldest_recall_seconds) > _DELIVERY_SECONDS:
        yield Problem(ProblemKind.REJECTION_NOTES, "", f"a rejection note has waited for {_minutes(waited)} to be made")


def _of_catch_up(snapshot: Snapshot, settings: Settings) -> Iterator[Problem]:
    for destination in settings.destinations:
        if (state := snapshot.catch_up.get(name := destination.name)) is None:
            continue
        if state.search_error:
            yield Problem(ProblemKind.CATCH_UP, name, f"catch-up cannot search {name}: {state.search_error}")
        elif state.seconds_since_search > 60 * destination.catch_up_every_minutes + _SEARCH_SECONDS:
            text = f"catch-up has not searched {name} for {_minutes(state.seconds_since_search)}"
            yield Problem(ProblemKind.CATCH_UP, name, text)
        elif state.unfetched:
            text = f"catch-up cannot fetch {state.unfetched} study(ies) from {name}: {state.fetch_error}"
            yield Problem(ProblemKind.CATCH_UP, name, text)


def _of_the_rest(snapshot: Snapshot, settings: Settings) -> Iterator[Problem]:
    studies = snapshot.open_studies
    if studies.overdue_seconds > _SCHEDULER_SECONDS:
        text = f"a study has been quiet for {_minutes(studies.overdue_seconds)}, and no listener has queued it"
        yield Problem(ProblemKind.STUDIES, "", text)
    elif studies.oldest_seconds > _OPEN_STUDY_SECONDS + settings.listener.quiet_seconds:
        text = f"a study has been open for {_minutes(studies.oldest_seconds)}: it is still arriving, or see the log"
        yield Problem(ProblemKind.STUDIES, "", text)
    for route, cause in snapshot.missing_bundles.items():
        yield Problem(ProblemKind.ROUTE, route, f"the route {route!r} has lost its bundle: {cause}")
    for fault in snapshot.console_faults:
        yield Problem(ProblemKind.CONSOLE, "", fault)
    if snapshot.unscrubbed:
        yield Problem(
            ProblemKind.ERASURE, "", "the database's files still hold an erased patient: repeat `wetread erase`"
        )
    if count := len(snapshot.returned_studies):
        text = f"{count} erased study(ies) have been sent again: run `wetread erase` or `wetread keep` for each"
        yield Problem(ProblemKind.RETURNED, "", text)
    if snapshot.free_bytes <= snapshot.reserve_bytes:
        reserve_mb = snapshot.reserve_bytes >> 20
        text = f"the disk is full, so objects are refused: listener.reserve_mb keeps {reserve_mb} MB free"
        yield Problem(ProblemKind.DISK, "", text)
    elif snapshot.days_left is not None and snapshot.days_left < _ROOM_DAYS:
        text = f"the disk has room for {snapshot.days_left:g} days at the present rate: add space, or set [retention]"
        yield Problem(ProblemKind.ROOM, "", text)


def _minutes(seconds: float) -> str:
    return f"{seconds / 60:.0f} minutes"
