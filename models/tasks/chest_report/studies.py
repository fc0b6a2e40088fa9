"""Studies with their reports: from R2Gen's annotations, Open-i's tables, a site's table, or composed from labels."""

import logging
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from importlib.resources.abc import Traversable
from pathlib import Path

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


@dataclass(frozen=True)
class Study(Example):
    """`file` is the frontal, and `labels` what the report asserts."""

    lateral: Traversable | None
    report: str
    composed: bool = False


class _Annotation(BaseModel):
    id: str
    report: str
    image_path: list[str] = Field(min_length=1)
    subject_id: int | str | None = None


def read_studies(sources: Sequence[Path], patient_of: PatientOf) -> list[Study]:
    studies: list[Study] = []
    for source in sources:
        name, root = open_source(source)
        while len(children := visible(root)) == 1 and children[0].is_dir():
            root = children[0]
        if (root / "reports.csv").is_file():
            found = list(_our_table(name, root, patient_of))
        elif (root / "annotation.json").is_file():
            found = _present(name, list(_r2gen(name, root)))
        elif (root / "indiana_reports.csv").is_file():
            found = _present(name, list(_open_i(name, root)))
        else:
            labelled = read_examples([source], VOCABULARY, patient_of)
            found = [Study(**vars(one), lateral=None, report=compose(one.labels), composed=True) for one in labelled]
        if not found:
            raise ModelError(f"{source} holds no report whose images are there")
        studies += found
    require_apart(studies)
    return studies


def _study(source: str, name: str, files: Sequence[Traversable], report: str, group: str, split: str) -> Study:
    labels, lateral = meaning(report).asserted or frozenset([NO_FINDING]), files[1] if len(files) > 1 else None
    return Study(source, name, files[0], (), labels, group, draw_split(group, split), lateral, report)


def _our_table(source: str, root: Traversable, patient_of: PatientOf) -> Iterator[Study]:
    for where, cells in rows(root / "reports.csv", ("frontal", "report")):
        files = [listed_file(where, root, cells[view])[1] for view in ("frontal", "lateral") if cells.get(view)]
        if len(set(filter(None, map(patient_of, files)))) > 1:
            raise ModelError(f"{where}: the frontal and the lateral are of different patients")
        if not (group := cells.get("group") or patient_of(files[0])):
            raise ModelError(f"{where}: the column group must name the patient, since the file does not")
        yield _study(source, cells["frontal"], files, cells["report"], group, named_split(where, cells))


def _r2gen(source: str, root: Traversable) -> Iterator[Study]:
    try:
        splits = TypeAdapter(dict[str, list[_Annotation]]).validate_json(
            (root / "annotation.json").read_text("utf-8-sig")
        )
    except ValidationError as error:
        first = error.errors()[0]
        raise ModelError(f"{root / 'annotation.json'}: {'.'.join(map(str, first['loc']))}: {first['msg']}") from error
    for split, annotations in splits.items():
        for one in annotations:
            files = [root / "images" / path for path in one.image_path]
            named = named_split("annotation.json", {"split": split})
            yield _study(source, one.id, files, one.report, str(one.subject_id or one.id), named)


def _open_i(source: str, root: Traversable) -> Iterator[Study]:
    """The Findings section. A study is a patient: Open-i took one from each."""
    files = {file.name: file for _, file in images(root)}
    views: dict[str, dict[str, Traversable]] = defaultdict(dict)
    for _, cells in rows(root / "indiana_projections.csv", ("uid", "filename", "projection")):
        # The table's names are those of one copy of the images, and Open-i's own differ a little.
        own = f"CXR{cells['filename'].replace('.dcm.png', '.png')}"
        file = files.get(cells["filename"]) or files.get(own) or root / own
        views[cells["uid"]].setdefault(cells["projection"].lower(), file)
    for _, cells in rows(root / "indiana_reports.csv", ("uid",)):
        if (report := cells.get("findings")) and "frontal" in (own_views := views[cells["uid"]]):
            pair = [own_views[view] for view in ("frontal", "lateral") if view in own_views]
            yield _study(source, cells["uid"], pair, report, cells["uid"], "")


def _present(source: str, studies: list[Study]) -> list[Study]:
    kept = [
        one if one.lateral and one.lateral.is_file() else replace(one, lateral=None)
        for one in studies
        if one.file.is_file()
    ]
    if len(kept) < len(studies):
        log.warning(
            "the images of %d studies of %s are not there, and they are left out", len(studies) - len(kept), source
        )
    return kept
