"""The view of a radiograph, from its View Position and its View Code Sequence (PS3.16 CID 4010)."""

import re

from dicom_node.dataset.header import Header

_CODES = {
    "LATERAL": ("399067008", "R-102CD"),
    "LL": ("399173006", "R-10236"),
    "RL": ("399198007", "R-10232"),
    "LAO": ("399135007", "R-10220"),
    "RAO": ("399356000", "R-40985"),
    "LPO": ("399006002", "R-10212"),
    "RPO": ("399038007", "R-10210"),
    "OBLIQUE": ("399182000", "R-102C1"),
}
"""For each view, its SNOMED CT code and the older SNOMED RT code that many consoles still send."""
_WORDS = {"LATERAL": r"\b(LAT|LATERAL)\b", "OBLIQUE": r"\bOBL(IQUE)?\b"}
_FRONTAL = r"\b(AP|PA|FRONTAL)\b"
"""Text that also names a frontal view, such as "chest PA and lateral", describes the whole exam and is ignored."""


def stated_views(header: Header) -> list[str]:
    """Return each view that the header names, in the terms of View Position."""
    said = [value.upper() for value in (*header.values("ViewPosition"), *header.values("ViewCodeSequence"))]
    coded = [view for view, codes in _CODES.items() if set(codes) & set(said)]
    texts = [text for text in said if not re.search(_FRONTAL, text)]
    worded = [view for view, words in _WORDS.items() if any(re.search(words, text) for text in texts)]
    return [*map(str.upper, header.values("ViewPosition")), *coded, *worded]
