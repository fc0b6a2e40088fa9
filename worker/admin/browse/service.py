"""The service that finds and shows studies. It records each view of a patient in the audit chain."""

from collections.abc import Iterable

from sqlalchemy import select
from sqlalchemy.orm import Session

from dicom_node.dataset.header import printable
from models.bundle.folders import Bundle
from worker.admin.browse import search, views
from worker.admin.browse.search import StudySearch
from worker.admin.browse.study import pictures
from worker.admin.browse.study.detail import StudyDetail, detail_of
from worker.admin.browse.summaries import StudySummary, summarise
from worker.db.paging import Page
from worker.db.tables import Job, Study
from worker.errors import ConflictError, NotFoundError
from worker.service import Service
from worker.storage.local import DataFolder


class StudyService(Service):
    """Studies, for a person who may see patients. `repeated` says that a page refreshes itself."""

    def search(
        self, wanted: StudySearch, bundles: Iterable[Bundle], after: int = 0, limit: int = 50, repeated: bool = False
    ) -> Page[StudySummary]:
        """A page of studies. The live `bundles` say which flags are urgent."""
        with self.database.read() as session:
            page = search.find(session, wanted, bundles, after, limit)
            found = summarise(session, DataFolder.of(self.settings), page.items)
        if wanted.names_a_patient:
            views.record_views(self.database, self.actor, page.items, "search", repeated)
        else:
            views.record_list(self.database, self.actor, found, repeated)
        return Page(found, page.next_after)

    def number_of(self, study_uid: str, part: int | None = None) -> int:
        """The number of the study that has this UID. If the UID holds several patients, `part` is one's number."""
        with self.database.read() as session:
            parts = session.scalars(select(Study).where(Study.study_uid == printable(study_uid))).all()
        numbers = [one.id for one in parts if one.id == part or (part is None and not one.erased)]
        if not numbers:
            raise NotFoundError("there is no such study")
        if len(numbers) > 1:
            raise ConflictError(f"that study holds several patients: give one of {numbers} as `part`")
        return numbers[0]

    def number_of_job(self, job: int) -> int:
        """The number of the study that a job is for."""
        with self.database.read() as session:
            if (number := session.scalar(select(Job.study_id).where(Job.id == job))) is None:
                raise NotFoundError(f"there is no job {job}")
        return number

    def study(self, number: int, repeated: bool = False) -> StudyDetail:
        """All that is known of one study."""
        with self.database.read() as session:
            detail = detail_of(session, DataFolder.of(self.settings), _require(session, number))
        views.record_views(self.database, self.actor, [number], "study", repeated)
        return detail

    def picture(self, number: int, sha256: str) -> bytes:
        """One of a study's images, or one of its results' pictures, as JPEG."""
        with self.database.read() as session:
            path = pictures.path_of(session, DataFolder.of(self.settings), _require(session, number), sha256)
        content = pictures.as_jpeg(path)
        views.record_views(self.database, self.actor, [number], "images", repeated=True)
        return content


def _require(session: Session, number: int) -> Study:
    if (study := session.get(Study, number)) is None:
        raise NotFoundError("there is no such study")
    return study
