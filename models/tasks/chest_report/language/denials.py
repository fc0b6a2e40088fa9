"""A closed grammar of the learned sentences that a served draft may contain.

The classifier knows fourteen findings. So the only learned sentence that it can confirm is one that denies some of
them, such as "No pleural effusion or pneumothorax". Every word and comma of a sentence must fit this grammar.

A sentence that does not fit is not understood, and is never served: a fracture, a device, a comparison, a side, and
also "The bones are intact", which nothing here has measured. The grammar has no word "normal", because a low score
does not show that anything is normal.

The labeler does the opposite job. It guesses at any text, which is good enough for scoring and not for serving.
"""

import re

from models.tasks.chest.labels import FINDINGS

_ALVEOLAR = {"consolidation", "infiltration", "pneumonia"}
"""These look alike on a film, so a draft that denies one of them beside another would contradict itself."""
_LUNGS = set(FINDINGS) - {"cardiomegaly"}

_DENIED_BY_TERM = {
    r"atelectasis": {"atelectasis"},
    r"cardiomegaly|cardiac enlargement": {"cardiomegaly"},
    r"effusions?|pleural fluid": {"effusion"},
    r"consolidations?|infiltrates?|pneumonia": _ALVEOLAR,
    r"air ?space (?:disease|opacity|opacities)": _ALVEOLAR | {"atelectasis", "edema", "mass", "nodule"},
    r"mass|masses": {"mass"},
    r"nodules?": {"nodule", "mass"},
    r"pneumothorax|pneumothoraces": {"pneumothorax"},
    r"edema": {"edema"},
    r"emphysema": {"emphysema"},
    r"fibrosis": {"fibrosis"},
    r"pleural thickening": {"pleural_thickening"},
}
"""The terms that a sentence may deny, and the findings that each denial speaks of."""

_QUALIFIER = r"(?:focal|large|visible|definite|suspicious|areas? of|pleural|pulmonary|lung|alveolar|air ?space)"
_TERM = rf"(?:{_QUALIFIER} )*(?:{'|'.join(_DENIED_BY_TERM)})"
_LIST = rf"(?:{_TERM}(?:(?:, {_TERM})*,? or {_TERM})?)"
"""A list must end with "or". Without it, "No pneumothorax, large effusion" may well assert the effusion."""
_SEEN = r"(?: (?:is |are )?(?:seen|identified|present|demonstrated|visualized))?"
_OF_LIST = rf"(?:(?:evidence|findings) of )?{_LIST}"
_THE_LUNGS = r"(?:the |both )?lungs (?:are |appear )?"
_CLEAR = rf"(?:{_THE_LUNGS}(?:grossly )?clear|clear lungs)(?: bilaterally)?"

_DENIED_BY_CLAUSE = {
    rf"(?:(?:there (?:is|are) )?no|negative for) {_OF_LIST}{_SEEN}": set(),
    rf"{_THE_LUNGS}(?:free of|clear of|without) {_OF_LIST}": set(),
    rf"{_CLEAR}(?:,? (?:without|with no) {_OF_LIST})?": _LUNGS,
    r"(?:the )?heart is not enlarged": {"cardiomegaly"},
}
"""The forms of a clause, and what each denies besides the terms in it."""

_NEXT_CLAUSE = r"(?:[,;]|,? and) (?=no |there |negative for )"


def denied_by(sentence: str) -> frozenset[str] | None:
    """The findings that a sentence denies, or None if any clause of it is not understood.

    The sentence comes as it was written, with its commas and without its full stop.
    """
    denied: set[str] = set()
    for clause in re.split(_NEXT_CLAUSE, sentence.lower()):
        form = next((form for form in _DENIED_BY_CLAUSE if re.fullmatch(form, clause)), None)
        if form is None:
            return None
        denied |= _DENIED_BY_CLAUSE[form]
        for term, findings in _DENIED_BY_TERM.items():
            if re.search(rf"\b(?:{term})\b", clause):
                denied |= findings
    return frozenset(denied)
