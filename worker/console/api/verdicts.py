"""The API for readers' verdicts."""

from typing import Annotated

from fastapi import APIRouter
from pydantic import BaseModel, ConfigDict, Field, StrictBool

from dicom_node.dataset.header import printable
from worker.admin.access.roles import Permission
from worker.admin.review.verdicts import MAX_NOTE, Feedback, VerdictService
from worker.console.backend import acting

router = APIRouter(prefix="/api", tags=["Verdicts"])


class FindingFeedback(BaseModel):
    """A reader's verdict on one finding."""

    model_config = ConfigDict(extra="forbid")

    model: str = Field(description="The model whose current result is judged.", examples=["chest"])
    label: str = Field(description="The finding.", examples=["mass"])
    present: StrictBool = Field(description="Whether the images show it.", examples=[True])
    note: str = Field("", max_length=MAX_NOTE, description="Free text. It stays out of the audit chain.")


class RecordedFeedback(BaseModel):
    """A verdict that has been recorded."""

    verdict: int
    result: int


@router.post("/studies/{study_uid}/feedback", status_code=201)
def give_feedback(
    study_uid: str,
    given: FindingFeedback,
    verdicts: Annotated[VerdictService, acting(VerdictService, Permission.REVIEW)],
) -> RecordedFeedback:
    """Say whether a finding is there. A later verdict on the same finding corrects an earlier one."""
    result = verdicts.target(given.model, study_uid=printable(study_uid)).result
    (verdict,) = verdicts.give([Feedback(result, {given.label: given.present}, given.note)])
    return RecordedFeedback(verdict=verdict, result=result)
