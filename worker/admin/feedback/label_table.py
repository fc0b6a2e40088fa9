"""A table that says, for each accession number, which findings a study has."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from models.bundle.manifest import Label
from models.data.examples import NO_FINDING
from models.data.layouts.tables import rows, word
from models.errors import ModelError
from worker.errors import InvalidRequestError, reraised

MAX_BYTES = 64 << 20
_NOTHING = (NO_FINDING, "no_findings", "none", "normal")
_ANSWERS = {"yes": True, "true": True, "1": True, "no": False, "false": False, "0": False}
_ROUNDED_NUMBER = re.compile(r"\d([.,]\d+)?E\+\d+", re.IGNORECASE)


@dataclass(frozen=True)
class LabelRow:
    """What one row says of one study."""

    where: str
    """The file and the line, for messages."""
    accession: str
    present: dict[str, bool]
    """For each finding that the row speaks of, whether it is there."""
    cells: Mapping[str, str]


def read_label_table(path: Path, labels: Sequence[Label]) -> list[LabelRow]:
    """The rows of a table with the columns `accession` and `findings`, for a model with these labels.

    A row lists all that its study has, so every other finding is not there. With a column `present`, a row speaks only
    of the findings that it names.
    """
    if path.stat().st_size > MAX_BYTES:
        raise InvalidRequestError(f"{path} is larger than the limit of {MAX_BYTES >> 20} MiB")
    names = {word(name): label.name for label in labels for name in (label.meaning, label.name)}
    with reraised(ModelError, InvalidRequestError):
        found = [_row(where, cells, names) for where, cells in rows(path, ("accession", "findings"))]
    if not found:
        raise InvalidRequestError(f"{path} has no rows")
    with_answers = any("present" in row.cells for row in found)
    if with_answers and (lacking := [row for row in found if "present" not in row.cells]):
        raise InvalidRequestError(f"{lacking[0].where}: present is empty")
    return found


def _row(where: str, cells: Mapping[str, str], names: Mapping[str, str]) -> LabelRow:
    if _ROUNDED_NUMBER.fullmatch(cells["accession"]):
        raise InvalidRequestError(
            f"{where}: a spreadsheet has rounded the accession number to {cells['accession']}: keep that column as text"
        )
    named = list(_findings(where, cells["findings"], names))
    if "present" not in cells:
        return LabelRow(where, cells["accession"], {name: name in named for name in names.values()}, cells)
    if (answer := _ANSWERS.get(word(cells["present"]))) is None or not named:
        raise InvalidRequestError(f"{where}: name a finding, and write yes or no in the column present")
    return LabelRow(where, cells["accession"], dict.fromkeys(named, answer), cells)


def _findings(where: str, cell: str, names: Mapping[str, str]) -> Iterator[str]:
    parts = [cell] if word(cell) in names else [part for part in re.split(r"[|;,]", cell) if part.strip()]
    if len(parts) == 1 and word(parts[0]) in _NOTHING:
        return
    for part in parts or [cell]:
        if word(part) not in names:
            known = ", ".join(dict.fromkeys(names.values()))
            raise InvalidRequestError(f"{where}: unknown finding {part.strip()!r}; use {known}, or none by itself")
        yield names[word(part)]
