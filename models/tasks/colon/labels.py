"""The one finding, and which classes of EBHI-Seg, NCT-CRC-HE and Kather's textures count as it."""

from models.bundle.manifest import Label
from models.data.examples import NO_FINDING, Vocabulary

FINDING = Label(
    name="carcinoma_or_high_grade",
    code="CARCINOMA_OR_HG",
    scheme="99WETREAD",
    meaning="Adenocarcinoma or high-grade intraepithelial neoplasia",
)

_WITH = (FINDING.name, "adenocarcinoma", "high_grade_in", "tum", "01_tumor")
_WITHOUT = (
    *(NO_FINDING, "normal", "polyp", "low_grade_in", "serrated_adenoma"),
    *("adi", "back", "deb", "lym", "muc", "mus", "norm", "str"),
    *("02_stroma", "04_lympho", "05_debris", "06_mucosa", "07_adipose", "08_empty"),
)
_EITHER = ("03_complex",)
"""Stroma that may hold single tumour cells. Such images are left out."""

VOCABULARY: Vocabulary = {
    **dict.fromkeys(_WITH, FINDING.name),
    **dict.fromkeys(_WITHOUT, NO_FINDING),
    **dict.fromkeys(_EITHER, None),
}
