"""CSV tables as spreadsheets save them."""

import csv
import re
from collections.abc import Iterator, Sequence
from importlib.resources.abc import Traversable

from models.errors import ModelError


def rows(table: Traversable, required: Sequence[str], headed: bool = True) -> Iterator[tuple[str, dict[str, str]]]:
    """Each row's place, for messages, and its cells by column, with whichever separator the header has."""
    try:
        lines = table.read_text(encoding="utf-8-sig").splitlines(keepends=True)
    except UnicodeDecodeError as error:
        raise ModelError(f"{table} is not UTF-8 text: save it as CSV UTF-8") from error
    for separator in ",;\t":
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
        headers = (names for row in reader if set(required) <= set(names := list(map(word, row))))
        if header := next(headers, None) if headed else separator in "".join(lines[:1]) and required:
            for row in reader:
                cells = dict(zip(header, map(str.strip, row), strict=False))
                where = f"{table}, line {reader.line_num}"
                if any(cells.values()):
                    if empty := [name for name in required if not cells.get(name)]:
                        raise ModelError(f"{where}: {empty[0]} is empty")
                    yield where, cells
            return
    raise ModelError(f"{table} has no {'header' if headed else 'rows'} with the columns {', '.join(required)}")


def word(text: str) -> str:
    """`No Finding`, `no-finding` and `no_finding` are one word."""
    return re.sub(r"[\s_-]+", "_", text.strip().lower())
