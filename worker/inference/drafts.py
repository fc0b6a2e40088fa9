"""Writes a study's draft report, from its images and from the classifier's report on them."""

import hashlib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from torch import Tensor

from dicom_node.dataset.header import Header
from dicom_node.errors import UnreadableError, UnsupportedError
from dicom_node.imaging.films.restoring import picture_of
from dicom_node.results.report import Algorithm, CodedTerm, ImageResult, Report
from models.bundle import registry
from models.bundle.manifest import Manifest
from models.inference.pictures.preprocessing import Picture, prepare
from models.inference.runtime.drafter import Drafter, NoDraftError, draft_flag
from worker import VERSION

_LATERAL = ("LL", "RL", "LAT", "LATERAL")
"""The values of View Position (0018,5101) that mean a lateral. LL and RL are the standard's; devices send all four."""


def why_no_draft(classifier: Manifest) -> str | None:
    """Why no draft can be held to this classifier, or None.

    A draft denies findings in a radiologist's words. That needs thresholds that were measured, and findings that the
    drafter knows: it could call the lungs clear beside one that it does not.
    """
    if not classifier.imported:
        return None
    if not classifier.figures:
        return f"a draft denies findings, and the thresholds of {classifier.name} were not measured here"
    known = registry.task(classifier.task).module("labels").VOCABULARY
    if unknown := [label.name for label in classifier.labels if label.name not in known]:
        return f"{classifier.name} has findings that a draft has no words for: {', '.join(unknown)}"
    return None


def undrafted(drafter: Drafter, classified: Report, cause: str | None = None) -> Report:
    """The classifier's report as the drafter's, with no draft. `cause` is given only if an image was read."""
    no_draft = cause if classified.status == "done" else None
    return replace(classified, algorithm=_algorithm(drafter), classifier=classified.algorithm, no_draft=no_draft)


def drafted(
    drafter: Drafter, classified: Report, images: Sequence[tuple[Header, Path]], restored: bool
) -> tuple[Report, dict[str, object]]:
    """The classifier's report with a draft added, and what the audit record needs to check that draft later.

    The drafter sees one frontal, the one with the most flags. Its text must agree with the flags of all frontals.
    """
    report = undrafted(drafter, classified)
    if report.status != "done":
        return report, {}
    read = (index for index, result in enumerate(report.images) if result.status == "done")
    frontal = max(read, key=lambda index: _rank(report.images[index]))
    grid, lateral_sha256 = _see(drafter, images, frontal, restored)
    seen: dict[str, object] = {"frontal": frontal, "lateral_sha256": lateral_sha256}
    flags = {finding.label: draft_flag(finding.flagged, finding.borderline) for finding in report.findings}
    for label in report.pruned_flags:  # An image that is no longer stored had this flag, so it must not be denied.
        if flags.get(label) is False:
            flags[label] = None
    sides = {finding.label: finding.side for finding in report.findings if finding.side}
    try:
        draft = drafter.draft(grid, flags, sides)
    except NoDraftError as error:
        return replace(report, no_draft=str(error)), seen
    return replace(report, draft=draft), seen | {"draft_score": drafter.score(grid, draft)}


def score_again(
    drafter: Drafter, images: Sequence[tuple[Header, Path]], frontal: int, draft: str, restored: bool
) -> float:
    """The drafter's score for a stored draft, which a replay compares with the recorded one.

    `frontal` is the index of the image that the drafter saw.
    """
    return drafter.score(_see(drafter, images, frontal, restored)[0], draft)


def _see(
    drafter: Drafter, images: Sequence[tuple[Header, Path]], frontal: int, restored: bool
) -> tuple[Tensor, str | None]:
    """The study's visual features, and the digest of the lateral if one was used."""
    lateral = _lateral(images, restored) if drafter.manifest.views > 1 else None
    grid = drafter.see(_picture(images[frontal][1], restored), lateral)
    if lateral is None:
        return grid, None
    return grid, hashlib.sha256(prepare(lateral, drafter.manifest.preprocessing).tobytes()).hexdigest()


def _rank(image: ImageResult) -> tuple[int, list[float]]:
    """The sort key for choosing a frontal: its flags, and then its scores, so that arrival order settles no tie."""
    return sum(bool(finding.flagged) for finding in image.findings), [finding.score for finding in image.findings]


def _lateral(images: Sequence[tuple[Header, Path]], restored: bool) -> Picture | None:
    """The first readable image whose header says that it is a lateral. The suitability check knows only frontals."""
    for header, path in sorted(images, key=lambda image: image[0].sop_instance_uid):
        if header.text("ViewPosition").upper() in _LATERAL and not header.for_processing:
            with suppress(UnreadableError, UnsupportedError):
                return _picture(path, restored)
    return None


def _picture(path: Path, restored: bool) -> Picture:
    with path.open("rb") as stream:
        return picture_of(stream, restored)


def _algorithm(drafter: Drafter) -> Algorithm:
    """How a result describes the drafter. Text scores such as BLEU are left out: they tell a radiologist nothing."""
    manifest = drafter.manifest
    caveats = []
    if manifest.composed:
        caveats.append("It learned from text that was composed from labels, not from radiologists' reports.")
    if manifest.views == 1:
        caveats.append("It reads the frontal view only.")
    if manifest.training.caveat:
        caveats.append(manifest.training.caveat)
    return Algorithm(
        name=manifest.name,
        title=manifest.title,
        digest=drafter.bundle.digest,
        software_version=VERSION,
        site=CodedTerm(manifest.site.code, manifest.site.meaning),
        performance="Its findings are the classifier's.",
        caveat=" ".join(caveats) or None,
    )
