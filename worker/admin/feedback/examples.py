"""The service that gives readers' verdicts as labelled images, straight from the spool."""

import logging
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from statistics import fmean

from sqlalchemy.orm import Session

from models.data.examples import NO_FINDING, Example, Sample
from models.data.sources import draw_split
from worker.admin.review.verdicts import LabelledStudy, VerdictService
from worker.audit import chain
from worker.db.states import JobStatus
from worker.db.tables import Study
from worker.errors import NoMatchError
from worker.storage.local import DataFolder

log = logging.getLogger(__name__)

SOURCE = "feedback"
"""The name of the data set that verdicts form."""


class _UnusableError(Exception):
    """A study's verdict labels no single image. The message says why."""


class FeedbackExampleService(VerdictService):
    """Verdicts as examples. A verdict is on a study, so it labels an image only where the model read just one."""

    def examples(self, model: str, whole_only: bool = False) -> list[Example]:
        """An example for each judged study, with its sampling weights.

        `whole_only` is for training, which takes a finding that is not named for one that is not there.
        """
        folder, examples, left_out = DataFolder.of(self.settings).existing(), [], Counter[str]()
        with self.database.read() as session:
            for study in self.labelled(model):
                try:
                    examples.append(_example(session, folder, study, whole_only))
                except _UnusableError as error:
                    left_out[str(error)] += 1
        causes = "; ".join(f"{count} as {cause}" for cause, count in left_out.items())
        if not examples:
            raise NoMatchError(
                f"no verdict on {model} can be used{': ' + causes if causes else ', since there is none'}"
            )
        if causes:
            log.warning("%d of the judged studies are left out: %s", left_out.total(), causes)
        return _scaled(examples)


def _example(session: Session, folder: DataFolder, study: LabelledStudy, whole_only: bool) -> Example:
    results = (chain.result_of(record) for record in chain.of_study(session, study.study, "result"))
    result = next(one for one in results if one.result == study.result)
    image, *others = (image for image in result.images if image["status"] == JobStatus.DONE)
    if others or "slide" in image or "recording" in image:
        raise _UnusableError("the verdict does not say which of several images, fields or frames it is about")
    if image["sha256"] not in study.inputs:
        raise _UnusableError("the image was removed or replaced")
    if whole_only and not study.present.keys() >= image["scores"].keys():
        raise _UnusableError("not every finding was judged")
    classes = tuple(label for label, there in study.present.items() if there) or (NO_FINDING,)
    # A folder of DICOM files is split by the patient's ID too, so no patient is in two splits when both are used.
    group = session.get_one(Study, study.study).patient_id or study.patient
    return Example(
        source=SOURCE,
        image=image["sop_instance_uid"],
        file=folder.instance(image["sha256"]),
        classes=classes,
        labels=frozenset(classes),
        group=group,
        split=draw_split(group, ""),
        sample=_sample(study.weights),
    )


def _sample(weights: Mapping[str, float | None]) -> Sample:
    return Sample({label: weight or 1.0 for label, weight in weights.items()}, None not in weights.values())


def _scaled(examples: list[Example]) -> list[Example]:
    """The examples with a mean weight of 1, so that they do not drown the images of a data set beside them.

    If the sampling of any is unknown, no weight can be trusted, and all are 1.
    """
    samples = [example.sample for example in examples if example.sample]
    if not all(sample.representative for sample in samples):
        scaled = [Sample(dict.fromkeys(sample.weights, 1.0), representative=False) for sample in samples]
    else:
        mean = fmean(weight for sample in samples for weight in sample.weights.values())
        scaled = [Sample({label: weight / mean for label, weight in one.weights.items()}, True) for one in samples]
    return [replace(example, sample=sample) for example, sample in zip(examples, scaled, strict=True)]
