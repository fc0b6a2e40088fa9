"""One study, and what an operator can do with it."""

from typing import Annotated

from fastapi import APIRouter, Form, Request, Response

from worker.admin.browse.summaries import is_waiting
from worker.console.access.gate import is_refresh
from worker.console.api.studies import Jobs, Repairs, repair_one
from worker.console.backend import Digest, FormNumber, Number, Studies, backend_of
from worker.console.rendering.templates import render, see, tell, telling_refusals

router = APIRouter()


@router.get("/studies/{number}")
def study_page(request: Request, number: Number, studies: Studies) -> Response:
    """A study's images, findings and history."""
    study = studies.study(number, repeated=is_refresh(request))
    settings = backend_of(request).settings
    places = {route.name: place for place, route in enumerate(settings.routes_in_force)}
    return render(
        request,
        "study.html",
        study=study,
        waiting=is_waiting(study.summary),
        destinations=list(settings.wanted_objects),
        reasons=sorted(study.passed_over.items(), key=lambda item: places.get(item[1][0], len(places))),
    )


@router.get("/jobs/{job}")
def study_of_job(job: Number, studies: Studies) -> Response:
    """Lead to the study of a job, which the log and the commands name by its number."""
    return see(f"/studies/{studies.number_of_job(job)}")


@router.get("/studies/{number}/images/{sha256}.jpg")
def image(number: Number, sha256: Digest, studies: Studies) -> Response:
    """One picture of a study."""
    return Response(studies.picture(number, sha256), media_type="image/jpeg")


@router.post("/studies/{number}/retry")
def retry(request: Request, number: Number, job: FormNumber, jobs: Jobs) -> Response:
    """Queue a failed or cancelled job again."""
    with telling_refusals(request):
        tell(request, " ".join(jobs.retry([job])))
    return see(f"/studies/{number}")


@router.post("/studies/{number}/resend")
def resend(
    request: Request, number: Number, job: FormNumber, jobs: Jobs, destination: Annotated[str, Form()] = ""
) -> Response:
    """Send a result again, to its own destinations or to one other."""
    with telling_refusals(request):
        tell(request, " ".join(jobs.resend([job], [destination] if destination else [])))
    return see(f"/studies/{number}")


@router.post("/studies/{number}/reread")
def reread(request: Request, number: Number, model: Annotated[str, Form()], repairs: Repairs) -> Response:
    """Read the study again with a model's present bundle."""
    with telling_refusals(request):
        repair_one(repairs.reread, number, model)
        tell(request, "The study is queued to be read again.")
    return see(f"/studies/{number}")


@router.post("/studies/{number}/withdraw")
def withdraw(request: Request, number: Number, model: Annotated[str, Form()], repairs: Repairs) -> Response:
    """Withdraw a model's result."""
    with telling_refusals(request):
        repair_one(repairs.withdraw, number, model)
        tell(request, "The result is withdrawn.")
    return see(f"/studies/{number}")
