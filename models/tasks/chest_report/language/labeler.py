"""Which of the fourteen findings an English report asserts, and which it denies. A hedged finding is asserted."""

import re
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
_NO_NEGATION = (
    r"\b(?:no(?: \w+){0,2} (?:change|increase|decrease)s?|(?:not|cannot)(?: \w+){0,2} (?:excluded?|ruled? out))\b"
)
_CLAUSE = r"\b(?:but|however|although|except|apart from|aside from|which|there (?=is|are))\b"
_DENIAL_BEFORE = r"\b(?:no|not|nor|without|negative for|(?:free|clear|absence|resolution) of|resolved)\b"
_DENIAL_AFTER = r"\b(?:(?:is|are|has|have|was|were)(?: \w+)? (?:not|absent|resolved|cleared|excluded)|no longer)\b"
_WELL = (
    r"\b(?:normal\w*|clear|unremarkable|negative|no(?: \w+){0,4} (?:acute|active|abnormalit\w+|disease|findings?))\b"
)
_PARTS = {
    _HEART + r"|cardio": {"cardiomegaly"},
    r"lung|pulmonary|pleura|chest|cardiopulmonary": set(FINDINGS) - {"cardiomegaly"},
    r"chest|cardiopulmonary": set(FINDINGS),
    r"diaphragm|mediastin": {"hernia", "mass"},
    r"bon[ey]|osseous|skelet|spine|ribs?\b|soft tissue|aort|trachea": set[str](),
}
"""What it denies to call a part of the body well. To call no part in particular well denies everything."""


@dataclass(frozen=True)
class Meaning:
    asserted: frozenset[str]
    denied: frozenset[str]


def meaning(report: str) -> Meaning:
    asserted: set[str] = set()
    denied: set[str] = set()
    for sentence in sentences(report):
        for clause in re.split(_CLAUSE, re.sub(_NO_NEGATION, "", " ".join(tokens_of(sentence)))):
            for finding, pattern in _MENTIONS.items():
                for mention in re.finditer(rf"\b(?:{pattern})\b", clause):
                    before, after = clause[: mention.end()], clause[mention.end() :]
                    negated = re.search(_DENIAL_BEFORE, before) or re.search(_DENIAL_AFTER, after)
                    (denied if negated else asserted).add(finding)
            if re.search(_WELL, clause):
                named = [findings for pattern, findings in _PARTS.items() if re.search(pattern, clause)]
                denied.update(*named or [set(FINDINGS)])
    return Meaning(frozenset(asserted), frozenset(denied))
