"""Instances: adding an arriving object to its study, applying rejection notes, and expiring what no route took."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from typing import Any

from sqlalchemy import bindparam, insert, select
from sqlalchemy.orm import Session

from dicom_node.dataset.header import Header
from dicom_node.dataset.rejections import RETENTION, TITLES, WITHDRAWN, RejectionNote
from dicom_node.net.storage_scp import Arrival
from worker.audit import chain, events
from worker.db.coordination import locks
from worker.db.tables import Instance, Pull, RejectedInstance, Study, now
from worker.intake.records import erasures, passed_over, pulls, studies
from worker.intake.records.versions import OUTDATED, Versions
from worker.jobs import results
from worker.routing.deployments import Deployment
from worker.routing.router import RouteDecision, Routing
from worker.routing.rules import no_route_reason
from worker.storage.local import DataFolder

# Every arrival asks these, and building a statement takes longer than running it.
_KNOWN = select(Instance).where(
    (Instance.sha256 == bindparam("sha256")) | (Instance.sop_instance_uid == bindparam("uid"))
)
_REJECTION = select(RejectedInstance.id).where(
    RejectedInstance.sop_instance_uid == bindparam("uid"), RejectedInstance.study_id == bindparam("study")
)


def admit_unparsed(session: Session, arrival: Arrival, reason: str, quiet_at: datetime) -> Study:
    """Record the arrival of an object that has no usable header. It gets a study row of its own."""
    study = studies.of_unparsed(session, arrival.sha256, quiet_at)
    instance = session.scalar(select(Instance).where(Instance.sha256 == arrival.sha256))
    if instance:
        locks.require(session, instance.study.study_uid)
    instance = _receive(session, arrival, instance, study, None, Routing({}, {}), reason)
    instance.current, instance.reason = True, reason
    return study


def admit(
    session: Session, folder: DataFolder, arrival: Arrival, header: Header, routing: Routing, quiet_at: datetime
) -> Study:
    """Record an arrival with what the routes made of it, and revise its study if that changes what is read.

    Raises NotLockedError if a study that is not locked has an object with the same UID.
    """
    decisions, reason = routing.decisions, None if routing.decisions else no_route_reason(header)
    known = session.scalars(_KNOWN, {"sha256": arrival.sha256, "uid": header.sop_instance_uid}).all()
    for one in known:
        locks.require(session, one.study.study_uid)
    own = next((one for one in known if one.sha256 == arrival.sha256), None)
    others, pull = [one for one in known if one is not own], pulls.under_way(session, header.study_uid)
    parsed_before = own if own and own.sop_instance_uid else None
    versions = Versions(folder, header, arrival.path, parsed_before, others, pull)
    if versions.own:
        study = versions.own.study
    else:
        study = studies.find_or_open(session, header, [one.study for one in versions.holders], bool(pull), quiet_at)
    if decisions and _rejected(session, study, header.sop_instance_uid):
        decisions, reason = {}, WITHDRAWN
    set_aside = versions.why_set_aside(session, study, any(decision.destinations for decision in decisions.values()))
    # The holder is the version of this image that the study reads so far.
    holder = next((one for one in versions.holders if one.study is study), None)
    if own and own.current:
        holder = own
    if set_aside and (holder is None or holder.pruned):
        decisions, holder = {}, None
    restored = own is not None and own.pruned
    routing = routing._replace(decisions=decisions)
    instance = _receive(session, arrival, own, study, header, routing, set_aside or reason)
    erasures.recognise(session, study, header.sop_instance_uid)
    if holder is not instance and set_aside != OUTDATED and not header.ours:
        studies.note_accession(session, study, header.text("AccessionNumber"))

    # A copy that no route takes does not cancel what the routes decided for the first file.
    earlier = holder.decisions if holder else {}
    wanted = _merged(earlier, decisions, pull, still_open=study.quiet_at is not None)
    if set_aside:
        instance.reason = None if instance.decisions else set_aside
        changed = wanted != earlier
        if holder and changed:
            _set_decisions(holder, wanted, reason)
    else:
        changed = holder is not instance or wanted != earlier or restored
        versions.take_over(session, instance, quiet_at)
        _set_decisions(instance, wanted, reason)
    if wanted and (changed or studies.last_job_failed(session, study)):
        studies.revise(session, study, quiet_at)
    elif study.quiet_at is not None:
        study.quiet_at = quiet_at
    return study


def reject(session: Session, study: Study, note: RejectionNote, quiet_at: datetime) -> None:
    """Apply a rejection note: withdraw the objects that it names, under whichever patient its study has them."""
    chain.append(session, study, events.Rejected(title=TITLES[note.title], instances=sorted(note.instances)))
    for uid in sorted(note.instances):
        holders = _holders(session, uid, study.study_uid)
        for owner in {holder.study for holder in holders} or {study}:
            if note.title != RETENTION and not _rejected(session, owner, uid):  # What expired may be sent again.
                session.connection().execute(insert(RejectedInstance), {"study_id": owner.id, "sop_instance_uid": uid})
        for holder in holders:
            if holder.decisions:
                holder.decisions, holder.reason = {}, WITHDRAWN
                results.withdraw(session, holder.study, uid, note.title, "a rejection note names one of its images")
                studies.revise(session, holder.study, quiet_at)


def expire(session: Session, before: datetime, limit: int) -> list[str]:
    """Forget objects that no route has taken since `before`, and the patient of a study that has no others.

    Returns their SHA-256 digests. The caller deletes the files.
    """
    expired = session.scalars(select(Instance).where(Instance.unrouted_since < before).limit(limit)).all()
    touched = {instance.study for instance in expired}
    for instance in expired:
        chain.append(session, instance.study, events.FilesRemoved(kind="expired", inputs=[instance.sha256]))
        session.delete(instance)
    for study in touched:
        if study.study_uid and not session.scalar(select(Instance.id).where(Instance.study == study).limit(1)):
            studies.forget(session, study)
    return [instance.sha256 for instance in expired]


def _receive(
    session: Session,
    arrival: Arrival,
    instance: Instance | None,
    study: Study,
    header: Header | None,
    routing: Routing,
    reason: str | None,
) -> Instance:
    """Write the audit record of an arrival, and return the file's row. A new row is not yet current."""
    event = events.Received(
        sha256=arrival.sha256,
        size=arrival.size,
        association=arrival.association,
        address=arrival.address,
        calling_ae=arrival.calling_ae,
        called_ae=arrival.called_ae,
        sop_instance_uid=header.sop_instance_uid if header else None,
        duplicate=instance is not None and not instance.pruned,
        routes={deployment.key: decision.route for deployment, decision in routing.decisions.items()},
        reason=reason,
    )
    if header and not header.skip_reason and passed_over.is_new(study, routing.passed_over):
        event = event.model_copy(update={"passed_over": routing.passed_over})
    chain.append(session, study, event)
    if instance is None:
        instance = Instance(sha256=arrival.sha256, size=arrival.size, current=False, decisions={}, unrouted_since=now())
    instance.study, instance.pruned, instance.received_at = study, False, now()
    if instance.unrouted_since:
        instance.unrouted_since = now()
    if header:
        instance.sop_instance_uid, instance.series_uid = header.sop_instance_uid, header.text("SeriesInstanceUID")
    session.add(instance)
    return instance


