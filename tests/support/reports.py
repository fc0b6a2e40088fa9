"""Reading and validating the SRs that wetread writes."""

import subprocess

from tests.support.needs import program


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


def scores_of(document):
    return {label: score for _, label, score, _ in groups_of(document)}


def assert_valid(path):
    for name, package, marks in (("dciodvfy", "dicom3tools", ("Error", "Abort")), ("dsrdump", "dcmtk", ("E:", "F:"))):
        run = subprocess.run([program(name, package), path], capture_output=True, text=True, errors="replace")
        lines = (run.stdout + run.stderr).splitlines()
        assert [line for line in lines if line.startswith(marks) or " - Error - " in line] == [], name
        assert run.returncode == 0, lines
        assert lines
