"""The one trained finding, and which classes of WCEBleedGen and Kvasir-Capsule count as it."""

from models.bundle.manifest import Label
from models.data.examples import NO_FINDING, Vocabulary

FINDING = Label(name="bleeding", code="74474003", meaning="Gastrointestinal hemorrhage")

_WITH = (FINDING.name, "blood", "blood_fresh", "blood_hematin", "hematin")
_WITHOUT = (
    *(NO_FINDING, "non_bleeding", "normal", "normal_clean_mucosa", "reduced_mucosal_view"),
    *("ampulla_of_vater", "ileocecal_valve", "ileo_cecal_valve", "pylorus"),
    *("angiectasia", "erosion", "erythema", "erythematous", "foreign_body", "foreign_bodies"),
    *("lymphangiectasia", "polyp", "ulcer"),
)

VOCABULARY: Vocabulary = dict.fromkeys(_WITH, FINDING.name) | dict.fromkeys(_WITHOUT, NO_FINDING)
