"""A study's draft, from the classifier's report on the same images."""

import hashlib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from dicom_node.errors import UnreadableError, UnsupportedError
from dicom_node.header import Header
from dicom_node.pixels import decode
from dicom_node.sr.report import Algorithm, Concept, ImageResult, Report
from models.preprocessing import Picture, prepare
from models.report.drafter import Drafter, NoDraftError
from worker import VERSION

_LATERAL = ("LL", "RL", "LAT", "LATERAL")


def drafted(drafter: Drafter, classified: Report, images: Sequence[tuple[Header, Path]]) -> tuple[Report, str | None]:
    """With the SHA-256 of the lateral that the drafter was given, if any.

    It sees the frontal with the most flags, and is held to the flags of all.
    """
    report = replace(classified, algorithm=_algorithm(drafter), classifier=classified.algorithm)
    if report.status != "done":
        return report, None
    read = [(result, path) for result, (_, path) in zip(report.images, images, strict=True) if result.status == "done"]
    _, frontal = max(read, key=lambda one: _weight(one[0]))
    lateral = _lateral(images) if drafter.manifest.views > 1 else None
    seen = (
        None
        if lateral is None
        else hashlib.sha256(prepare(lateral, drafter.manifest.preprocessing).tobytes()).hexdigest()
    )
    flags = {finding.label: finding.flagged for finding in report.findings}
    try:
        return replace(report, draft=drafter.draft(drafter.see(_picture(frontal), lateral), flags)), seen
    except NoDraftError as error:
        return replace(report, no_draft=str(error)), seen


def _weight(image: ImageResult) -> tuple[int, list[float]]:
    """The scores settle a tie, so that the order of arrival does not."""
    return sum(bool(finding.flagged) for finding in image.findings), [finding.score for finding in image.findings]


def _lateral(images: Sequence[tuple[Header, Path]]) -> Picture | None:
    """Only a header can vouch for one: the check of the pixels knows frontals alone."""
    for header, path in sorted(images, key=lambda image: image[0].sop_instance_uid):
        if header.text("ViewPosition").upper() in _LATERAL and not header.for_processing:
            with suppress(UnreadableError, UnsupportedError):
                return _picture(path)
    return None


def _picture(path: Path) -> Picture:
    with path.open("rb") as stream:
        return decode(stream).picture


def _algorithm(drafter: Drafter) -> Algorithm:
    manifest, figures = drafter.manifest, drafter.manifest.figures[0]
    about = [
        "It learned from text that was composed from labels, not from radiologists' reports." * manifest.composed,
        "It reads the frontal view only." * (manifest.views == 1),
        manifest.training.caveat,
    ]
    performance = (
        f"Its findings are the classifier's. By itself, on {figures.studies} {figures.split} studies of "
        f"{figures.data}, it had BLEU-4 {figures.model.bleu[3]:.3f}, "
        f"and one constant report {figures.constant_for_bleu.bleu[3]:.3f}."
    )
    site, caveat = Concept(manifest.site.code, manifest.site.meaning), " ".join(filter(None, about)) or None
    return Algorithm(manifest.name, manifest.title, drafter.bundle.digest, VERSION, site, performance, caveat)
