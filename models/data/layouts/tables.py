"""Reading CSV tables, in the forms that spreadsheets save them in."""

import csv
import re
from collections.abc import Iterator, Sequence
from importlib.resources.abc import Traversable
from pathlib import PurePosixPath

from models.errors import ModelError


def rows(table: Traversable, required: Sequence[str], headed: bool = True) -> Iterator[tuple[str, dict[str, str]]]:
    """Yield each row of a table: its file and line for messages, and its cells by column.

    The separator is a comma, a semicolon or a tab. Lines above the header and empty rows are skipped. With `headed`
    false, the table has no header and `required` names its columns.
    """
    try:
        lines = table.read_text(encoding="utf-8-sig").splitlines(keepends=True)
    except UnicodeDecodeError as error:
        raise ModelError(f"{table} is not UTF-8 text: save it as CSV UTF-8") from error
    for separator in ",;\t":
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
        if headed:
            header = _find_header(reader, required)
        elif lines and separator in lines[0]:
            header = required
        else:
            header = None
        if header is None:
            continue
        for row in reader:
            cells = dict(zip(header, map(str.strip, row), strict=False))
            if not any(cells.values()):
                continue
            where = f"{table}, line {reader.line_num}"
            if empty := [name for name in required if not cells.get(name)]:
                raise ModelError(f"{where}: {empty[0]} is empty")
            yield where, cells
        return
    raise ModelError(f"{table} has no {'header' if headed else 'rows'} with the columns {', '.join(required)}")


def _find_header(reader: Iterator[list[str]], required: Sequence[str]) -> Sequence[str] | None:
    """Read up to the first row that names all the required columns, and return its names."""
    for row in reader:
        names = [word(cell) for cell in row]
        if set(required) <= set(names):
            return names
    return None


def image_path(cell: str) -> str:
    """Normalise the path in a cell, which may have been written on Windows."""
    return str(PurePosixPath(cell.replace("\\", "/")))


def word(text: str) -> str:
    """Normalise a name, so that `No Finding`, `no-finding` and `no_finding` are the same."""
    return re.sub(r"[\s_-]+", "_", text.strip().lower())
