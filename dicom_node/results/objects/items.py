"""The content items of a Structured Report, encoded."""

from collections.abc import Iterable, Sequence
from functools import cache, lru_cache

from pydicom.uid import UID

from dicom_node.dataset.encoding import encoded
from dicom_node.dataset.header import printable
from dicom_node.results.report import Algorithm, CodedTerm, Reference

PRIVATE_SCHEME = "99WETREAD"
CONTAINS, MODIFIER, CONTEXT = "CONTAINS", "HAS CONCEPT MOD", "HAS OBS CONTEXT"
_SHORT_CODE = 16


def dcm(code: str, meaning: str) -> CodedTerm:
    return CodedTerm(code, meaning, "DCM")


@cache
def code(concept: CodedTerm) -> list[bytes]:
    value = {"CodeValue" if len(concept.code) <= _SHORT_CODE else "LongCodeValue": concept.code}
    return [encoded(**value, CodingSchemeDesignator=concept.scheme, CodeMeaning=concept.meaning[:64])]


def item(relation: str, kind: str, name: CodedTerm | None, **value: object) -> bytes:
    return encoded(RelationshipType=relation, ValueType=kind, ConceptNameCodeSequence=name and code(name), **value)


@lru_cache(4096)
def text(name: CodedTerm, line: str, relation: str = CONTAINS) -> bytes:
    """A control character would make readers reject the whole document."""
    return item(relation, "TEXT", name, TextValue=printable(line))


@cache
def coded(name: CodedTerm, value: CodedTerm, relation: str = CONTAINS) -> bytes:
    return item(relation, "CODE", name, ConceptCodeSequence=code(value))


def number(name: CodedTerm, value: float, unit: CodedTerm, children: Sequence[bytes] = ()) -> bytes:
    measured = encoded(MeasurementUnitsCodeSequence=code(unit), NumericValue=str(value))
    return item(CONTAINS, "NUM", name, MeasuredValueSequence=[measured], ContentSequence=children or None)


@lru_cache(64)
def image(name: CodedTerm | None, reference: Reference, frame: int | None = None) -> bytes:
    """DCMTK rejects a document whose IMAGE item is of a class that it does not know for an image."""
    known = "Image Storage" in UID(reference.sop_class_uid).name
    pointer = instance(reference, frame if known else None)
    return item(CONTAINS, "IMAGE" if known else "COMPOSITE", name, ReferencedSOPSequence=[pointer])


def instance(reference: Reference, frames: int | list[int] | None = None) -> bytes:
    return encoded(
        ReferencedSOPClassUID=reference.sop_class_uid,
        ReferencedSOPInstanceUID=reference.sop_instance_uid,
        ReferencedFrameNumber=frames,
    )


def container(name: CodedTerm, children: Iterable[bytes], template: str | None = None) -> bytes:
    return encoded(RelationshipType=CONTAINS, **tree(name, children, template))


def tree(name: CodedTerm, children: Iterable[bytes], template: str | None) -> dict[str, object]:
    """The elements of a container, which at the root are the document's own."""
    return {
        "ValueType": "CONTAINER",
        "ConceptNameCodeSequence": code(name),
        "ContinuityOfContent": "SEPARATE",
        "ContentTemplateSequence": template and _template(template),
        "ContentSequence": list(children),
    }


def section(heading: CodedTerm, name: CodedTerm, lines: Iterable[str]) -> bytes:
    return container(heading, (text(name, line) for line in lines))


@cache
def context(algorithm: Algorithm) -> tuple[bytes, ...]:
    """The language, and the model as the observer. Viewers show these first, so they are the least that is valid."""
    english = CodedTerm("en", "English", "RFC5646")
    return (
        coded(dcm("121049", "Language of Content Item and Descendants"), english, MODIFIER),
        coded(dcm("121005", "Observer Type"), dcm("121007", "Device"), CONTEXT),
        item(CONTEXT, "UIDREF", dcm("121012", "Device Observer UID"), UID=algorithm.device_uid),
    )


@cache
def _template(identifier: str) -> list[bytes]:
    return [encoded(MappingResource="DCMR", TemplateIdentifier=identifier)]
