"""A report in words. Nothing here calls a study normal or a finding absent."""

from collections.abc import Iterator
from dataclasses import dataclass

from dicom_node.sr.report import Finding, ImageResult, Report, Slide

NOTICE = (
    "UNVERIFIED machine output for research use only. No physician has reviewed it, and it is not a diagnosis. "
    "A finding that is not flagged is not ruled out."
)
_SLIDE_NOTICE = (
    "Performance on whole slides is unmeasured. A slide has the score of its highest field, "
    "so among many fields some false flags are to be expected."
)


@dataclass(frozen=True)
class Wording:
    summary: list[str]
    images: list[str]
    method: list[str]


def word(report: Report) -> Wording:
    summary = [_outcome(report)]
    summary += [line for image in report.images for line in slide_lines(image)]
    if report.status == "done" and not report.complete:
        summary.append("INCOMPLETE: at least one image of this study could not be read.")
    if skipped := [finding.concept.meaning for finding in report.findings if finding.flagged is None]:
        summary.append(f"Not assessed by this model: {', '.join(skipped)}.")
    summary += notices(report)
    if report.replaces:
        summary.append("This result replaces an earlier one for this study.")
    return Wording(summary, [line for image in report.images for line in _image_lines(image)], method(report))


def notices(report: Report) -> list[str]:
    caveat = report.algorithm.caveat if report.status == "done" else None
    slides = _SLIDE_NOTICE if any(image.slide for image in report.images) else None
    return [notice for notice in (caveat, slides, NOTICE) if notice]


def slide_lines(image: ImageResult) -> Iterator[str]:
    if not (slide := image.slide) or image.findings[0].flagged is None:
        return
    yield (
        f"{_slide_name(image)}: {slide.flagged_fields} of the {slide.read_fields} fields that were read are flagged "
        f"({slide.flagged_fields / slide.read_fields:.1%})."
    )
    if skipped := slide.tissue_fields - slide.read_fields:
        yield f"NOT READ, as unlike the training images: {skipped} of its {slide.tissue_fields} fields of tissue."


def method(report: Report) -> list[str]:
    algorithm = report.algorithm
    return [
        f"{algorithm.title}: bundle {algorithm.name}, SHA-256 {algorithm.digest}, "
        f"wetread {algorithm.software_version}.",
        algorithm.performance,
    ]


def image_name(image: ImageResult) -> str:
    """As a viewer labels it, with the UID to settle any doubt."""
    parts = [
        f"{word} {number}"
        for word, keyword in (("series", "SeriesNumber"), ("instance", "InstanceNumber"))
        if (number := image.header.text(keyword)).isdecimal()
    ]
    return f"Image {image.header.sop_instance_uid}" + (f" ({', '.join(parts)})" if parts else "")


def unread(image: ImageResult) -> str:
    return f"{image_name(image)} was not read: {image.reason}."


def series_description(report: Report) -> str:
    """The outcome as the study list shows it."""
    flagged = sum(bool(finding.flagged) for finding in report.findings)
    outcome = f"{flagged or 'none'} flagged" if report.status == "done" else "not read"
    partly = ", incomplete" if report.status == "done" and not report.complete else ""
    return f"AI {report.algorithm.name.partition('.')[0]}: {outcome}{partly} (unverified)"


def _outcome(report: Report) -> str:
    if report.status != "done":
        return f"NOT READ ({report.status}): {report.reason}. Nothing can be concluded about this study."
    if flagged := _ranked([finding for finding in report.findings if finding.flagged]):
        return f"Flagged: {', '.join(finding.concept.meaning for finding in flagged)}."
    return "No finding was flagged."


def _image_lines(image: ImageResult) -> Iterator[str]:
    if image.status != "done":
        yield unread(image)
        return
    if image.findings:
        yield f"{_slide_name(image)}. {image_name(image)}:" if image.slide else f"{image_name(image)}:"
    for flagged, verdict in ((True, "FLAGGED"), (False, "not flagged")):
        for finding in _ranked([finding for finding in image.findings if finding.flagged is flagged]):
            yield (
                f"{finding.concept.meaning}: {verdict}, score {finding.score:.4f}, "
                f"threshold {finding.threshold:.4f} ({finding.performance})."
            )
    if image.slide:
        yield from _region_lines(image.slide)


def _region_lines(slide: Slide) -> Iterator[str]:
    system = "on the slide" if slide.placed else "from the scan's top left corner"
    for number, region in enumerate(slide.regions, start=1):
        xs, ys = zip(*region.corners_mm, strict=True)
        yield (
            f"Region {number} of {slide.flagged_regions}: {region.fields} flagged, highest score {region.score:.4f}, "
            f"at X {min(xs):z.2f} to {max(xs):.2f} mm and Y {min(ys):z.2f} to {max(ys):.2f} mm {system}."
        )


def _slide_name(image: ImageResult) -> str:
    return f"Slide {image.header.text('ContainerIdentifier') or image.header.text('SeriesInstanceUID')}"


def _ranked(findings: list[Finding]) -> list[Finding]:
    return sorted(findings, key=lambda finding: -finding.score)
