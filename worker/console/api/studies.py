"""The API for studies: finding them, and putting them right."""

from collections.abc import Callable
from typing import Annotated

from fastapi import APIRouter, Depends, Query, Request, Response
from pydantic import BaseModel, ConfigDict, Field

from dicom_node.dataset.header import printable
from worker.admin.access.roles import Permission
from worker.admin.browse.search import LAST_PLACE, MAX_ID, StudySearch
from worker.admin.browse.study.detail import StudyDetail
from worker.admin.browse.summaries import StudySummary
from worker.admin.deployments.repair import Repair, RepairService
from worker.admin.jobs import JobService
from worker.console.backend import Digest, Number, Studies, acting, backend_of
from worker.db.job_filter import JobFilter
from worker.errors import ConflictError

router = APIRouter(prefix="/api", tags=["Studies"])

Jobs = Annotated[JobService, acting(JobService, Permission.OPERATE)]
Repairs = Annotated[RepairService, acting(RepairService, Permission.OPERATE)]


class PagedSearch(StudySearch):
    """A search, with the page that is wanted."""

    after: int = Field(0, ge=0, le=LAST_PLACE, description="The header `Next-After` of the page before.")
    limit: int = Field(50, ge=1, le=500, description="The most studies on one page.")


class OfModel(BaseModel):
    """Which model's result is meant."""

    model_config = ConfigDict(extra="forbid")

    model: str = Field(examples=["chest"])


class Done(BaseModel):
    """What was done, in words."""

    message: str


def study_number(
    study_uid: str,
    studies: Studies,
    part: Annotated[
        int | None, Query(ge=1, le=MAX_ID, description="One's `number`, if several patients share the UID.")
    ] = None,
) -> int:
    """A dependency that gives the number of the study in the address."""
    return studies.number_of(study_uid, part)


ByUid = Annotated[int, Depends(study_number)]


@router.get("/studies")
def list_studies(
    request: Request, response: Response, wanted: Annotated[PagedSearch, Query()], studies: Studies
) -> list[StudySummary]:
    """List studies: recent urgent flags first, then the newest. If more follow, the header `Next-After` says where."""
    page = studies.search(wanted, backend_of(request).in_force.router.live.values(), wanted.after, wanted.limit)
    if page.next_after:
        response.headers["Next-After"] = str(page.next_after)
    return list(page.items)


@router.post("/studies/search")
def search_studies(request: Request, response: Response, wanted: PagedSearch, studies: Studies) -> list[StudySummary]:
    """The same list, for a search in the body. So a patient's ID stays out of a proxy's log."""
    return list_studies(request, response, wanted, studies)


@router.get("/studies/{study_uid}")
def show_study(number: ByUid, studies: Studies) -> StudyDetail:
    """One study: each model's result or why there is none, the pictures, the verdicts and the history."""
    return studies.study(number)


@router.get(
    "/studies/{study_uid}/images/{sha256}", response_class=Response, responses={200: {"content": {"image/jpeg": {}}}}
)
def show_image(number: ByUid, sha256: Digest, studies: Studies) -> Response:
    """One of the study's `pictures`, as JPEG."""
    return Response(studies.picture(number, sha256), media_type="image/jpeg")


@router.post("/studies/{study_uid}/reread")
def reread(repairs: Repairs, number: ByUid, of: OfModel) -> Done:
    """Read the study again with the model's present bundle. The new result replaces the old one."""
    repair_one(repairs.reread, number, of.model)
    return Done(message="The study is queued to be read again.")


@router.post("/studies/{study_uid}/withdraw")
def withdraw(repairs: Repairs, number: ByUid, of: OfModel) -> Done:
    """Withdraw the model's result. Each destination that may hold it is told."""
    repair_one(repairs.withdraw, number, of.model)
    return Done(message="The result is withdrawn.")


@router.post("/jobs/{job}/retry")
def retry(job: Number, jobs: Jobs) -> Done:
    """Queue a failed or cancelled job again, or end a queued one's wait."""
    return Done(message=" ".join(jobs.retry([job])))


@router.post("/jobs/{job}/resend")
def resend(job: Number, jobs: Jobs, destination: str | None = None) -> Done:
    """Send a job's stored result again: to its own destinations, or to one that is named."""
    return Done(message=" ".join(jobs.resend([job], [destination] if destination else [])))


def repair_one(repair: Callable[..., list[Repair]], study: int, model: str) -> None:
    """Read again or withdraw one model's result for one study. Raises ConflictError if nothing was done."""
    repairs = repair(JobFilter(model=printable(model)), dry_run=False, study_id=study)
    if all(one.skipped for one in repairs):
        raise ConflictError(f"nothing was done: {repairs[0].skipped}")