def _merged(
    earlier: Mapping[str, Any], routed: Mapping[Deployment, RouteDecision], pull: Pull | None, still_open: bool
) -> dict[str, Any]:
    """An image's decisions after another arrival of it. No arrival takes a result from a destination that awaits it."""
    merged = dict(earlier)
    for deployment, decision in routed.items():
        awaited = earlier[deployment.key]["destinations"] if deployment.key in earlier else {}
        if pull and awaited:
            continue
        if pull:
            decision = pulls.decision_for(pull, decision)
        elif still_open:  # Once the study has closed, its jobs remember the destinations.
            decision = replace(decision, destinations=awaited | decision.destinations)
        merged[deployment.key] = decision.stored()
    return merged


def _set_decisions(instance: Instance, decisions: dict[str, Any], reason: str | None) -> None:
    instance.decisions, instance.reason = decisions, None if decisions else reason
    if decisions:
        instance.unrouted_since = None


def _holders(session: Session, sop_instance_uid: str, study_uid: str | None) -> Sequence[Instance]:
    """The current versions of an image, in all patients' parts of a study."""
    named = select(Instance).where(Instance.sop_instance_uid == sop_instance_uid, Instance.current)
    return [instance for instance in session.scalars(named) if instance.study.study_uid == study_uid]


def _rejected(session: Session, study: Study, sop_instance_uid: str) -> bool:
    return session.connection().scalar(_REJECTION, {"study": study.id, "uid": sop_instance_uid}) is not None
