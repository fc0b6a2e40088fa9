"""Reading and validating the SRs that wetread writes."""

import subprocess

from pydicom import dcmread

from dicom_node.results.report import Algorithm, CodedTerm, Finding
from tests.support.needs import program

ALGORITHM = Algorithm("chest.test", "Chest", "ab" * 32, "1.0", CodedTerm("51185008", "Chest"), "Mean AUC 0.5.")


def finding(label, score=0.9, code="1", flagged=True, **more):
    return Finding(label, CodedTerm(code, label.title()), score, 0.2, flagged, "not measured", **more)


def findings(mass=0.8312):
    return [
        Finding("effusion", CodedTerm("60046008", "Pleural effusion"), 0.1, 0.41, False, "sensitivity 60%"),
        Finding("mass", CodedTerm("4147007", "Mass"), mass, 0.2, mass >= 0.2, "sensitivity 50%"),
        Finding("hernia", CodedTerm("39839004", "Diaphragmatic hernia"), 0.9, None, None, "not assessed"),
    ]


def items(container):
    for item in container.get("ContentSequence", []):
        yield item
        yield from items(item)


def text_of(document):
    return "\n".join(item.TextValue for item in items(document) if item.ValueType == "TEXT")


def groups_of(document):
    """Each measurement group of a coded SR as (image UID, label, score from 0 to 1, outcome code)."""
    for group in items(document):
        if group.ValueType == "CONTAINER" and group.ConceptNameCodeSequence[0].CodeValue == "125007":
            named = {item.ConceptNameCodeSequence[0].CodeValue: item for item in group.ContentSequence}
            image = next(item for item in group.ContentSequence if item.ValueType == "IMAGE")
            yield (
                image.ReferencedSOPSequence[0].ReferencedSOPInstanceUID,
                named["112039"].TextValue,
                round(float(named["111012"].MeasuredValueSequence[0].NumericValue) / 100, 4),
                named["OUTCOME"].ConceptCodeSequence[0].CodeValue,
            )


def regions_of(document):
    """The regions of films in a coded SR: for each tracking identifier, the image's UID and the rectangle."""
    regions = {}
    for group in items(document):
        named = {item.ConceptNameCodeSequence[0].CodeValue: item for item in items(group)}
        if group.ConceptNameCodeSequence[0].CodeValue == "125007" and (outline := named.get("111030")):
            left, top, _, _, right, bottom, *_ = outline.GraphicData
            image = outline.ContentSequence[0].ReferencedSOPSequence[0].ReferencedSOPInstanceUID
            regions[named["112039"].TextValue] = (image, [left, top, right, bottom])
    return regions


def scores_of(document):
    return {label: score for _, label, score, _ in groups_of(document)}


def named_by(document, sequence="CurrentRequestedProcedureEvidenceSequence"):
    return {
        (item.ReferencedSOPClassUID, item.ReferencedSOPInstanceUID)
        for series in document[sequence][0].ReferencedSeriesSequence
        for item in series.ReferencedSOPSequence
    }


def predecessors(document):
    replaces = "PredecessorDocumentsSequence"
    return {instance for _, instance in named_by(document, replaces)} if replaces in document else set()


def assert_valid(path):
    dump = {"OT": "dcmdump", "PR": "dcmpschk"}.get(dcmread(path).Modality, "dsrdump")
    for name, package, marks in (("dciodvfy", "dicom3tools", ("Error", "Abort")), (dump, "dcmtk", ("E:", "F:"))):
        run = subprocess.run([program(name, package), path], capture_output=True, text=True, errors="replace")
        lines = (run.stdout + run.stderr).splitlines()
        assert [line for line in lines if line.startswith(marks) or " - Error - " in line] == [], name
        assert run.returncode == 0, lines
        assert lines
