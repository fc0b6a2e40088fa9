"""The fourteen findings of ChestX-ray14 with their SNOMED CT codes."""

from models.data.examples import NO_FINDING, OTHER, Vocabulary

FINDINGS = {
    "atelectasis": ("46621007", "Atelectasis"),
    "cardiomegaly": ("8186001", "Cardiomegaly"),
    "effusion": ("60046008", "Pleural effusion"),
    "infiltration": ("409609008", "Pulmonary infiltrate"),
    "mass": ("4147007", "Mass"),
    "nodule": ("27925004", "Nodule"),
    "pneumonia": ("233604007", "Pneumonia"),
    "pneumothorax": ("36118008", "Pneumothorax"),
    "consolidation": ("95436008", "Lung consolidation"),
    "edema": ("19242006", "Pulmonary edema"),
    "emphysema": ("87433001", "Pulmonary emphysema"),
    "fibrosis": ("51615001", "Pulmonary fibrosis"),
    "pleural_thickening": ("73725006", "Pleural thickening"),
    "hernia": ("39839004", "Diaphragmatic hernia"),
}
NODES = (*FINDINGS, NO_FINDING)
"""The nodes of the label graph, which training predicts. A bundle gives only the findings, and never says normal."""
VOCABULARY: Vocabulary = {name: name for name in (*NODES, OTHER)}
