"""The one finding, and what ISIC and sites call it."""

from models.bundle.manifest import Label
from models.data.examples import NO_FINDING, Vocabulary

FINDING = Label(name="melanoma", code="1162635006", meaning="Malignant melanoma")

VOCABULARY: Vocabulary = {
    FINDING.name: FINDING.name,
    **dict.fromkeys((NO_FINDING, "benign", "nevus", "naevus"), NO_FINDING),
}
"""It lacks "malignant", since at a site that may as well mean a carcinoma."""
