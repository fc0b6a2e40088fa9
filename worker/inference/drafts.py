"""A study's draft, from the classifier's report on the same images."""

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
from models.inference.pictures.preprocessing import Picture, prepare
from models.inference.runtime.drafter import Drafter, NoDraftError
from worker import VERSION

_LATERAL = ("LL", "RL", "LAT", "LATERAL")


def drafted(
    drafter: Drafter, classified: Report, images: Sequence[tuple[Header, Path]], restored: bool
) -> tuple[Report, dict[str, object]]:
    """With what it takes to check the draft later. It sees the frontal with the most flags, and is held to all."""
    report = replace(classified, algorithm=_algorithm(drafter), classifier=classified.algorithm)
    if report.status != "done":
        return report, {}
    read = (index for index, result in enumerate(report.images) if result.status == "done")
    frontal = max(read, key=lambda index: _weight(report.images[index]))
    grid, lateral_sha256 = _see(drafter, images, frontal, restored)
    seen: dict[str, object] = {"frontal": frontal, "lateral_sha256": lateral_sha256}
    try:
        draft = drafter.draft(grid, {one.label: None if one.borderline else one.flagged for one in report.findings})
    except NoDraftError as error:
        return replace(report, no_draft=str(error)), seen
    return replace(report, draft=draft), seen | {"draft_score": drafter.score(grid, draft)}


def score_again(
    drafter: Drafter, images: Sequence[tuple[Header, Path]], frontal: int, draft: str, restored: bool
) -> float:
    return drafter.score(_see(drafter, images, frontal, restored)[0], draft)


def _see(
    drafter: Drafter, images: Sequence[tuple[Header, Path]], frontal: int, restored: bool
) -> tuple[Tensor, str | None]:
    lateral = _lateral(images, restored) if drafter.manifest.views > 1 else None
    grid = drafter.see(_picture(images[frontal][1], restored), lateral)
    if lateral is None:
        return grid, None
    return grid, hashlib.sha256(prepare(lateral, drafter.manifest.preprocessing).tobytes()).hexdigest()


def _weight(image: ImageResult) -> tuple[int, list[float]]:
    """The scores settle a tie, so that the order of arrival does not."""
    return sum(bool(finding.flagged) for finding in image.findings), [finding.score for finding in image.findings]


def _lateral(images: Sequence[tuple[Header, Path]], restored: bool) -> Picture | None:
    """Only a header can vouch for one: the suitability check knows frontals alone."""
    for header, path in sorted(images, key=lambda image: image[0].sop_instance_uid):
        if header.text("ViewPosition").upper() in _LATERAL and not header.for_processing:
            with suppress(UnreadableError, UnsupportedError):
                return _picture(path, restored)
    return None


def _picture(path: Path, restored: bool) -> Picture:
    with path.open("rb") as stream:
        return picture_of(stream, restored)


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
    site, caveat = CodedTerm(manifest.site.code, manifest.site.meaning), " ".join(filter(None, about)) or None
    return Algorithm(manifest.name, manifest.title, drafter.bundle.digest, VERSION, site, performance, caveat)
