"""Finding the compared studies in a table of labels, by their accession numbers."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

from worker.admin.deployments.comparison.pairs import Pair
from worker.admin.feedback.label_table import LabelRow, whole_number
from worker.errors import InvalidRequestError


@dataclass(frozen=True)
class StudyLabels:
    """What a table says about the compared studies."""

    by_accession: dict[str, dict[str, bool]] = field(default_factory=dict)
    """For each accession number as the study has it, whether each finding is present."""
    left_out: dict[str, int] = field(default_factory=dict)
    """How many of the table's accession numbers were not used, by the reason."""


def match_labels(rows: Iterable[LabelRow], pairs: Sequence[Pair]) -> StudyLabels:
    """The labels of these studies. Raises InvalidRequestError if two rows contradict each other."""
    find, shared = _finder(pairs), _of_several_patients(pairs)
    labels, left_out = defaultdict[str, dict[str, bool]](dict), defaultdict(set)
    for row in rows:
        if (accession := find(row.accession)) is None:
            left_out["not of a study that both scored"].add(row.accession)
        elif accession in shared:
            left_out["of several patients"].add(accession)
        else:
            for finding, present in row.present.items():
                if labels[accession].setdefault(finding, present) != present:
                    raise InvalidRequestError(f"{row.where}: an earlier line says the opposite about {finding}")
    return StudyLabels(dict(labels), {why: len(accessions) for why, accessions in left_out.items()})


def _finder(pairs: Sequence[Pair]) -> Callable[[str], str | None]:
    """A function that finds a table's accession number among the studies'.

    A spreadsheet drops leading zeros, and people change the case. Such a number counts if only one fits it.
    """
    exact, altered = {pair.accession for pair in pairs}, defaultdict(list)
    for accession in exact:
        altered[accession.lstrip("0") if accession.isdigit() else accession.casefold()].append(accession)

    def find(given: str) -> str | None:
        fitting = [given] if given in exact else altered.get(whole_number(given).casefold(), [])
        return fitting[0] if given and len(fitting) == 1 else None

    return find


def _of_several_patients(pairs: Sequence[Pair]) -> set[str]:
    counts = Counter(accession for accession, _ in {(pair.accession, pair.patient_key) for pair in pairs})
    return {accession for accession, count in counts.items() if count > 1}
