"""The result document: a `Report` as versioned JSON, from which the objects and messages of a result are made.

The keys are the field names of the classes in `report`. A new field with a default needs no new format: old documents
get the default. Renaming a field or changing its meaning does need one. Heat maps are not in the document. They are
drawn once, and kept beside it as Secondary Captures.

A document names the patient, so it belongs where it can be erased.
"""

from pydantic import BaseModel, ConfigDict, ValidationError

from dicom_node.errors import UnreadableError
from dicom_node.results.report import Report

FORMAT = 1


class _Versioned(BaseModel):
    """What every format has in common."""

    model_config = ConfigDict(hide_input_in_errors=True, ser_json_inf_nan="strings", defer_build=True)

    format: int


class _Document(_Versioned):
    report: Report


def to_json(report: Report) -> bytes:
    """The report's document, in UTF-8. The same report always gives the same bytes."""
    return _Document.model_construct(format=FORMAT, report=report).model_dump_json().encode()


def from_json(content: bytes) -> Report:
    """The report that a document holds, without its heat maps.

    Raises UnreadableError if the document is damaged or of a newer format. The message quotes nothing of the patient.
    """
    try:
        version = _Versioned.model_validate_json(content).format
        if version > FORMAT:
            raise UnreadableError(
                f"the result document has format {version}, and this wetread reads up to format {FORMAT}: upgrade it"
            )
        return _Document.model_validate_json(content).report
    except ValidationError as error:
        raise UnreadableError(f"the result document is damaged ({error.errors()[0]['type']})") from None
