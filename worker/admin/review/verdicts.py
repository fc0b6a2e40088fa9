"""The service that records readers' verdicts, and gives them back as labels."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from sqlalchemy import ColumnElement, select
from sqlalchemy.orm import Session

from worker.admin.review.weights import JudgedResult, judged_results, weigh
from worker.audit import chain, events
from worker.db.tables import Assessment, Instance, Job, ReaderVerdict, Result, Study, VerdictNote
from worker.errors import ConflictError, InvalidRequestError, NotFoundError
from worker.service import Service

MAX_NOTE = 2000


@dataclass(frozen=True)
class Feedback:
    """What a reader says of one result."""

    result: int
    present: Mapping[str, bool]
    """For each finding that they judged, whether it is there."""
    note: str = ""
    reader: str | None = None
    """Who said so, if that is not the actor. The audit chain records both."""


@dataclass(frozen=True)
class JudgedTarget:
    """The result that a verdict on a study is about, with its findings."""

    result: int
    flags: Mapping[str, bool | None]
    """For each finding of the model, whether it is flagged. None if it is not assessed."""


@dataclass(frozen=True)
class LabelledStudy:
    """One study with what readers said of it, as training and evaluation take it."""

    study: int
    patient: str
    """A digest that is the same for all studies of one patient."""
    result: int
    inputs: list[str]
    """The SHA-256 of each image of the result that is still stored, and has not been rejected or replaced."""
    present: dict[str, bool]
    """The last word on each finding that was judged."""
    weights: dict[str, float | None]
    """For each of those, how many studies this one stands for. None if the sampling does not allow a weight."""


class VerdictService(Service):
    """Verdicts. They are never changed or removed: for each finding of a result, the last one counts."""

    def target(self, model: str, study_uid: str | None = None, accession: str | None = None) -> JudgedTarget:
        """The model's current result for the one study that has this UID, or else this accession number."""
        if not (study_uid or accession):
            raise InvalidRequestError("a verdict needs a study")
        named = Study.study_uid == study_uid if study_uid else Study.has_accession(accession or "")
        with self.database.read() as session:
            found = _current_assessment(session, model, named)
            return JudgedTarget(found.result_id, found.flags)

    def give(self, feedback: Iterable[Feedback]) -> list[int]:
        """Record verdicts on studies that somebody chose, all or none of them. Returns their numbers."""
        with self.database.write() as session:
            return [record(session, one, self.actor.name, drawn=False).id for one in feedback]

    def labelled(self, model: str) -> list[LabelledStudy]:
        """The studies that have verdicts for a model, under any of its bundles. Erased patients are left out."""
        with self.database.read() as session:
            bundles = session.scalars(
                select(Assessment.bundle).join(ReaderVerdict).where(Assessment.model == model).distinct()
            ).all()
            found = []
            for bundle in bundles:
                judged = judged_results(session, bundle)
                weights = weigh(session, bundle, judged)
                found += [(one, {label: weights.of(one, label) for label in one.present}) for one in judged]
            by_study: dict[int, LabelledStudy] = {}
            for one, its_weights in sorted(found, key=lambda pair: pair[0].result):
                if labelled := _labelled(session, one, its_weights, by_study.get(one.study)):
                    by_study[one.study] = labelled
        return list(by_study.values())


def record(session: Session, feedback: Feedback, operator: str, drawn: bool) -> ReaderVerdict:
    """Add one verdict, with its audit record."""
    assessment = session.scalar(select(Assessment).where(Assessment.result_id == feedback.result))
    if assessment is None:
        raise NotFoundError(f"there is no result {feedback.result} with findings")
    job, note = assessment.result.job, feedback.note.replace("\0", "").strip()
    if job.study.erased:
        raise ConflictError("the patient of this study was erased")
    if not assessment.current:
        raise ConflictError("this result has been withdrawn or replaced meanwhile: look at the study again")
    if not feedback.present or not set(feedback.present).issubset(assessment.flags):
        raise InvalidRequestError(f"name a finding of {job.model}: {', '.join(assessment.flags)}")
    if len(note) > MAX_NOTE:
        raise InvalidRequestError(f"a note has at most {MAX_NOTE} characters")
    reader, present = feedback.reader or operator, dict(feedback.present)
    verdict = ReaderVerdict(assessment=assessment, reader=reader, drawn=drawn, present=present)
    session.add(verdict)
    session.flush()
    if note:
        session.add(VerdictNote(verdict_id=verdict.id, study_id=job.study_id, text=note))
    event = events.VerdictGiven(
        job=job.id,
        verdict=verdict.id,
        result=feedback.result,
        model=assessment.model,
        reader=reader,
        operator=operator,
        drawn=drawn,
        present=present,
    )
    chain.append(session, job.study, event)
    return verdict


def _current_assessment(session: Session, model: str, named: ColumnElement[bool]) -> Assessment:
    studies = session.scalars(select(Study.id).where(named, ~Study.erased)).all()
    if not studies:
        raise NotFoundError("there is no such study")
    of_studies = session.scalars(select(Assessment).where(Assessment.study_id.in_(studies)))
    found = [one for one in of_studies if one.current and one.model == model]
    if not found:
        raise ConflictError("that model has no current result with findings for this study")
    if len(found) > 1:
        raise ConflictError("that names several studies or patients: give the verdict on the study's page")
    return found[0]


def _labelled(
    session: Session, judged: JudgedResult, weights: dict[str, float | None], earlier: LabelledStudy | None
) -> LabelledStudy | None:
    """A study's labels. Those of an earlier result still hold if it read the same images."""
    job = session.scalars(select(Job).join(Result).where(Result.id == judged.result)).one()
    if job.study.erased:
        return None
    instances = session.scalars(select(Instance).where(Instance.study_id == job.study_id))
    stored = {one.sha256 for one in instances if one.current and not one.pruned}
    inputs, present = [sha256 for sha256 in job.inputs if sha256 in stored], judged.present
    if earlier and earlier.inputs == inputs:
        present, weights = earlier.present | present, earlier.weights | weights
    return LabelledStudy(job.study_id, job.study.patient_key, judged.result, inputs, present, weights)
