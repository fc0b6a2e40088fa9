"""A table that says, for each accession number, which findings a study has."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from models.bundle.manifest import Label
from models.data.examples import NO_FINDING
from models.data.layouts.tables import rows, word
from models.errors import ModelError
from worker.errors import InvalidRequestError, reraised

MAX_BYTES = 64 << 20
_NOTHING = (NO_FINDING, "no_findings", "none", "normal")
_ANSWERS = {
    **dict.fromkeys(("1", "yes", "y", "true", "positive", "pos", "present"), True),
    **dict.fromkeys(("0", "no", "n", "false", "negative", "neg", "absent"), False),
}
_UNKNOWN = ("", "-1", "?", "na", "n/a", "#n/a", "nan", "null", "unknown", "uncertain")
_LIST_COLUMNS = ("findings", "finding", "labels", "label", "finding_labels")
_ACCESSION_HEADER = re.compile(
    r'(?:^|[,;\t])[ "]*(acc(?:ession)?[ _.-]*(?:number|num|no|nr|id|#)?\.?)[ "]*(?=[,;\t])',
    re.IGNORECASE | re.MULTILINE,
)
_KEPT_AS_TEXT = re.compile(r"""="(.*)"|'(.*)""")
_WHOLE_NUMBER = re.compile(r"(-?\d+)[.,]0{1,2}")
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
    of the findings that it names. In place of `findings`, the table may have a column of yes and no for each finding.
    """
    if path.stat().st_size > MAX_BYTES:
        raise InvalidRequestError(f"{path} is larger than the limit of {MAX_BYTES >> 20} MiB")
    names = {word(name): label.name for label in labels for name in (label.meaning, label.name)}
    accession, columns = _header(path, names)
    listing = next((name for name in _LIST_COLUMNS if name in columns), None)
    own = {name: names[name] for name in columns if name in names}
    if not (listing or own):
        known = ", ".join(dict.fromkeys(names.values()))
        raise InvalidRequestError(f"{path} needs a column named findings, or a column for each finding: {known}")
    with reraised(ModelError, InvalidRequestError):
        table = list(rows(path, [accession] if own or not listing else [accession, listing]))
    found = []
    for where, cells in table:
        if word(cells[accession]) != accession:  # Tables that were pasted together repeat their header.
            present = _in_columns(where, cells, own) if own else _listed(where, cells, str(listing), columns, names)
            if present:
                found.append(LabelRow(where, _accession(where, cells[accession]), present, cells))
    if not found:
        raise InvalidRequestError(f"{path} has no rows")
    return found if own or "present" in columns else _joined(found)


def whole_number(cell: str) -> str:
    """A cell without the decimals that a spreadsheet or a script gives a whole number, as in 1.0."""
    return found[1] if (found := _WHOLE_NUMBER.fullmatch(cell)) else cell


def _header(path: Path, names: Mapping[str, str]) -> tuple[str, list[str]]:
    """The name of the column of accession numbers, and the names of all columns."""
    text = path.read_text(encoding="utf-8-sig", errors="replace")
    if "\0" in text:
        raise InvalidRequestError(f"{path} is not UTF-8 text: save it as CSV UTF-8")
    if (found := _ACCESSION_HEADER.search(text.replace("\n", ",\n"))) is None:
        raise InvalidRequestError(f"{path} has no header with the columns accession, findings")
    before, after = found.string[: found.start(1)], found.string[found.start(1) :]
    line = before.rpartition("\n")[2] + after.partition("\n")[0]
    columns = [word(cell.strip(' "')) for cell in re.split(r"[,;\t]", line)]
    counts = Counter(names.get(name, name) for name in columns if name in (*names, *_LIST_COLUMNS, "present"))
    if twice := [name for name, count in counts.items() if count > 1]:
        raise InvalidRequestError(f"{path} has two columns for {twice[0]}")
    return word(found[1]), columns


def _accession(where: str, cell: str) -> str:
    if _ROUNDED_NUMBER.fullmatch(cell):
        raise InvalidRequestError(
            f"{where}: a spreadsheet has rounded the accession number to {cell}: keep that column as text"
        )
    return found[1] or found[2] or "" if (found := _KEPT_AS_TEXT.fullmatch(cell)) else cell


def _in_columns(where: str, cells: Mapping[str, str], own: Mapping[str, str]) -> dict[str, bool]:
    """What a row says that has a cell for each finding. An empty cell says nothing."""
    answers = {label: whole_number(cells.get(column, "")).lower() for column, label in own.items()}
    for label, answer in answers.items():
        if answer not in (*_ANSWERS, *_UNKNOWN):
            raise InvalidRequestError(f"{where}: {label} is {answer!r}; write yes or no, or nothing if it is unknown")
    return {label: _ANSWERS[answer] for label, answer in answers.items() if answer in _ANSWERS}


def _listed(
    where: str, cells: Mapping[str, str], listing: str, columns: Sequence[str], names: Mapping[str, str]
) -> dict[str, bool]:
    """What a row says that lists findings in one cell."""
    named = list(_findings(where, cells[listing], names))
    if "present" not in columns:
        return {name: name in named for name in names.values()}
    if not cells.get("present"):
        raise InvalidRequestError(f"{where}: present is empty")
    if (answer := _ANSWERS.get(whole_number(cells["present"]).lower())) is None or not named:
        raise InvalidRequestError(f"{where}: name a finding, and write yes or no in the column present")
    return dict.fromkeys(named, answer)


def _joined(found: Sequence[LabelRow]) -> list[LabelRow]:
    """One row for each study and reader. Some tables list a study's findings in a row each."""
    joined: dict[tuple[str, str | None], LabelRow] = {}
    for row in found:
        first = joined.setdefault(key := (row.accession, row.cells.get("reader")), row)
        if any(first.present.values()) != any(row.present.values()):
            raise InvalidRequestError(f"{row.where}: one line gives this study a finding, and another gives it none")
        joined[key] = replace(
            first, present={name: there or row.present[name] for name, there in first.present.items()}
        )
    return list(joined.values())


def _findings(where: str, cell: str, names: Mapping[str, str]) -> Iterator[str]:
    parts = [cell] if word(cell) in names else [part for part in re.split(r"[|;,]", cell) if part.strip()]
    if len(parts) == 1 and word(parts[0]) in _NOTHING:
        return
    for part in parts or [cell]:
        if word(part) not in names:
            known = ", ".join(dict.fromkeys(names.values()))
            raise InvalidRequestError(f"{where}: unknown finding {part.strip()!r}; use {known}, or none by itself")
        yield names[word(part)]
