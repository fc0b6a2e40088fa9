"""Admitting an object to its study, and expiring those that no route took."""

from collections.abc import Mapping
from datetime import datetime

from sqlalchemy import bindparam, insert, select
from sqlalchemy.orm import Session

from dicom_node.header import Header
from dicom_node.listener import Arrival
from dicom_node.rejections import PATIENT_SAFETY, RETENTION, TITLES, WITHDRAWN, Note
from worker.ledger import audit, pulls, results, studies
from worker.ledger.tables import Instance, Job, Rejection, Study, now
from worker.router import Order

# Every arrival asks these, and building a statement takes longer than running it.
_KNOWN = select(Instance).where(
    (Instance.sha256 == bindparam("sha256")) | (Instance.sop_instance_uid == bindparam("uid"))
)
_REJECTION = select(Rejection.id).where(
    Rejection.sop_instance_uid == bindparam("uid"), Rejection.study_id == bindparam("study")
)


def admit(
    session: Session,
    arrival: Arrival,
    header: Header | None,
    orders: Mapping[str, Order],
    reason: str | None,
    quiet_at: datetime,
) -> Study:
    """Record an arrival. With no header it could not be parsed; `reason` says why it has no orders."""
    study = studies.find_or_open(session, header, arrival.sha256, quiet_at)
    known = session.scalars(_KNOWN, {"sha256": arrival.sha256, "uid": header and header.sop_instance_uid}).all()
    instance = next((one for one in known if one.sha256 == arrival.sha256), None)
    holder = next((one for one in known if one.current), None)
    if orders and header and _rejected(session, study, header.sop_instance_uid):
        orders, reason = {}, WITHDRAWN
    audit.record(
        session,
        "received",
        study,
        **{name: value for name, value in vars(arrival).items() if name != "path"},
        sop_instance_uid=header and header.sop_instance_uid,
        duplicate=instance is not None and not instance.pruned,
        routes={model: order.route for model, order in orders.items()},
        reason=reason,
    )
    if instance is None:
        instance = Instance(sha256=arrival.sha256, size=arrival.size, orders={}, unrouted_since=now())
    instance.study, instance.sop_instance_uid = study, header.sop_instance_uid if header else None

    # A copy that comes by a way that no route takes does not call off what was ordered for the first.
    standing = holder.orders if holder is not None and holder.study is study else {}
    wanted = standing | {model: vars(order) for model, order in orders.items()}
    if orders and (pulled := pulls.orders_for(session, study.study_uid, orders)):
        wanted = {model: vars(order) for model, order in pulled.items()}
        wanted |= {model: order for model, order in standing.items() if model not in wanted or order["destinations"]}
    changed = holder is not instance or wanted != standing or instance.pruned
    if holder is not None and holder is not instance:
        _displace(session, holder, instance, quiet_at)
    instance.orders, instance.reason = wanted, None if wanted else reason
    instance.current, instance.pruned, instance.received_at = True, False, now()
    instance.unrouted_since = now() if instance.unrouted_since and not wanted else None
    session.add(instance)
    if wanted and (changed or studies.stands_failed(session, study)):
        studies.revise(session, study, quiet_at)
    elif study.quiet_at is not None:
        study.quiet_at = quiet_at
    return study


def reject(session: Session, study: Study, note: Note, quiet_at: datetime) -> None:
    """Withdraw the objects that a note names, under whichever patient its study has them."""
    named = {uid: _holder(session, uid) for uid in sorted(note.instances)}
    audit.record(session, "rejected", study, title=TITLES[note.title], instances=list(named))
    for uid, holder in named.items():
        if holder and holder.study.study_uid != study.study_uid:
            continue
        owner = holder.study if holder else study
        if note.title != RETENTION and not _rejected(session, owner, uid):  # What expired may be sent again.
            session.execute(insert(Rejection).values(study_id=owner.id, sop_instance_uid=uid))
        if holder and holder.orders:
            holder.orders, holder.reason = {}, WITHDRAWN
            results.withdraw(session, owner, uid, note.title, "a rejection note names one of its images")
            studies.revise(session, owner, quiet_at)


def expire(session: Session, before: datetime, limit: int) -> list[str]:
    """Forget objects that no route has taken since `before`. The caller discards their files."""
    expired = session.scalars(select(Instance).where(Instance.unrouted_since < before).limit(limit)).all()
    for instance in expired:
        audit.record(session, "expired", instance.study, inputs=[instance.sha256])
        session.delete(instance)
    return [instance.sha256 for instance in expired]


def pruned_for(session: Session, job: Job) -> int:
    """How many of the study's images the job would have had, but for pruning."""
    orders = select(Instance.orders).where(Instance.study_id == job.study_id, Instance.current, Instance.pruned)
    return sum(job.model in one for one in session.scalars(orders))


def any_pruned(session: Session, job: Job) -> bool:
    pruned = select(Instance.sha256).where(Instance.study_id == job.study_id, Instance.pruned)
    return not set(job.inputs).isdisjoint(session.scalars(pruned))


def _holder(session: Session, sop_instance_uid: str) -> Instance | None:
    return session.scalar(select(Instance).where(Instance.sop_instance_uid == sop_instance_uid, Instance.current))


def _rejected(session: Session, study: Study, sop_instance_uid: str) -> bool:
    return session.connection().scalar(_REJECTION, {"study": study.id, "uid": sop_instance_uid}) is not None


def _displace(session: Session, old: Instance, new: Instance, quiet_at: datetime) -> None:
    """Two objects have one UID. Both are kept and the newer is read."""
    old.current = False
    moved = old.study is not new.study
    audit.record(
        session,
        "conflict",
        old.study,
        sop_instance_uid=old.sop_instance_uid,
        old_sha256=old.sha256,
        new_sha256=new.sha256,
        moved_to_study=new.study.id if moved else None,
    )
    if moved and old.orders:
        cause = "an image now belongs to another patient or study"
        results.withdraw(session, old.study, old.sop_instance_uid, PATIENT_SAFETY, cause)
        studies.revise(session, old.study, quiet_at)
