"""A rule-based labeler: which of the fourteen findings an English report asserts, and which it denies.

It gives training its labels and evaluation its F1, and checks a finished draft once more. It passes over words that it
does not know, so it cannot tell that a sentence is safe to serve: `denials` does that.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from models.tasks.chest.labels import FINDINGS
from models.tasks.chest_report.language.text import sentences, tokens_of

_HEART = r"(?:heart|cardiac|cardiomediastinal)"
_MENTIONS = {
    "atelectasis": r"atelecta\w+|(?:lobe|lobar|lung) collapse",
    "cardiomegaly": rf"cardiomegaly|enlarge\w+(?: \w+){{0,2}} {_HEART}|{_HEART}(?: \w+){{0,6}} (?:enlarge\w+|large)",
    "effusion": r"(?<!pericardial )effusions?|pleural fluid|hydrothorax",
    "infiltration": r"infiltrat\w+|air ?space (?:disease|opacit\w+)",
    "mass": r"mass(?:es|like)?|tumou?rs?",
    "nodule": r"nodul\w+",
    "pneumonia": r"\w*pneumoni(?:as?|tis)",
    "pneumothorax": r"\w*pneumothora\w+",
    "consolidation": r"consolidat\w+",
    "edema": r"o?edema",
    "emphysema": r"(?<!subcutaneous )emphysema\w*|copd",
    "fibrosis": r"fibro(?:sis|tic)",
    "pleural_thickening": r"pleural thickening|thicken\w+(?: \w+){0,2} pleura",
    "hernia": r"hernias?",
}
"""The words for each finding."""
_NO_NEGATION = (
    r"\b(?:no(?: \w+){0,2} (?:change|increase|decrease)s?|(?:not|cannot)(?: \w+){0,2} (?:excluded?|ruled? out))\b"
)
"""Phrases that hold a negative word and deny nothing, such as "no change in" and "cannot be excluded"."""
_CLAUSE = r"\b(?:but|however|although|except|apart from|aside from|which|there (?=is|are))\b"
"""Words at which a denial stops."""
_FRESH_START = r"(?<=\w), (?=(?:small|trace|minimal|mild|moderate|left|right|bilateral|stable)\b(?!.*\bn?or\b))"
"""A comma at which a denial stops, as in "No pneumothorax, small left effusion". A list with "or" goes on."""
_DENIAL_BEFORE = r"\b(?:no|not|nor|without|negative for|(?:free|clear|absence|resolution) of|resolved)\b"
_DENIAL_AFTER = r"\b(?:(?:is|are|has|have|was|were)(?: \w+)? (?:not|absent|resolved|cleared|excluded)|no longer)\b"
_WELL = (
    r"\b(?:normal\w*|clear|unremarkable|negative|no(?: \w+){0,4} (?:acute|active|abnormalit\w+|findings?))\b"
    r"|\bno(?: \w+){0,4} (?<!space )disease\b"
)
"""Words that call a part of the body well."""
_PARTS = {
    _HEART + r"|cardio": {"cardiomegaly"},
    r"lung|pulmonary|pleura|chest|cardiopulmonary": set(FINDINGS) - {"cardiomegaly"},
    r"chest|cardiopulmonary": set(FINDINGS),
    r"diaphragm|mediastin": {"hernia", "mass"},
    r"bon[ey]|osseous|skelet|spine|ribs?\b|soft tissue|aort|trachea": set[str](),
}
"""The findings that a clause denies when it calls a part of the body well. If it names no part, it denies all."""


@dataclass(frozen=True)
class Meaning:
    """The findings that a text asserts, and those that it denies. A hedged finding is asserted."""

    asserted: frozenset[str]
    denied: frozenset[str]


def meaning(report: str) -> Meaning:
    """What a report, or one sentence, says of the fourteen findings."""
    asserted: set[str] = set()
    denied: set[str] = set()
    for clause in _clauses(report):
        for finding, pattern in _MENTIONS.items():
            for mention in re.finditer(rf"\b(?:{pattern})\b", clause):
                before, after = clause[: mention.end()], clause[mention.end() :]
                if re.search(_DENIAL_BEFORE, before) or re.search(_DENIAL_AFTER, after):
                    denied.add(finding)
                else:
                    asserted.add(finding)
        if re.search(_WELL, clause):
            denied |= _called_well(clause)
    return Meaning(frozenset(asserted), frozenset(denied))


def _clauses(report: str) -> Iterator[str]:
    """The parts of a report over which one denial can reach, as tokens with spaces between them."""
    for sentence in sentences(report):
        for part in re.split(_FRESH_START, sentence.lower()):
            yield from re.split(_CLAUSE, re.sub(_NO_NEGATION, "", " ".join(tokens_of(part))))


def _called_well(clause: str) -> set[str]:
    """The findings that are denied by a clause such as "the lungs are clear"."""
    named = [findings for pattern, findings in _PARTS.items() if re.search(pattern, clause)]
    return set[str]().union(*named) if named else set(FINDINGS)
