"""The rows of an export's table. They follow from its records, so that a check can compute them again."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from worker.audit.hashing import digest
from worker.audit.proof.layout import StoredFindings
from worker.audit.reports import as_text

_KINDS = ("result", "delivered", "withdrawn")


@dataclass
class ResultRow:
    """One result. The fields are the columns of the table, and all are text."""

    job: str
    accession: str
    study_uid: str = ""
    read_at: str = ""
    model: str = ""
    status: str = ""
    flagged: str = ""
    borderline: str = ""
    reason: str = ""
    draft: str = ""
    state: str = "current"
    """What became of it: `current`, `replaced by job N` or `withdrawn: REASON`."""
    delivered: str = ""
    """Each destination that took any part of it, and when it first did."""
    scores: str = ""
    bundle: str = ""
    bundle_sha256: str = ""
    record: str = ""
    record_hash: str = ""

    def cells(self) -> list[str]:
        """The row as it stands in the table."""
        return [str(as_text(cell)) for cell in vars(self).values()]


@dataclass
class ResultTable:
    """The rows of some jobs' results. Give it each job's findings, and then the records in their order."""

    rows: dict[int, ResultRow] = field(default_factory=dict)
    """By the job's number."""
    _digests: dict[int, str] = field(default_factory=dict)
    """Of the findings for which no record has come yet."""
    _jobs_of_results: dict[int, int] = field(default_factory=dict)
    _reached: set[tuple[int, str]] = field(default_factory=set)
    _unfitting: list[int] = field(default_factory=list)

    def add_findings(self, stored: StoredFindings) -> None:
        """Begin the row of a job."""
        findings = stored.findings
        self._digests[stored.job] = digest(findings)
        self.rows[stored.job] = ResultRow(
            job=str(stored.job),
            accession=stored.accession,
            flagged="; ".join(one["label"] for one in findings if one["flagged"]),
            borderline="; ".join(one["label"] for one in findings if one.get("borderline")),
            scores="; ".join(f"{one['label']} {one['score']}" for one in findings),
        )

    def add_record(self, record: Mapping[str, Any]) -> None:
        """Fill in what a record says about a row."""
        if record["kind"] not in _KINDS:
            return
        body, at = json.loads(record["body"]), f"{record['at'][:19]}Z"
        if record["kind"] == "result":
            self._add_result(record, body, at)
        elif row := self.rows.get(body.get("job")):
            if record["kind"] == "withdrawn":
                row.state = f"withdrawn: {body['reason']}"
            elif (reached := (body["job"], body["destination"])) not in self._reached:
                self._reached.add(reached)
                row.delivered = "; ".join(filter(None, [row.delivered, f"{body['destination']} at {at}"]))

    def problems(self) -> Iterator[str]:
        """Each row that the records do not prove."""
        for job in self._unfitting:
            yield f"the findings of job {job} are not those that its record names"
        for job in self._digests:
            yield f"no record holds the result of job {job}"

    def _add_result(self, record: Mapping[str, Any], body: Mapping[str, Any], at: str) -> None:
        job = body["job"]
        replaced = self.rows.get(self._jobs_of_results.get(body["replaces"], 0))
        if replaced and replaced.state == "current":
            replaced.state = f"replaced by job {job}"
        if job not in self._digests:
            return
        if self._digests.pop(job) != body["findings_sha256"]:
            self._unfitting.append(job)
        self._jobs_of_results[body["result"]] = job
        self.rows[job] = replace(
            self.rows[job],
            study_uid=body["study_uid"] or "",
            read_at=at,
            model=body["model"],
            status=body["status"],
            reason=body["reason"] or "",
            draft=body.get("draft") or "",
            bundle=body["bundle"]["name"],
            bundle_sha256=body["bundle"]["sha256"],
            record=str(record["id"]),
            record_hash=record["hash"],
        )
