"""Reports composed from labels. The sentences are model-written, and say no more than a label does."""

from collections.abc import Collection

OPENING = "A frontal view of the chest was read by machine"
NOTHING = "The model flags nothing, and that does not rule out disease"
HEDGED = {
    "cardiomegaly": "The model flags the cardiac silhouette for possible cardiomegaly",
    "edema": "The model flags a pattern that may reflect pulmonary edema",
    "consolidation": "The model flags an opacity that may represent consolidation",
    "infiltration": "The model flags a possible pulmonary infiltrate",
    "pneumonia": "The model flags an appearance that could reflect pneumonia",
    "atelectasis": "The model flags possible atelectasis",
    "mass": "The model flags a density that could be a mass",
    "nodule": "The model flags a possible nodule",
    "emphysema": "The model flags changes that may reflect emphysema",
    "fibrosis": "The model flags markings that may represent fibrosis",
    "effusion": "The model flags a possible pleural effusion",
    "pleural_thickening": "The model flags possible pleural thickening",
    "pneumothorax": "The model flags a possible pneumothorax",
    "hernia": "The model flags a possible diaphragmatic hernia",
}
"""In a report's order: heart, lungs, pleura, diaphragm."""


def statements(findings: Collection[str]) -> list[str]:
    return [sentence for finding, sentence in HEDGED.items() if finding in findings] or [NOTHING]


def compose(findings: Collection[str]) -> str:
    return " ".join(f"{sentence}." for sentence in (OPENING, *statements(findings)))
