"""Checking the records of an export: each by its own hash, and against the record before it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from worker.audit.chain import fits_its_hash


@dataclass
class Links:
    """A walk along records in their order. There may be gaps, but none within `unbroken`."""

    unbroken: tuple[int, int]
    _number: int = 0
    _hash: str | None = None

    def problems_of(self, record: Mapping[str, Any]) -> Iterator[str]:
        """What is wrong with the next record."""
        number, before, hash_before = record["id"], self._number, self._hash
        if number <= before:
            yield f"record {number} is out of order"
            return
        yield from self._missing_before(number)
        self._number, self._hash = number, record["hash"]
        if not fits_its_hash(record):
            yield f"record {number} has been changed"
        elif hash_before and number == before + 1 and record["previous"] != hash_before:
            yield f"record {number} does not follow from the one before"

    def problems_at_end(self) -> Iterator[str]:
        """What is wrong once there are no more records."""
        return self._missing_before(self.unbroken[1] + 1)

    def _missing_before(self, number: int) -> Iterator[str]:
        first, last = max(self._number + 1, self.unbroken[0]), min(number - 1, self.unbroken[1])
        if first == last:
            yield f"record {first} is missing"
        elif first < last:
            yield f"records {first} to {last} are missing"
