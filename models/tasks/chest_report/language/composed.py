"""The fixed sentences in which a draft states the classifier's flags, and training reports composed from them.

The sentences are model-written. They say no more than a flag does: no size, no device and no comparison.
"""

from collections.abc import Collection

NOTHING = "Nothing is flagged, which does not rule out disease"
TERMS = {
    "cardiomegaly": "cardiomegaly",
    "edema": "pulmonary edema",
    "consolidation": "consolidation",
    "infiltration": "pulmonary infiltrate",
    "pneumonia": "pneumonia",
    "atelectasis": "atelectasis",
    "mass": "mass",
    "nodule": "nodule",
    "emphysema": "emphysema",
    "fibrosis": "pulmonary fibrosis",
    "effusion": "pleural effusion",
    "pleural_thickening": "pleural thickening",
    "pneumothorax": "pneumothorax",
    "hernia": "diaphragmatic hernia",
}
"""What a radiologist calls each finding, in the order of a report: heart, lungs, pleura, diaphragm."""


def statement(finding: str, side: str | None = None) -> str:
    """The hedged sentence for one flagged finding, such as "Possible right pleural effusion"."""
    term = TERMS[finding]
    return f"Possible {side} {term}" if side else f"Possible {term}"


def statements(findings: Collection[str]) -> list[str]:
    """The sentences for these flagged findings, in the order of a report, or the sentence that nothing is flagged."""
    hedged = [statement(finding) for finding in TERMS if finding in findings]
    return hedged or [NOTHING]


def compose(findings: Collection[str]) -> str:
    """A training report for a film that has labels and no report."""
    return " ".join(f"{sentence}." for sentence in statements(findings))
