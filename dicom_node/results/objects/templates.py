"""Blank data sets that highdicom builds once, and that are copied and filled in for each study.

highdicom is slow to build a large SR, and most of a result is the same for every study that a bundle reads. So a
function marked `@template` runs once for each bundle, and its data set is kept as bytes. These are not the templates
(TIDs) of PS3.16, though most of them follow one.

highdicom never sees a patient or a study, only `placeholder_image`. It would refuse many real headers, change the bytes
of others, and quote a patient's name in its warnings.

highdicom is imported inside the functions that use it, so that a process that builds no object does not load it.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache, wraps
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar, cast

from pydicom import Dataset
from pydicom.uid import UID, SecondaryCaptureImageStorage

from dicom_node.dataset.encoding import fill, from_bytes, to_bytes
from dicom_node.dataset.header import printable
from dicom_node.results.report import CodedTerm, Reference

if TYPE_CHECKING:
    import highdicom as hd
    from pydicom.sr.coding import Code

PRIVATE_SCHEME = "99WETREAD"
PLACEHOLDER_UID = "2.25.0"
PLACEHOLDER_TEXT = "-"
LONG_STRING = 64
"""The most characters in a value of VR LO, such as a Code Meaning."""

_KEPT = 900
"""How many data sets each template function keeps, of about 2 kB each. A bundle needs up to four for each label."""
_Arguments = ParamSpec("_Arguments")
_Kept = TypeVar("_Kept")


def built_once(build: Callable[_Arguments, Dataset], keep: Callable[[bytes], _Kept]) -> Callable[_Arguments, _Kept]:
    """Makes a function build its data set once for each set of arguments, and return what `keep` makes of its bytes.

    The arguments are kept too: never pass anything of a patient or a study.
    """

    def kept(*arguments: Any, **named: Any) -> _Kept:
        return keep(to_bytes(build(*arguments, **named)))

    return cast(Callable[_Arguments, _Kept], lru_cache(_KEPT)(kept))


def template(build: Callable[_Arguments, Dataset]) -> Callable[_Arguments, Dataset]:
    """Makes a function that is `built_once` return a new copy of its data set for each call.

    Only bytes are kept, so threads share nothing that can change, and what is filled into a copy cannot reach the next.
    """
    kept = built_once(build, bytes)

    @wraps(build)
    def copy(*arguments: _Arguments.args, **named: _Arguments.kwargs) -> Dataset:
        return from_bytes(kept(*arguments, **named))

    return copy


def dcm(value: str, meaning: str) -> CodedTerm:
    """A code of DICOM's own scheme (PS3.16 Annex D)."""
    return CodedTerm(value, meaning, "DCM")


def code(term: CodedTerm) -> "Code":
    """A term as highdicom takes it."""
    from pydicom.sr.coding import Code  # It brings all of pydicom's dictionary of codes with it.

    return Code(term.code, term.scheme, term.meaning[:LONG_STRING])


def placeholder_image() -> Dataset:
    """An image of nobody, with the elements that highdicom asks of a source."""
    uids = dict.fromkeys(("StudyInstanceUID", "SeriesInstanceUID", "SOPInstanceUID"), PLACEHOLDER_UID)
    patient = dict.fromkeys(("PatientID", "PatientBirthDate", "PatientSex"), "")
    study = dict.fromkeys(("AccessionNumber", "StudyID", "StudyDate", "StudyTime"), "")
    return fill(Dataset(), SOPClassUID=SecondaryCaptureImageStorage, PatientName="^", **uids, **patient, **study)


def language() -> "hd.sr.LanguageOfContentItemAndDescendants":
    """The item that says that an SR is in English (TID 1204)."""
    import highdicom as hd

    return hd.sr.LanguageOfContentItemAndDescendants(hd.sr.CodedConcept("en", "RFC5646", "English"))


def device_observer(uid: str, manufacturer: str | None = None, model: str | None = None) -> "hd.sr.ObserverContext":
    """The items that say that a device, and no person, made an SR's observations (TID 1002 and TID 1004)."""
    import highdicom as hd

    device = hd.sr.DeviceObserverIdentifyingAttributes(uid, manufacturer_name=manufacturer, model_name=model)
    return hd.sr.ObserverContext(hd.sr.CodedConcept("121007", "DCM", "Device"), device)


def separated(container: Dataset) -> Dataset:
    """Marks the items of a container, and of those inside it, as separate statements (PS3.3 C.18.8).

    highdicom marks them as continuous text, and a viewer then leaves out their names.
    """
    container.ContinuityOfContent = "SEPARATE"
    for item in container.get("ContentSequence", ()):
        if item.ValueType == "CONTAINER":
            separated(item)
    return container


def section(heading: CodedTerm, name: CodedTerm, lines: Iterable[str]) -> Dataset:
    """A CONTAINER item with a TEXT item for each line."""
    return fill(_container(heading), ContentSequence=[text_item(name, line) for line in lines])


def text_item(name: CodedTerm, line: str) -> Dataset:
    """A TEXT item. Control characters are taken out, since readers would reject the whole document for one."""
    return fill(_text_item(name), TextValue=printable(line))


def reference_item(name: CodedTerm | None, reference: Reference, frame: int | None = None) -> Dataset:
    """An IMAGE item (PS3.3 C.18.4) that points to an image or one of its frames, or else a COMPOSITE item (C.18.3).

    DCMTK rejects a document with an IMAGE item whose class it does not know as an image's.
    """
    frames = [frame] if frame and is_image(reference) else []
    return fill(_reference_item(name, is_image(reference)), ReferencedSOPSequence=[sop_reference(reference, frames)])


def is_image(reference: Reference) -> bool:
    """Whether an object is of a class that the standard names as an image's. A private class is not."""
    return "Image Storage" in UID(reference.sop_class_uid).name


def sop_reference(reference: Reference, frames: Sequence[int] = ()) -> Dataset:
    """A sequence item that points to an object, or to some of its frames (PS3.3 10.3)."""
    return fill(
        Dataset(),
        ReferencedSOPClassUID=reference.sop_class_uid,
        ReferencedSOPInstanceUID=reference.sop_instance_uid,
        ReferencedFrameNumber=list(frames) if frames else None,
    )


@template
def _container(heading: CodedTerm) -> Dataset:
    import highdicom as hd

    return separated(hd.sr.ContainerContentItem(code(heading), relationship_type="CONTAINS"))


@template
def _text_item(name: CodedTerm) -> Dataset:
    import highdicom as hd

    return hd.sr.TextContentItem(code(name), PLACEHOLDER_TEXT, "CONTAINS")


@template
def _reference_item(name: CodedTerm | None, of_image: bool) -> Dataset:
    import highdicom as hd

    item_class = hd.sr.ImageContentItem if of_image else hd.sr.CompositeContentItem
    concept = code(name or CodedTerm("260753009", "Source"))
    item = item_class(concept, PLACEHOLDER_UID, PLACEHOLDER_UID, relationship_type="CONTAINS")
    if name is None:
        del item.ConceptNameCodeSequence  # highdicom names every item, but TID 2010 forbids a name here.
    return item
