"""Claiming work from the queue under a lease. Live jobs and the reruns of a replay are claimed in the same way.

A lease is a worker's right to commit a job. The worker renews it while it runs. If the worker dies, the lease runs out
and the job is queued again.

On PostgreSQL, workers claim side by side, with no study's lock: each locks the rows that it takes, and skips the rows
that are locked.
"""

import uuid
from collections.abc import Sequence
from datetime import datetime, timedelta
from functools import cache, lru_cache
from itertools import takewhile
from typing import Any, TypeVar, cast

from sqlalchemy import Exists, Select, bindparam, exists, func, select, text, update
from sqlalchemy.orm import Session, aliased, joinedload

from models.bundle import registry
from worker import actors
from worker.db.states import JobStatus
from worker.db.tables import NOW, Job, Rerun, Work, now
from worker.routing.deployments import LIVE

W = TypeVar("W", bound=Work)

_LOOK_AHEAD = 256
"""How many queued drafts are searched for one that need not wait. The limit keeps a long backlog cheap."""
_FEW_IMAGES = 4
LAPSED = "its worker died or passed the time limit"
ANY_MODEL = "*"
"""In a worker's list of models: all of them, also a site's own that a later reload adds."""


def is_long(work: Work) -> bool:
    """Whether the work is a slide, a recording or a study of many images.

    It is claimed singly, and other jobs run beside it.
    """
    job = work.job if isinstance(work, Rerun) else cast(Job, work)
    return registry.task(str(work.model)).slow or len(job.inputs) > _FEW_IMAGES


def ready(table: type[W], model: str, limit: int, beside: Work | None = None, locking: bool = False) -> Select[W]:
    """The query for work that can be claimed now, the most urgent first.

    A draft waits for its study's live classifier. `beside` is long work that this worker is running. A job that must
    run alone cannot join it. Beside a study of many images, only a short job or a more urgent one can.
    With `locking`, the query locks the rows that it finds, and skips those that another transaction has locked.
    """
    many_images = isinstance(beside, Job) and not registry.task(str(beside.model)).slow
    return _ready(table, model, limit, bool(beside), beside.priority if beside and many_images else None, locking)


@lru_cache(1024)  # Building a statement takes longer than running it.
def _ready(
    table: type[Any], model: str, limit: int, shared: bool, long_before: int | None, locking: bool
) -> Select[Any]:
    due = [table.status == JobStatus.QUEUED, table.model == model, table.due_at <= NOW]
    if shared:
        due.append(~Job.alone)
    if long_before is not None:
        due.append((func.json_array_length(Job.inputs) <= _FEW_IMAGES) | (Job.priority < long_before))
    queued = select(table).where(*due).order_by(table.priority, table.id)
    if table is Job and (classifier := registry.task(model).classifier):
        front = Job.id.in_(queued.with_only_columns(Job.id).limit(_LOOK_AHEAD).correlate(None))
        # The outer query keeps the conditions. PostgreSQL tests only those again on a row that has just been claimed.
        queued = queued.where(front, ~_waits_for(classifier))
    return (_locking(table, queued, skip_locked=True) if locking else queued).limit(limit)


def _locking(table: type[W], query: Select[W], skip_locked: bool = False) -> Select[W]:
    """The query, with a lock on the rows that it finds. A job comes with its study, whose UID its commit will lock."""
    locking = query.with_for_update(of=table, key_share=True, skip_locked=skip_locked)
    return locking.options(joinedload(Job.study, innerjoin=True)) if table is Job else locking


def _waits_for(classifier: str) -> Exists:
    """The condition that a draft's live classifier has an unfinished job for the same revision of the study."""
    other = aliased(Job)
    same_revision = (other.study_id == Job.study_id) & (other.revision == Job.revision)
    return exists().where(same_revision, other.model == classifier, other.trial == LIVE, other.due_at.is_not(None))


def queued_models(session: Session, table: type[Work]) -> list[str]:
    """The models that have queued work.

    It takes one look in the index for each model, however long the queue is.
    """
    next_model = text(f"SELECT min(model) FROM {table.__tablename__} WHERE status = 'queued' AND model > :model")
    models = [""]
    while model := session.connection().scalar(next_model, {"model": models[-1]}):
        models.append(model)
    return models[1:]


def most_urgent(session: Session, table: type[Work], models: Sequence[str], beside: Work | None = None) -> str | None:
    """Of these models, the one whose ready work is the most urgent. No slow model runs `beside` other work."""
    taken = [model for model in queued_models(session, table) if model in models or ANY_MODEL in models]
    if beside:
        taken = [model for model in taken if not registry.task(model).slow]
    firsts = [first for model in taken if (first := session.scalar(ready(table, model, 1, beside)))]
    if not firsts:
        return None
    return min(firsts, key=lambda first: (first.priority, first.id)).model


