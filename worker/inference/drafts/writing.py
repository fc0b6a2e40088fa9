"""Writes a study's draft report, from its images and from the classifier's report on them."""

from collections.abc import Sequence
from dataclasses import replace

from torch import Tensor

from dicom_node.results.report import Algorithm, CodedTerm, ImageResult, Report
from models.bundle import registry
from models.bundle.manifest import Manifest
from models.inference.predictors.interface import input_digest
from models.inference.runtime.drafter import Drafter, NoDraftError, draft_flag
from models.inference.runtime.engines.interface import Values
from worker import VERSION
from worker.audit.events import Provenance
from worker.inference.drafts.films import Films
from worker.inference.readers.image_result import ImageReading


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
    drafter: Drafter, classified: Report, films: Films, readings: Sequence[ImageReading]
) -> tuple[Report, dict[str, object]]:
    """The classifier's report with a draft added, and what the audit record needs to check that draft later.

    The drafter sees one frontal, the one with the most flags. Its text must agree with the flags of all frontals.
    """
    report = undrafted(drafter, classified)
    if report.status != "done":
        return report, {}
    read = (index for index, result in enumerate(report.images) if result.status == "done")
    frontal = max(read, key=lambda index: _rank(report.images[index]))
    details = readings[frontal].details
    steps = details.get("steps")
    grid, lateral_sha256 = _see(drafter, films, films.frontal(frontal, steps, details["input_sha256"]))
    seen: dict[str, object] = {"frontal": frontal, "frontal_steps": steps, "lateral_sha256": lateral_sha256}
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


def score_again(drafter: Drafter, films: Films, recorded: Provenance) -> float:
    """The drafter's score for a stored draft, which a replay compares with the recorded one."""
    assert recorded.frontal is not None
    assert recorded.draft is not None
    grid, _ = _see(drafter, films, films.frontal(recorded.frontal, recorded.frontal_steps))
    return drafter.score(grid, recorded.draft)


def _see(drafter: Drafter, films: Films, frontal: Values) -> tuple[Tensor, str | None]:
    """The study's visual features, and the digest of the lateral if one was used."""
    lateral = films.lateral() if drafter.manifest.views > 1 else None
    return drafter.see_prepared(frontal, lateral), None if lateral is None else input_digest(lateral)


def _rank(image: ImageResult) -> tuple[int, list[float]]:
    """The sort key for choosing a frontal: its flags, and then its scores, so that arrival order settles no tie."""
    return sum(bool(finding.flagged) for finding in image.findings), [finding.score for finding in image.findings]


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
