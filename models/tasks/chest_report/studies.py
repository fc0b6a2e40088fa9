"""Reads studies with their reports: from a site's table, R2Gen's annotations or Open-i's tables, or from labels."""

import logging
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from importlib.resources.abc import Traversable
from pathlib import Path, PurePosixPath

from pydantic import BaseModel, Field, TypeAdapter, ValidationError

from models.data.examples import NO_FINDING, Example
from models.data.layouts.entries import images, visible
from models.data.layouts.folders import listed_file, named_split
from models.data.layouts.tables import rows
from models.data.sources import PatientOf, draw_split, open_source, read_examples, require_apart
from models.errors import ModelError
from models.tasks.chest.labels import VOCABULARY
from models.tasks.chest_report.language.composed import compose
from models.tasks.chest_report.language.labeler import meaning

log = logging.getLogger(__name__)

_PROJECTIONS = "indiana_projections.csv"
"""Open-i's table of which image is which view."""


@dataclass(frozen=True)
class ReportedStudy(Example):
    """One study with its report. `file` is the frontal, and `labels` are the findings that the report asserts."""

    lateral: Traversable | None
    report: str
    composed: bool = False
    """Whether the report was composed from labels."""


class _Annotation(BaseModel):
    """One study in R2Gen's `annotation.json`."""

    id: str
    report: str
    image_path: list[str] = Field(min_length=1)
    subject_id: int | str | None = None


def read_studies(sources: Sequence[Path], patient_of: PatientOf) -> list[ReportedStudy]:
    """The studies of these folders or zip files. A film with labels and no report gets a composed report."""
    studies: list[ReportedStudy] = []
    for source in sources:
        name, root = open_source(source)
        root = _unwrapped(root)
        if (root / "reports.csv").is_file():
            found = list(_our_table(name, root, patient_of))
        elif (root / "annotation.json").is_file():
            found = _present(name, list(_r2gen(name, root)))
        elif (root / "indiana_reports.csv").is_file():
            found = _present(name, list(_open_i(name, root)))
        else:
            labelled = read_examples([source], VOCABULARY, patient_of)
            found = [
                ReportedStudy(**vars(film), lateral=None, report=compose(film.labels), composed=True)
                for film in labelled
            ]
        if not found:
            raise ModelError(f"{source} holds no report whose images are there")
        studies += found
    require_apart(studies)
    return studies


def _unwrapped(root: Traversable) -> Traversable:
    """The folder with the data, inside any folders that unpacking or zipping put around it."""
    children = visible(root)
    if len(children) == 1 and children[0].is_dir():
        return _unwrapped(children[0])
    return root


def _study(source: str, name: str, files: Sequence[Traversable], report: str, group: str, split: str) -> ReportedStudy:
    labels = meaning(report).asserted or frozenset([NO_FINDING])
    lateral = files[1] if len(files) > 1 else None
    return ReportedStudy(source, name, files[0], (), labels, group, draw_split(group, split), lateral, report)


def _our_table(source: str, root: Traversable, patient_of: PatientOf) -> Iterator[ReportedStudy]:
    """The studies of a site's `reports.csv`."""
    for where, cells in rows(root / "reports.csv", ("frontal", "report")):
        files = [listed_file(where, root, cells[view])[1] for view in ("frontal", "lateral") if cells.get(view)]
        patients = {patient for patient in map(patient_of, files) if patient}
        if len(patients) > 1:
            raise ModelError(f"{where}: the frontal and the lateral are of different patients")
        group = cells.get("group") or patient_of(files[0])
        if not group:
            raise ModelError(f"{where}: the column group must name the patient, since the file does not")
        yield _study(source, cells["frontal"], files, cells["report"], group, named_split(where, cells))


def _r2gen(source: str, root: Traversable) -> Iterator[ReportedStudy]:
    """The studies of R2Gen's `annotation.json`, in its splits.

    The images are R2Gen's own copies or, where those are not there, Open-i's. Open-i's table says which is the frontal,
    while R2Gen's first image is not always the frontal.
    """
    try:
        splits = TypeAdapter(dict[str, list[_Annotation]]).validate_json(
            (root / "annotation.json").read_text("utf-8-sig")
        )
    except ValidationError as error:
        first = error.errors()[0]
        raise ModelError(f"{root / 'annotation.json'}: {'.'.join(map(str, first['loc']))}: {first['msg']}") from error
    views = _open_i_views(root) if (root / _PROJECTIONS).is_file() else {}
    for split, annotations in splits.items():
        named = named_split("annotation.json", {"split": split})
        for annotation in annotations:
            files = [root / "images" / path for path in annotation.image_path]
            if not files[0].is_file():
                number = annotation.id.removeprefix("CXR").partition("_")[0]  # An ID looks like CXR2384_IM-0942.
                files = views.get(number, files)
            yield _study(
                source, annotation.id, files, annotation.report, str(annotation.subject_id or annotation.id), named
            )


def _open_i(source: str, root: Traversable) -> Iterator[ReportedStudy]:
    """The studies of Open-i's tables, each with its Findings section. Open-i took one study from each patient."""
    views = _open_i_views(root)
    for _, cells in rows(root / "indiana_reports.csv", ("uid",)):
        number, report = cells["uid"], cells.get("findings")
        if report and number in views:
            yield _study(source, number, views[number], report, number, "")


def _open_i_views(root: Traversable) -> dict[str, list[Traversable]]:
    """For the number of each Open-i study that has a frontal: its first frontal, and then its first lateral if any."""
    files = {_open_i_name(file.name): file for _, file in images(root)}
    by_view: dict[str, dict[str, Traversable]] = defaultdict(dict)
    for _, cells in rows(root / _PROJECTIONS, ("uid", "filename", "projection")):
        file = files.get(_open_i_name(cells["filename"]), root / cells["filename"])
        by_view[cells["uid"]].setdefault(cells["projection"].lower(), file)
    return {
        number: [views[view] for view in ("frontal", "lateral") if view in views]
        for number, views in by_view.items()
        if "frontal" in views
    }


def _open_i_name(file_name: str) -> str:
    """What the copies of an image share of its name: `CXR7_IM-2263-1001.png` is `7_IM-2263-1001.dcm.png` elsewhere."""
    return PurePosixPath(file_name).stem.removeprefix("CXR").removesuffix(".dcm")


def _present(source: str, studies: list[ReportedStudy]) -> list[ReportedStudy]:
    """The studies whose frontal is there. One whose lateral is missing is kept without it."""
    kept = [
        study if study.lateral and study.lateral.is_file() else replace(study, lateral=None)
        for study in studies
        if study.file.is_file()
    ]
    if missing := len(studies) - len(kept):
        log.warning("the images of %d studies of %s are not there, and they are left out", missing, source)
    return kept
