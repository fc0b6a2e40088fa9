"""Sampling weights: how many results each verdict stands for.

A bundle's results form two strata, the flagged and the unflagged. Review draws at random from each, at different rates.
A study that somebody chose stands only for itself, since people choose the remarkable ones. The drawn studies of a
stratum share the rest of it equally. With none drawn and some left, nothing is known of that rest.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from worker.db.tables import Assessment, ReaderVerdict


@dataclass
class JudgedResult:
    """One result with the last word on each of its findings."""

    result: int
    study: int
    day: str
    flagged: bool
    """Its stratum: whether any finding is flagged."""
    current: bool
    flags: dict[str, bool | None]
    present: dict[str, bool] = field(default_factory=dict)
    drawn: set[str] = field(default_factory=set)
    """The findings that were first judged because Review drew the study. A later correction does not change that."""


@dataclass(frozen=True)
class Weights:
    """The sizes of the two strata, with how many of each were chosen and drawn for each finding."""

    results: Counter[bool]
    chosen: Counter[tuple[str, bool]]
    drawn: Counter[tuple[str, bool]]

    @classmethod
    def count(cls, judged: Sequence[JudgedResult], current: Counter[bool]) -> "Weights":
        """The weights of these verdicts. `current` is the number of current results in each stratum."""
        chosen, drawn = Counter[tuple[str, bool]](), Counter[tuple[str, bool]]()
        for flagged in (True, False):
            stratum = [one for one in judged if one.flagged == flagged]
            every = Counter(label for one in stratum for label in one.present)
            random = Counter(label for one in stratum for label in one.drawn)
            for label, count in every.items():
                chosen[label, flagged], drawn[label, flagged] = count - random[label], random[label]
        # A result that was judged and then withdrawn stays in, or withdrawing wrong results would improve the figures.
        return cls(current + Counter(one.flagged for one in judged if not one.current), chosen, drawn)

    def rest(self, label: str, flagged: bool) -> int:
        """How many results of a stratum nobody chose to judge for this finding."""
        return max(self.results[flagged] - self.chosen[label, flagged], 0)

    def covers(self, label: str, flagged: bool) -> bool:
        """Whether the verdicts on a finding speak for a whole stratum."""
        return bool(self.drawn[label, flagged]) or not self.rest(label, flagged)

    def of(self, judged: JudgedResult, label: str) -> float | None:
        """How many results one verdict stands for. None unless the finding's verdicts speak for both strata."""
        if not (self.covers(label, True) and self.covers(label, False)):
            return None
        if label not in judged.drawn:
            return 1.0
        return self.rest(label, judged.flagged) / self.drawn[label, judged.flagged]


def judged_results(session: Session, bundle: str) -> list[JudgedResult]:
    """A bundle's results that have verdicts."""
    of_result = (Assessment.result_id, Assessment.study_id, Assessment.day, Assessment.flagged, Assessment.current)
    query = select(ReaderVerdict.drawn, ReaderVerdict.present, *of_result, Assessment.flags).join(Assessment)
    with_verdict = Assessment.id.in_(select(ReaderVerdict.assessment_id))
    found: dict[int, JudgedResult] = {}
    # The addition makes the database start from the verdicts, and not from all results of the bundle.
    query = query.where(with_verdict, Assessment.bundle + "" == bundle).order_by(ReaderVerdict.id)
    for drawn, present, result, study, day, flagged, current, flags in session.execute(query):
        judged = found.setdefault(result, JudgedResult(result, study, day, flagged, current, flags))
        if drawn:
            judged.drawn.update(present.keys() - judged.present.keys())
        judged.present |= present
    return list(found.values())


def weigh(session: Session, bundle: str, judged: Sequence[JudgedResult]) -> Weights:
    """The weights of some verdicts, among the bundle's results from the first judged result's day to the last's."""
    days = [one.day for one in judged]
    in_period = Assessment.day.between(min(days, default=""), max(days, default=""))
    sizes = Counter[bool]()
    for flagged in (True, False):
        stratum = (Assessment.bundle == bundle, Assessment.current, Assessment.flagged == flagged, in_period)
        sizes[flagged] = session.scalars(select(func.count()).where(*stratum)).one()
    return Weights.count(judged, sizes)
