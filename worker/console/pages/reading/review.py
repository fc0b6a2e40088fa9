"""Review, and the form by which a reader gives a verdict there or on a study's page."""

from typing import Annotated, Literal
from urllib.parse import urlencode

from fastapi import APIRouter, Form, Request, Response
from pydantic import BaseModel, Field

from dicom_node.dataset.header import printable
from worker.admin.access.roles import Permission
from worker.admin.browse.findings import labels_of
from worker.admin.browse.search import MAX_ID
from worker.admin.review.sampling import ReviewService
from worker.admin.review.verdicts import Feedback, VerdictService
from worker.console.backend import Number, Studies, acting, backend_of
from worker.console.rendering.templates import render, see, tell, telling_refusals

router = APIRouter()

Queue = Annotated[ReviewService, acting(ReviewService, Permission.REVIEW)]


class VerdictForm(BaseModel):
    """A reader's answer for all findings of one result. A browser sends only the boxes that are ticked."""

    result: int = Field(ge=1, le=MAX_ID)
    action: Literal["save", "disagree", "skip"] = "save"
    flagged: list[str] = []
    unflagged: list[str] = []
    present: list[str] = []
    note: str = ""

    def feedback(self) -> Feedback:
        """The verdict. To disagree is to say that no flagged finding is there."""
        present = set(self.present).difference(self.flagged if self.action == "disagree" else ())
        judged = {label: label in present for label in (*self.flagged, *self.unflagged)}
        return Feedback(self.result, judged, self.note.replace("\r\n", "\n"))


@router.get("/review")
def review_page(request: Request, queue: Queue, studies: Studies, model: str = "") -> Response:
    """The next study to judge."""
    drawn = queue.next(printable(model) or None)
    study = studies.study(drawn.study) if drawn else None
    backend = backend_of(request)
    return render(
        request,
        "review.html",
        drawn=drawn,
        study=study,
        judged=next((one for one in study.models if one.state.result == drawn.result), None)
        if study and drawn
        else None,
        answered=queue.answered_today(),
        model=model,
        models=sorted({one.manifest.task for one in backend.in_force.router.live.values() if labels_of(one)}),
        days=backend.settings.console.review_days,
    )


@router.post("/review/{number}")
def answer(request: Request, number: Number, form: Annotated[VerdictForm, Form()], queue: Queue) -> Response:
    """Record the verdict on a drawn study, or skip it, and go on to the next."""
    with telling_refusals(request):
        if form.action == "skip":
            queue.skip(number)
        else:
            queue.answer(number, form.feedback())
    model = request.query_params.get("model")
    return see(f"/review?{urlencode({'model': model})}" if model else "/review")


@router.post("/studies/{number}/verdict")
def give_verdict(
    request: Request,
    number: Number,
    form: Annotated[VerdictForm, Form()],
    verdicts: Annotated[VerdictService, acting(VerdictService, Permission.REVIEW)],
) -> Response:
    """Record a verdict on a study that the reader chose."""
    with telling_refusals(request):
        verdicts.give([form.feedback()])
        tell(request, "Your verdict is recorded.")
    return see(f"/studies/{number}")
