"""The files of an export. docs/audit.md describes them, and every later release must be able to check them."""

from dataclasses import dataclass
from datetime import date
from typing import Any, Literal

from pydantic import BaseModel

TABLE = "results.csv"
PAGE = "results.html"
RECORDS = "records.jsonl"
FINDINGS = "findings.jsonl"
MANIFEST = "manifest.json"
SIGNATURE = "manifest.sig"


class StoredFindings(BaseModel):
    """One line of FINDINGS: what the database holds of a result outside the chain."""

    job: int
    accession: str
    findings: list[dict[str, Any]]
    """The result's record holds their digest."""


class ExportManifest(BaseModel):
    """What the site signs. Through the digests, that covers every other file."""

    format: Literal[1]
    since: date
    until: date
    time_zone: str
    """The offset from UTC at which the period's days begin."""
    made_at: str
    operator: str
    version: str
    results: int
    unbroken: tuple[int, int]
    """The first and last record of the stretch of the chain that is there whole. It holds all the period's results."""
    head: str
    """The checkpoint of the chain when the export was made."""
    files: dict[str, str]
    """The SHA-256 of each file."""


@dataclass(frozen=True)
class ExportSummary:
    """What an export covers, and which key signed it."""

    manifest: ExportManifest
    fingerprint: str
