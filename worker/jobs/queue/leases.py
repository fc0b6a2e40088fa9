"""Claiming work from the queue under a lease. Live jobs and the reruns of a replay are claimed in the same way.

A lease is a worker's right to commit a job. The worker renews it while it runs. If the worker dies, the lease runs out
and the job is queued again.
"""

import uuid
from collections.abc import Sequence
from datetime import timedelta
from itertools import takewhile
from typing import TypeVar, cast

from sqlalchemy import Exists, Select, exists, func, select, text, update
from sqlalchemy.orm import Session, aliased

from models.bundle import registry
from worker import actors
from worker.db.states import JobStatus
from worker.db.tables import Job, Rerun, Work, now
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


def ready(table: type[W], model: str, limit: int, beside: Work | None = None) -> Select[W]:
    """The query for work that can be claimed now, the most urgent first.

    A draft waits for its study's live classifier. `beside` is long work that this worker is running. A job that must
    run alone cannot join it. Beside a study of many images, only a short job or a more urgent one can.
    """
    due = [table.status == JobStatus.QUEUED, table.model == model, table.due_at <= now()]
    if beside:
        due.append(~Job.alone)
    if isinstance(beside, Job) and not registry.task(str(beside.model)).slow:
        due.append((func.json_array_length(Job.inputs) <= _FEW_IMAGES) | (Job.priority < beside.priority))
    queued = select(table).where(*due).order_by(table.priority, table.id)
    if table is Job and (classifier := registry.task(model).classifier):
        front = Job.id.in_(queued.with_only_columns(Job.id).limit(_LOOK_AHEAD).correlate(None))
        queued = select(table).where(front, ~_waits_for(classifier)).order_by(table.priority, table.id)
    return queued.limit(limit)


def _waits_for(classifier: str) -> Exists:
    """The condition that a draft's live classifier has an unfinished job for the same revision of the study."""
    other = aliased(Job)
    same_revision = (other.study_id == Job.study_id) & (other.revision == Job.revision)
    return exists().where(same_revision, other.model == classifier, other.trial == LIVE, other.due_at.is_not(None))


def queued_models(session: Session, table: type[Work]) -> list[str]:
    """The models that have queued work.

    Idle workers ask this many times a second, so it is plain SQL. It takes one look in the index for each model,
    however long the queue is.
    """
    next_model = text(f"SELECT min(model) FROM {table.__tablename__} WHERE status = 'queued' AND model > :model")
    models = [""]
    while model := session.scalar(next_model, {"model": models[-1]}):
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
    candidates = session.scalars(ready(table, model, batch_size, beside)).all()
    if candidates and _is_trial(candidates[0]):
        candidates = [one for one in candidates if _is_trial(one)][:trial_batch_size]
    else:
        candidates = [one for one in candidates if not _is_trial(one)]
    if candidates and beside and (long_work := still_held(session, beside)):
        long_work.alone = False
    if candidates and (is_long(candidates[0]) or candidates[0].alone):
        batch = [candidates[0]]
    else:
        batch = [one for one in takewhile(lambda one: not is_long(one), candidates) if not one.alone]
    lease = f"{actors.process_name()} {uuid.uuid4().hex}"
    for work in batch:
        work.move(JobStatus.RUNNING, work.reason, now() + timedelta(seconds=lease_seconds))
        work.lease, work.alone = lease, len(batch) == 1 and not beside
        work.attempts += 1
    return batch


def _is_trial(work: Work) -> bool:
    return isinstance(work, Job) and bool(work.trial)


def renew(session: Session, batch: Sequence[Work], lease_seconds: float) -> None:
    """Extend the lease of a batch."""
    table, due_at = type(batch[0]), now() + timedelta(seconds=lease_seconds)
    session.execute(update(table).where(table.lease == batch[0].lease).values(due_at=due_at))


def still_held(session: Session, claimed: W) -> W | None:
    """The work's row as it is now, if this claim's lease is still on it.

    A new revision of a study ends the leases of its jobs.
    """
    table = type(claimed)
    return session.scalar(select(table).where(table.id == claimed.id, table.lease == claimed.lease))