def until_next_due(
    session: Session,
    status: JobStatus,
    after: datetime,
    live_models: Sequence[str] = (ANY_MODEL,),
    replay_models: Sequence[str] = (ANY_MODEL,),
) -> timedelta | None:
    """The time until the first job or rerun of this status falls due, of those that do so after a moment.

    It reads all such work of these models, so ask only while none of it is ready.
    """
    firsts = [
        session.scalar(_first_due(table, tuple(models)), {"status": status, "after": after})
        for table, models in ((Job, live_models), (Rerun, replay_models))
    ]
    first = min(filter(None, firsts), default=None)
    return first - now() if first else None


@cache
def _first_due(table: type[Work], models: tuple[str, ...]) -> Select[Any]:
    first = select(func.min(table.due_at)).where(table.status == bindparam("status"), table.due_at > bindparam("after"))
    return first if ANY_MODEL in models else first.where(table.model.in_(models))


def overdue(table: type[W]) -> Select[W]:
    """The query for running work whose lease has run out."""
    return select(table).where(table.status == JobStatus.RUNNING, table.due_at <= now())


def claim(
    session: Session,
    table: type[W],
    model: str,
    batch_size: int,
    lease_seconds: float,
    beside: Work | None = None,
    trial_batch_size: int = 1,
) -> list[W]:
    """Take a batch of one model's most urgent work, under one lease.

    Work whose worker died in an earlier attempt is claimed alone, and never `beside` other work. A trial's jobs
    have small batches of their own, so a slow or crashing bundle on trial holds up little live work.
    """
    long_work = still_held(session, beside) if beside else None
    candidates = session.scalars(ready(table, model, batch_size, beside, locking=True)).all()
    if candidates and _is_trial(candidates[0]):
        candidates = [one for one in candidates if _is_trial(one)][:trial_batch_size]
    else:
        candidates = [one for one in candidates if not _is_trial(one)]
    if candidates and long_work:
        long_work.alone = False
    if candidates and (is_long(candidates[0]) or candidates[0].alone):
        batch = [candidates[0]]
    else:
        batch = [one for one in takewhile(lambda one: not is_long(one), candidates) if not one.alone]
    return _lease(batch, lease_seconds, alone=len(batch) == 1 and not beside)


def may_be_joined(work: Work) -> bool:
    """Whether work that has been claimed is a short live job, and need not keep its worker to itself."""
    must_stay_alone = work.alone and work.attempts > 1
    return isinstance(work, Job) and not (must_stay_alone or _is_trial(work) or is_long(work))


def claim_more(
    session: Session, model: str, count: int, lease_seconds: float, running: Work, beside: Work | None = None
) -> list[Job]:
    """Take short live jobs to join `running`, which is one too. None is taken past a job that cannot join it."""
    joined = still_held(session, running) if running.alone else None
    candidates = session.scalars(ready(Job, model, count, beside, locking=True)).all()
    batch = list(takewhile(lambda one: may_be_joined(one) and not one.alone, candidates))
    if batch and joined:
        joined.alone = False
    return _lease(batch, lease_seconds, alone=False)


def _lease(batch: list[W], seconds: float, alone: bool) -> list[W]:
    lease = f"{actors.process_name()} {uuid.uuid4().hex}"
    for work in batch:
        work.move(JobStatus.RUNNING, work.reason, now() + timedelta(seconds=seconds))
        work.lease, work.alone = lease, alone
        work.attempts += 1
    return batch


def _is_trial(work: Work) -> bool:
    return isinstance(work, Job) and bool(work.trial)


def renew(session: Session, batch: Sequence[Work], lease_seconds: float) -> None:
    """Extend the leases of claimed work. It waits for no row: a transaction that has locked one is done in a moment."""
    table, due_at = type(batch[0]), now() + timedelta(seconds=lease_seconds)
    held = select(table.id).where(table.lease.in_({work.lease for work in batch}))
    free = held.with_for_update(key_share=True, skip_locked=True).correlate(None)
    session.connection().execute(update(table).where(table.id.in_(free)).values(due_at=due_at))


def still_held(session: Session, claimed: W) -> W | None:
    """The work's row as it is now, locked, if this claim's lease is still on it.

    A new revision of a study ends the leases of its jobs.
    """
    held: W | None = session.scalar(_held(type(claimed)), {"id": claimed.id, "lease": claimed.lease})
    return held


@cache
def _held(table: type[Any]) -> Select[Any]:
    return _locking(table, select(table).where(table.id == bindparam("id"), table.lease == bindparam("lease")))
