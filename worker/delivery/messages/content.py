"""What a message says, whatever its format."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from datetime import date, datetime
from enum import StrEnum
from functools import cached_property

from dicom_node.dataset.cleaning import clean
from dicom_node.dataset.header import Header
from dicom_node.results.presentation import wording
from dicom_node.results.presentation.findings import Urgency, by_urgency, described, flagged_findings, urgency_of
from dicom_node.results.report import Algorithm, Finding, Report
from worker.settings.destinations import finding_key

_CORRECTED = "CORRECTION: this replaces an earlier AI result for this study."
_WITHDRAWN = "WITHDRAWN: disregard the earlier AI result for this study."
_WRONG_IMAGE = "An image that it rests on was rejected, or belongs to another patient, study or order."
_BY_OPERATOR = "The operator of wetread withdrew it."


class ReportStatus(StrEnum):
    """What a message does to the receiver's report. No report is ever final."""

    PRELIMINARY = "preliminary"
    CORRECTED = "corrected"
    WITHDRAWN = "withdrawn"


class MessagePriority(StrEnum):
    """How soon the study should be looked at."""

    STAT = "stat"
    ASAP = "asap"
    ROUTINE = "routine"


class FindingState(StrEnum):
    """What a message says of one finding. The name is its code, and the value its meaning."""

    FLAGGED = "Flagged"
    BORDERLINE = "Borderline, not flagged"
    NOT_FLAGGED = "Not flagged"
    WITHDRAWN = "Withdrawn"


@dataclass(frozen=True)
class Statement:
    """One finding in a message."""

    finding: Finding
    state: FindingState
    scored: bool = True
    """False if the state does not follow from the finding's score, which is then left out."""

    @property
    def abnormal_flag(self) -> str:
        """`AA` (critical) or `A` for a flag, as in HL7 table 0078. Never `N`: a low score does not mean normal."""
        if self.state != FindingState.FLAGGED:
            return ""
        return "AA" if urgency_of(self.finding) == Urgency.CRITICAL else "A"

    @property
    def side(self) -> str | None:
        """The patient's side of a flag."""
        return self.finding.side if self.scored else None


@dataclass(frozen=True, repr=False)
class Filing:
    """The patient and the order under which a receiver files a report. Only those fields are compared."""

    patient: tuple[str, ...]
    accession: str
    header: Header = field(compare=False)

    @classmethod
    def of(cls, report: Report) -> "Filing":
        """The filing of a result. An ID whose bytes cannot be decoded is spelt out, so it is never another's."""
        return cls(report.source.patient, report.source.exact("AccessionNumber"), report.source)

    @property
    def patient_id(self) -> str:
        """The Patient ID. It may be empty."""
        return self.patient[0]

    @property
    def issuer(self) -> str:
        """The Issuer of Patient ID."""
        return self.header.exact("IssuerOfPatientID")

    @property
    def universal_issuer(self) -> tuple[str, str]:
        """The Universal Entity ID of the issuer, and its type."""
        item = self.header.universal_issuer
        entity = item.exact("UniversalEntityID")
        return (entity, item.text("UniversalEntityIDType") or "ISO") if entity else ("", "")

    @property
    def name(self) -> str:
        """The patient's name, in DICOM's form (PS3.5 6.2.1)."""
        return next(iter(self.header.values("PatientName")), "")

    def valid(self, keyword: str) -> str:
        """A date, a time or the sex, as the result's DICOM objects have it: valid, or empty."""
        return str(clean(self.header)[keyword])

    def day(self, keyword: str) -> str | None:
        """A valid date as YYYY-MM-DD."""
        return date.fromisoformat(day).isoformat() if (day := self.valid(keyword)) else None


@dataclass(frozen=True, repr=False)
class Alert:
    """The content of one message."""

    control_id: str
    report_id: str
    """It is the control ID of the first message, and stays the same in every correction."""
    version: int
    """It rises with each message of the report."""
    status: ReportStatus
    created: datetime
    report: Report
    """The result that the message gives or, for a withdrawal, the one that was given last."""
    earlier: Sequence[Report] = ()
    """The results that the receiver may have under this report ID."""
    asked_for: Collection[str] = ()
    """The destination's `when_flagged`."""
    by_operator: bool = False
    """Whether an operator ordered this withdrawal."""

    @cached_property
    def filing(self) -> Filing:
        """The patient and the order."""
        return Filing.of(self.report)

    @property
    def algorithm(self) -> Algorithm:
        """The model that scored the images."""
        return self.report.classifier or self.report.algorithm

    @cached_property
    def statements(self) -> list[Statement]:
        """Each assessed finding, the flagged first. One that only an earlier message had is withdrawn by name."""
        present = {} if self.status == ReportStatus.WITHDRAWN else _assessed([self.report])
        statements = [
            self._statement(one, one.label in present) for one in (_assessed(self.earlier) | present).values()
        ]
        places = {one.label: place for place, one in enumerate(by_urgency(one.finding for one in statements))}
        return sorted(statements, key=lambda one: (list(FindingState).index(one.state), places[one.finding.label]))

    @property
    def priority(self) -> MessagePriority:
        """Stat for a critical flag. ASAP for an urgent one, or for one that the destination names."""
        flagged = [one.finding for one in self.statements if one.state == FindingState.FLAGGED]
        if any(urgency_of(one) == Urgency.CRITICAL for one in flagged):
            return MessagePriority.STAT
        if any(urgency_of(one) == Urgency.URGENT or finding_key(one.label) in self.asked_for for one in flagged):
            return MessagePriority.ASAP
        return MessagePriority.ROUTINE

    @property
    def lines(self) -> list[str]:
        """The message in words. They name no patient."""
        if self.status == ReportStatus.WITHDRAWN:
            return [_WITHDRAWN, _BY_OPERATOR if self.by_operator else _WRONG_IMAGE]
        return [
            f"UNVERIFIED AI. {wording.outcome(self.report)}",
            *([_CORRECTED] if self.status == ReportStatus.CORRECTED else []),
            *map(described, flagged_findings(self.report)),
            *wording.standing(self.report),
            *wording.notices(self.report),
        ]

    def _statement(self, finding: Finding, present: bool) -> Statement:
        if present and finding.flagged:
            return Statement(finding, FindingState.FLAGGED)
        if finding.label in self.report.pruned_flags and self.status != ReportStatus.WITHDRAWN:
            return Statement(finding, FindingState.FLAGGED, scored=False)
        if not present:
            return Statement(finding, FindingState.WITHDRAWN, scored=False)
        return Statement(finding, FindingState.BORDERLINE if finding.borderline else FindingState.NOT_FLAGGED)


def _assessed(reports: Sequence[Report]) -> dict[str, Finding]:
    return {one.label: one for report in reports for one in report.findings if one.flagged is not None}
